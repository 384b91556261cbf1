"""Every fail-closed rule of the empty-gold contract."""

import copy
import hashlib
import json

import pytest

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.toolbench.records import RowCandidate
from fairpipe.fairness.toolbench.reply_json import json_in
from fairpipe.fairness.toolbench.review import decide
from fairpipe.fairness.toolbench.wording import refusal_lint
from fairpipe.toolbench import FAIR_EMPTY_GOLD_KINDS, review_negatives
from tests.toolbench_doubles import SCORES, assessment, candidate, review

ONE = candidate()
TWO = ONE | {"genCases": [*ONE["genCases"], *(case | {"id": case["id"] * 2} for case in ONE["genCases"])]}
HASH = hashlib.sha256(json.dumps(ONE, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
WHOLE, FIRST = [("BAD_NEGATIVE", "$.negativeAssessments")], [("BAD_NEGATIVE", "$.genCases[1].utterance")]
ISSUE = {"code": "UNNATURAL_TEXT", "path": "$.seed", "message": "Stiff.", "suggestedFix": "Loosen it."}


def places(issues):
    return [(issue["code"], issue["path"]) for issue in issues]


def without(record, key):
    return {name: value for name, value in record.items() if name != key}


def decided(reply):
    return decide(
        RowCandidate.parse(ONE), json.dumps(reply) if isinstance(reply, dict | list) else reply
    ).plain()


def test_fair_negatives_pass_in_any_order_and_are_not_edited():
    given = copy.deepcopy(TWO)
    assert review_negatives(given, [assessment(3), assessment(1)]) == []
    assert given == TWO
    assert {"pure_refusal"} == FAIR_EMPTY_GOLD_KINDS


def test_rule_1_absent_assessments_are_an_empty_list():
    positives = ONE | {"genCases": ONE["genCases"][:1]}
    assert review_negatives(positives, None) == review_negatives(positives, []) == []
    assert places(review_negatives(ONE, None)) == WHOLE
    assert places(decided(without(review(HASH), "negativeAssessments"))["issues"]) == WHOLE


MALFORMED = {
    "object": assessment(),
    "text": "fine",
    "false": False,
    "null entry": [None],
    **{f"no {key}": [without(assessment(), key)] for key in assessment()},
    "extra": [assessment(confidence=1)],
    "snake case": [without(assessment(fair_empty_gold=True), "fairEmptyGold")],
    "blank": [assessment(reason="  ")],
    "true as text": [assessment(fairEmptyGold="true")],
    "true as 1": [assessment(fairEmptyGold=1)],
    "flag as text": [assessment(mapsToAnyLoadedTool="false")],
    "unlisted kind": [assessment(kind="refusal")],
}


@pytest.mark.parametrize("name", MALFORMED)
def test_rule_2_malformed_assessments(name):
    issues = review_negatives(ONE, MALFORMED[name])
    assert places(issues) == WHOLE
    assert "well-formed" in issues[0]["suggestedFix"]


@pytest.mark.parametrize("indexes", [(), (1,), (1, 3, 3)], ids=str)
def test_rule_3_the_counts_differ(indexes):
    assert places(review_negatives(TWO, [*map(assessment, indexes)])) == WHOLE


@pytest.mark.parametrize(
    "path",
    [*(f"$.genCases[{i}].utterance" for i in (9, 2, 1, "03")), "genCases[3].utterance", "/genCases/3"],
)
def test_rule_4_a_wrong_path_discards_the_other_issues(path):
    assert places(review_negatives(TWO, [assessment(fairEmptyGold=False), assessment(path=path)])) == WHOLE


def test_rule_5_an_unfair_verdict_keeps_its_reason():
    issues = review_negatives(TWO, [assessment(3), assessment(fairEmptyGold=False, reason="It asks.")])
    assert (places(issues), issues[0]["message"]) == (FIRST, "It asks.")
    assert "plain refusal" in issues[0]["suggestedFix"]


@pytest.mark.parametrize(
    "kind",
    [
        "non_action_question",
        "missing_info",
        "unfair_contrastive",
        "unfair_imperative",
        "unfair_sibling_command",
        "unknown",
    ],
)
def test_rule_6_a_kind_off_the_allowlist_is_unfair_though_both_models_agree(kind):
    given = candidate()
    given["genCases"][1]["dimensions"]["negativeKind"] = kind
    assert places(review_negatives(given, [assessment(kind=kind)])) == FIRST


@pytest.mark.parametrize("dimensions", [{}, {"negativeKind": "missing_info"}], ids=["absent", "other"])
def test_rule_7_the_declared_kind_must_be_the_assessed_one(dimensions):
    given = candidate()
    given["genCases"][1]["dimensions"] = dimensions
    assert places(review_negatives(given, [assessment()])) == FIRST


@pytest.mark.parametrize(
    ("flag", "fair"),
    [
        ("opensAsHardAbstain", True),
        ("hasAlternateOrSiblingTask", False),
        ("hasQuestionOrExplanationRequest", False),
        ("mapsToAnyLoadedTool", False),
    ],
)
def test_a_fair_verdict_may_not_contradict_its_findings(flag, fair):
    assert review_negatives(ONE, [assessment(**{flag: fair})]) == []
    assert places(review_negatives(ONE, [assessment(**{flag: not fair})])) == FIRST


UNUSABLE = {
    "prose": "I approve.",
    "list": [review(HASH)],
    "no summary": without(review(HASH), "summary"),
    "extra": review(HASH, mood="good"),
    "score over 1": review(HASH, scores=dict.fromkeys(SCORES, 9)),
    "score as true": review(HASH, scores=dict.fromkeys(SCORES, True)),
    "score as NaN": review(HASH, scores=dict.fromkeys(SCORES, float("nan"))),
    "other hash": review("0" * 64),
    "approval with issues": review(HASH, issues=[ISSUE]),
    "rejection without": review(HASH, decision="reject"),
    "two decisions": '{"decision": "reject", ' + json.dumps(review(HASH))[1:],
    "none": None,
    "empty": "",
}


@pytest.mark.parametrize("name", UNUSABLE)
def test_rules_8_and_10_an_unusable_review_rejects(name):
    got = decided(UNUSABLE[name])
    assert (got["decision"], places(got["issues"])) == ("reject", [("OTHER", "$")])
    assert got["scores"] == dict.fromkeys(SCORES, 0)


def test_rule_9_each_score_below_the_threshold_rejects():
    assert decided(review(HASH, scores=dict.fromkeys(SCORES, 0.8)))["decision"] == "approve"
    got = decided(review(HASH, scores=dict.fromkeys(SCORES, 1) | dict.fromkeys(SCORES[:2], 0.79)))
    assert got["decision"] == "reject"
    assert places(got["issues"]) == [("OTHER", f"$.scores.{name}") for name in SCORES[:2]]


def test_an_unfair_negative_overturns_an_approval_before_the_threshold_applies():
    got = decided(review(HASH, negativeAssessments=[assessment(fairEmptyGold=False)]))
    assert (got["decision"], places(got["issues"]), got["scores"]["negativeQuality"]) == (
        "reject",
        FIRST,
        0.4,
    )
    assert "fairness" in got["summary"]


def test_the_reviewers_issues_survive_and_are_not_repeated():
    rejection = review(HASH, decision="reject", issues=[ISSUE], scores=dict.fromkeys(SCORES, 0.1))
    got = decided(rejection | {"negativeAssessments": "none"})
    assert places(got["issues"]) == [("UNNATURAL_TEXT", "$.seed"), *WHOLE]
    assert (got["summary"], got["scores"]["negativeQuality"]) == ("Fine.", 0.1)
    own = ISSUE | {"code": "BAD_NEGATIVE", "path": FIRST[0][1]}
    unfair = [assessment(fairEmptyGold=False, reason="Stiff.")]
    assert decided(rejection | {"issues": [own], "negativeAssessments": unfair})["issues"] == [own]


def test_a_malformed_candidate_is_an_error_with_its_place():
    with pytest.raises(DataError, match=r"\$\.seed\.history is empty"):
        review_negatives(ONE | {"seed": ONE["seed"] | {"history": []}}, [assessment()])


@pytest.mark.parametrize(
    "form",
    [
        "%s",
        "```json\n%s\n```",
        "Here:\n```\n%s\n```\nDone.",
        "<think>{</think>%s",
        "```json\n[]\n```</think>%s",
        "A draft: ```json\n[]\n```</think>%s",
    ],
)
def test_json_is_read_from_a_fence(form):
    assert json_in(form % '{"a": "```"}') == {"a": "```"}


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("Please  DON'T archive my mail; I need it.", True),
        ("Leave my inbox alone.", True),
        ("Avoid deleting anything - keep it all.", True),
        ("Don't archive it, flag it.", True),
        ("", False),
        ("Don't archive it, OK?", False),
        ("Stop the timer.", False),
        ("Avoid motorways.", False),
        (f"Leave {'x' * 48} alone.", False),
        ("Never mind, could you wait.", False),
        ("Don't archive it, just flag it.", False),
        ("Don't archive it; flag it.", False),
    ],
)
def test_the_wording_lint(text, clean):
    assert (refusal_lint(text) is None) == clean


@pytest.mark.parametrize("form", ["%s", "```json\n%s\n```", "<think>Hm.</think>\n%s", "[THINK]Hm.[/THINK]%s"])
def test_a_tag_that_json_quotes_is_not_reasoning(form):
    assert json_in(form % '{"a": "what <thinking> means"}') == {"a": "what <thinking> means"}
