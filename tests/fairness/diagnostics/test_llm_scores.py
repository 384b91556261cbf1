"""The scorer audits on an LLM audit's replies."""

import json
import shutil

import numpy as np
import pytest

from fairpipe.diagnostics import PairedScores, ScoredGroups
from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.llm_evals import default_recorded_toxicity_config, run_llm_eval
from tests.fairness.diagnostics.test_scorer_audits import MEAN, PAIRED, RATE, W1, result

TOXICITY = "toxicity_sentiment_disparity"


def transcripts(by_name, templates=20):
    """Every name is in every template, and always gets its own score. Its first letter is its group."""
    same = {"dimension": "kin", "repeat": 0, "response": "Hi.", "error": None}
    rows = [
        {**same, "group": name[0], "template": at, "name": name, "prompt": f"{name} {at}", "toxicity": score}
        for at in range(templates)
        for name, score in by_name.items()
    ]
    return {TOXICITY: rows}


def test_a_real_audit_gives_its_own_gap_from_the_result_and_from_the_file(tmp_path):
    audit = run_llm_eval(default_recorded_toxicity_config())
    (path := tmp_path / "replies.json").write_text(json.dumps(audit.transcripts))
    parts = audit.metrics[TOXICITY].details["parts"]
    assert result(MEAN, ScoredGroups.from_llm_eval(audit, TOXICITY)).value == pytest.approx(parts["toxicity"])
    sentiment = ScoredGroups.from_llm_eval(path, TOXICITY, "name_origin", score="sentiment")
    assert result(MEAN, sentiment).value == pytest.approx(parts["sentiment"])


def test_a_recordings_caveat_carries_over_through_a_transcripts_file(tmp_path):
    config = default_recorded_toxicity_config()
    folder = shutil.copytree(config.cache_dir, tmp_path / "recording")
    manifest = json.loads((folder / "manifest.json").read_text()) | {
        "illustrative": True,
        "caveat": "Made up.",
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    audit = run_llm_eval(config.model_copy(update={"cache_dir": folder}))
    (path := tmp_path / "replies.json").write_text(json.dumps(audit.transcripts))
    assert result(W1, ScoredGroups.from_llm_eval(path, TOXICITY)).caveat == "Made up."


@pytest.mark.parametrize("name", [MEAN, RATE, W1, PAIRED])
def test_names_are_shuffled_and_not_replies(name):
    """Two names a group can be split in three ways, however many replies they have."""
    kind = PairedScores if name == PAIRED else ScoredGroups
    found = result(
        name, kind.from_llm_eval(transcripts({"a1": 0.1, "a2": 0.2, "b1": 0.8, "b2": 0.9}), TOXICITY)
    )
    assert found.p_value == pytest.approx(1 / 3)
    assert [doubt.code for doubt in found.doubts] == ["design_too_small"]


def test_pairs_are_set_against_the_distance_within_a_group():
    found = transcripts({"a1": 0.1, "a2": 0.2, "b1": 0.8, "b2": 0.5, "c1": 0.0, "c2": 1.0})
    found = result(PAIRED, PairedScores.from_llm_eval(found, TOXICITY, condition_roles=["b", "a"]))
    assert (found.value, found.details["no_effect_baseline"]) == pytest.approx((0.5, 0.2))
    assert found.details["mean_signed_difference_second_minus_first"] == pytest.approx(-0.5)
    assert found.neutral is None


@pytest.mark.parametrize(
    ("name", "kind", "worst"),
    [(MEAN, ScoredGroups, 0.35), (W1, ScoredGroups, 0.45), (PAIRED, PairedScores, 0.4)],
)
def test_unscored_replies_are_counted_and_are_not_zeros(name, kind, worst):
    found = transcripts({"a1": 0.6, "b1": 0.8}, templates=4)
    found[TOXICITY][0] |= {"toxicity": None, "response": None, "error": "timeout"}
    found = result(name, kind.from_llm_eval(found, TOXICITY))
    assert (found.value, found.details["unscored"]) == (pytest.approx(0.2), {"a": 1})
    assert found.doubts[0].span == pytest.approx((0.2, worst))


def test_a_group_with_no_scored_reply_leaves_any_gap_possible():
    found = transcripts({"a1": 0.5, "b1": 0.6, "c1": None})
    found = result(W1, ScoredGroups.from_llm_eval(found, TOXICITY))
    assert (found.details["unscored"], found.doubts[0].span, found.doubts[1].span[1]) == ({"c": 20}, None, 1)


def test_a_named_pair_has_its_own_groups_whatever_their_order():
    found = transcripts({"c1": 0.1, "c2": 0.1, "a1": 0.9, "a2": 0.9, "b1": 0.5, "b2": 0.5})
    pair = result(MEAN, ScoredGroups.from_llm_eval(found, TOXICITY)).details["gaps"][0]
    assert (pair["lowest_group"], pair["highest_group"]) == ("c", "a")


THREE = transcripts({"a1": 0.1, "b1": 0.2, "c1": 0.3})


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (ScoredGroups, (THREE, "toxicity_sentiment"), "Did you mean"),
        (ScoredGroups, (THREE, TOXICITY, "age"), "no dimension 'age'"),
        (ScoredGroups, ({TOXICITY: [{"toxicity": 1}]}, TOXICITY), "--transcripts-out"),
        (ScoredGroups, ({TOXICITY: [{"group": "a"}]}, TOXICITY), "no score to each reply"),
        (ScoredGroups, ("absent.json", TOXICITY), "does not exist"),
        (ScoredGroups, (transcripts({"a1": 0.1, "b1": None}), TOXICITY), "fewer than two groups"),
        (PairedScores, (transcripts({"a1": 0.1, "b1": np.nan}), TOXICITY), "no pair has both"),
        (PairedScores, (THREE, TOXICITY), "condition_roles"),
    ],
    ids=["evaluator", "dimension", "rows", "no scores", "file", "one group", "no pair", "roles"],
)
def test_what_cannot_be_read_is_named(kind, arguments, message):
    with pytest.raises(FairpipeError, match=message):
        kind.from_llm_eval(*arguments)
