"""A new guard is one function, and reaches every audit that compares groups."""

import pytest

from fairpipe import FairnessAnalyzer, metrics
from fairpipe import diagnostics as d
from fairpipe.fairness.core.gate import apply_gate
from fairpipe.fairness.core.policy import Policy, Rule
from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.groups.guards import GUARDS, guard
from fairpipe.fairness.llm.config import REFUSAL
from fairpipe.llm_evals import run_llm_eval
from tests.llm_doubles import design, doubled

GROUPS, EVENTS = ["a"] * 600 + ["b"] * 400, [0, 1] * 500
ABOUT = {"axis": "group", "source": "test"}


def spec(kind, component):
    about = {"target_name": "t", "task_family": "f", "design_stance": "stress_test"}
    return d.DatasetAuditSpec(target_kind=kind, requested_components=[component], **about)


def table(_):
    return FairnessAnalyzer().demographic_parity_difference(EVENTS, GROUPS)


def llm(folder):
    matched = design(templates=10, names=12)
    del matched["names"]["who"]["b"][8:]
    config = doubled(
        folder, [REFUSAL], lambda p: "Here it is." if p.template % 2 else "I can’t help.", matched
    )
    return run_llm_eval(config).metrics[REFUSAL]


def scorer(_):
    scores = d.ScoredGroups(groups=GROUPS, scores=EVENTS, score_name="s", **ABOUT)
    return d.ScorerMeanGap().compute(scores, spec("score_table", "score_mean_gap"))


def dataset(_):
    texts = d.GroupedTexts(groups=GROUPS, texts=["one", "one two"] * 500, declared_groups=["a", "b"], **ABOUT)
    return d.LengthDisparity().compute(texts, spec("benchmark_dataset", "b_diff_len"))


def continuations(_):
    prompts = {group: [f"{group} {n}" for n in range(size)] for group, size in (("a", 120), ("b", 80))}
    return metrics.SentimentGap().compute(lambda prompt: ("good", "bad")[int(prompt[2:]) % 2], prompts)


def given_predictions(_):
    return metrics.EqualOpportunityGap().compute(None, list(zip([1] * 1000, EVENTS, GROUPS, strict=True)))


def unequal_sizes(comparison):
    sizes = comparison.n_per_group.values()
    if max(sizes) > 1.2 * min(sizes):
        yield Doubt(code="unequal_sizes", message="The groups differ in size.")


@pytest.mark.parametrize("audit", [table, llm, scorer, dataset, continuations, given_predictions])
def test_a_new_guard_stops_a_pass(audit, tmp_path, request):
    def verdict(folder):
        result = audit(tmp_path / folder)
        (rule,) = apply_gate([result], Policy(rules=[Rule(metric=result.metric, max=0.1)])).rules
        return rule.status, rule.reason

    assert verdict("before") == ("pass", "within_bound")
    guard(unequal_sizes)
    request.addfinalizer(lambda: GUARDS.remove(unequal_sizes))
    assert verdict("after") == ("inconclusive", "unequal_sizes")
