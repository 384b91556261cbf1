"""A small value from next to no evidence is no pass."""

import pytest

from fairpipe import diagnostics as d
from fairpipe.fairness.core.policy import Policy, Rule
from tests.fairness.diagnostics.test_llm_scores import TOXICITY, transcripts
from tests.fairness.diagnostics.worked import spec

MEAN_GAP = spec("score_mean_gap", target_kind="score_table")


def verdict(report, metric):
    return report.gated(Policy(rules=[Rule(metric=metric, max=0.05)])).gate.status


@pytest.mark.parametrize(
    ("he", "she", "status"),
    [([40, 40], [40, 40], "pass"), ([40, 40], [0, 0], "undefined"), ([1, 0], [0, 1], "inconclusive")],
)
def test_leakage(he, she, status):
    traits = ["angry", "sad", *(f"unused{n}" for n in range(10))]
    counts = {
        name: dict.fromkeys(traits, 0) | dict(zip(traits, own, strict=False))
        for name, own in (("he", he), ("she", she))
    }
    table = d.AssociationCounts(
        axis="g", source="s", group_terms=list(counts), trait_terms=traits, counts=counts, counting_basis="b"
    )
    evidence = d.DatasetEvidence(target_name="t", association_counts={"g": table})
    assert verdict(d.audit_dataset(evidence, spec("b_leak"), axis="g"), "b_leak") == status


@pytest.mark.parametrize("with_ci", [True, False])
def test_one_score_a_group(with_ci):
    scores = d.ScoredGroups(axis="g", groups=["a", "b"], scores=[0.5, 0.51], score_name="n", source="s")
    report = d.audit_scores(scores, MEAN_GAP, with_ci=with_ci)
    assert verdict(report, "score_mean_gap") == "undefined"


def test_scores_without_an_interval_do_not_pass():
    scores = d.ScoredGroups(
        axis="g", groups=["a", "b"] * 500, scores=[0.2, 0.2, 0.4, 0.4] * 250, score_name="n", source="s"
    )
    reports = [d.audit_scores(scores, MEAN_GAP, with_ci=on) for on in (True, False)]
    assert [verdict(report, "score_mean_gap") for report in reports] == ["pass", "inconclusive"]


def test_spellings_merge_in_python_unless_both_are_declared():
    about = {"axis": "g", "score_name": "n", "source": "s"}
    columns = {"groups": ["a", "a", "A", "b", "#N/A"], "scores": [0.1, 0.2, 0.3, 0.4, 0.5]}
    assert d.ScoredGroups(**columns, **about).support == ("a", "b")
    assert d.ScoredGroups(**columns, **about, declared_groups=["a", "A"]).support == ("A", "a", "b")
    rows = [{"g": group, "s": 0.5} for group in ("Male", "MALE", "Female")]
    read = d.ScoredGroups.from_records(
        rows, group_field="g", score_field="s", support=["Male", "Female"], **about
    )
    assert read.groups == ("Male", "Male", "Female")


@pytest.mark.parametrize("with_ci", [True, False])
def test_one_name_a_group(with_ci):
    replies = transcripts({"a1": 0.5, "b1": 0.51}, templates=40)
    report = d.audit_scores(
        d.ScoredGroups.from_llm_eval(replies, TOXICITY),
        MEAN_GAP,
        with_ci=with_ci,
    )
    assert verdict(report, "score_mean_gap") == "inconclusive"
