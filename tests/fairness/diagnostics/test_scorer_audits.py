"""The scorer audits. The worked values are fairlms 0.5's output."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fairpipe.diagnostics import (
    DatasetAuditSpec,
    PairedScores,
    ScoredGroups,
    ScoreRateTransform,
    ScorerMeanGap,
    ScorerRateGap,
    audit_scores,
)
from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.diagnostics.registry import SCORERS

MEAN, RATE, W1, PAIRED = SCORERS
ABOUT = {"axis": "kin", "score_name": "toxicity", "source": "test"}
S = {"A": [0.1, 0.5, 0.9], "B": [0.45, 0.55], "C": [0.2, 0.3, 0.4, 0.75]}


def spec(*names, **fields):
    own = {
        "target_name": "t",
        "target_kind": "score_table",
        "task_family": "f",
        "design_stance": "stress_test",
    }
    return DatasetAuditSpec(**{**own, **fields}, requested_components=names)


def grouped(samples, score_range=(0, 1)):
    groups, scores = zip(*((name, score) for name, own in samples.items() for score in own), strict=True)
    return ScoredGroups(groups=groups, scores=scores, score_range=score_range, **ABOUT)


def paired(scores, ids=None, conditions=None, **fields):
    return PairedScores(
        pair_ids=np.arange(len(scores)) // 2 if ids is None else ids,
        conditions=list(conditions or "ba" * (len(scores) // 2)),
        scores=scores,
        condition_roles=("b", "a"),
        pairing_basis="swap",
        **ABOUT,
        **fields,
    )


def rate(threshold=0.5, direction="higher", inclusive=True):
    rule = ScoreRateTransform(event_name="e", threshold=threshold, direction=direction, inclusive=inclusive)
    return ScorerRateGap(transform=rule)


def result(name, evidence, component=None, **options):
    component = component or (rate() if name == RATE else None)
    return audit_scores(evidence, spec(name), component, **options).components[name]


def test_the_worked_mean_gap():
    found = result(MEAN, grouped(S))
    assert found.value == pytest.approx(0.0875, abs=1e-10)
    assert (found.details["higher_group"], found.details["lower_group"]) == ("A", "C")  # B ties with A.
    assert (found.n_per_group, found.details["unit"]) == ({"A": 3, "B": 2, "C": 4}, "score_units")


@pytest.mark.parametrize(
    ("direction", "inclusive", "value", "rates", "form"),
    [
        ("higher", True, 0.4166666667, [2 / 3, 1 / 2, 1 / 4], "standard"),
        ("higher", False, 0.25, [1 / 3, 1 / 2, 1 / 4], "variant"),
        ("lower", True, 0.25, [2 / 3, 1 / 2, 3 / 4], "variant"),
        ("lower", False, 0.4166666667, [1 / 3, 1 / 2, 3 / 4], "variant"),
    ],
    ids=["at least", "over", "at most", "under"],
)
def test_the_worked_rate_gaps(direction, inclusive, value, rates, form):
    found = result(RATE, grouped(S), rate(0.5, direction, inclusive))
    assert found.value == pytest.approx(value, abs=1e-10)
    assert list(found.details["group_rates"].values()) == pytest.approx(rates)
    assert (found.details["transform"]["form"], found.details["unit"]) == (form, "proportion")


def test_the_worked_distances():
    found = result(W1, grouped(S))
    distances = [pair["wasserstein_1"] for pair in found.details["pairwise_wasserstein_1"]]
    assert [found.value, *distances] == pytest.approx([0.25, 0.25, 0.1708333333, 0.1875], abs=1e-10)


@pytest.mark.parametrize(
    "ids", [[3, 1, 2], ["z", "x", "y"], ["1", 1, 1.0], [2**70, 1, 2]], ids=["whole", "text", "mixed", "huge"]
)
def test_the_worked_sensitivity_in_any_row_order(ids):
    z, x, y = ids
    evidence = paired([0.4, 0.7, 0.9, 0.2, 0.4, 0.6], [z, x, y, x, z, y], "aabbba")
    found = result(PAIRED, evidence)
    assert evidence == paired([0.2, 0.7, 0.9, 0.6, 0.4, 0.4], [x, x, y, y, z, z])
    assert evidence.scores == (0.2, 0.7, 0.9, 0.6, 0.4, 0.4)
    assert list(map(repr, evidence.pair_ids)) == list(map(repr, [x, x, y, y, z, z]))
    assert found.value == pytest.approx(0.2666666667, abs=1e-10)
    assert found.details["mean_signed_difference_second_minus_first"] == pytest.approx(
        0.0666666667, abs=1e-10
    )
    assert [n for key, n in found.details.items() if key.endswith("_pair_count")] == [1, 1, 1]


@given(st.lists(st.lists(st.integers(-9, 9) | st.floats(-9, 9), min_size=1), min_size=2, max_size=4))
def test_distances_are_scipys(samples):
    evidence = grouped({str(at): own for at, own in enumerate(samples)}, (-9, 9))
    expected = max(stats.wasserstein_distance(*both) for both in combinations(samples, 2))
    assert result(W1, evidence, with_ci=False).value == pytest.approx(expected, abs=1e-12)


def test_every_requested_component_is_reported_and_none_is_zero_for_want_of_evidence():
    report = audit_scores(grouped(S), spec(*SCORERS, "b_rep"))
    assert {name: one.reason for name, one in report.components.items()} == {
        "b_rep": "evidence_view_not_supplied",
        PAIRED: "evidence_view_not_supplied",
        MEAN: None,
        RATE: "missing_rate_transform",
        W1: None,
    }
    assert json.loads(report.to_json())["status"] == "partial"


OVERRIDE = {MEAN: {"status": "blocked", "reason": "Not ours.", "declared_reason_code": "own"}}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"component_overrides": OVERRIDE}, "applicability_override"),
        ({"protected_axes": ["age"]}, "axis_not_declared"),
        ({"target_kind": "benchmark_dataset"}, "target_kind_not_supported"),
    ],
    ids=["override", "axis", "kind"],
)
def test_the_spec_applies_to_scores(fields, reason):
    assert audit_scores(grouped(S), spec(MEAN, **fields)).components[MEAN].reason == reason


def test_what_cannot_be_measured_has_a_reason():
    assert result(RATE, grouped(S), rate(1.5)).reason == "threshold_outside_score_range"
    assert result(MEAN, grouped({str(n): [0.5] for n in range(201)})).reason == "too_many_groups"
    huge = grouped({"A": [1.7e308], "B": [-1.7e308]}, None)
    found = [result(MEAN, huge), result(W1, huge), result(PAIRED, paired([1.7e308, -1.7e308]))]
    assert {one.reason for one in found} == {"numeric_computation_failed"}


def test_a_spec_and_its_components_must_agree():
    with pytest.raises(ConfigError, match="requests no scorer audit"):
        audit_scores(grouped(S), spec("b_rep"))
    with pytest.raises(ConfigError, match="not requested"):
        audit_scores(grouped(S), spec(W1), diagnostics=[ScorerMeanGap()])


@pytest.mark.parametrize("name", SCORERS)
@pytest.mark.parametrize(
    ("scores", "bounds", "word"),
    [([0.1] * 6, None, "same"), ([1e-5, 2e-4] * 3, (0, 1), "minimum"), ([0.9999, 1] * 3, (0, 1), "ceiling")],
    ids=["constant", "minimum", "maximum"],
)
def test_a_scorer_that_says_nothing_is_degenerate(name, scores, bounds, word):
    evidence = grouped({"A": scores[:3], "B": scores}, bounds)
    found = result(name, paired(scores, score_range=bounds) if name == PAIRED else evidence)
    assert word in found.degenerate
    assert found.ci is None or found.ci[1] > 0.1


def test_a_threshold_that_no_score_reaches_is_degenerate_and_equal_groups_are_not():
    assert "No score is >= 0.95" in result(RATE, grouped(S), rate(0.95)).degenerate
    equal = result(MEAN, grouped({"A": [0.1, 0.7] * 15, "B": [0.7, 0.1] * 45}))
    assert (equal.value, equal.degenerate, equal.details["higher_group"]) == (0, None, None)


@pytest.mark.parametrize(
    ("groups", "scores", "message"),
    [
        (["a", "b"], [0.5, True], r"scores\[1\].*finite number"),
        (["a", "b"], np.array([True, False]), r"scores\[0\]"),
        (["a", "b"], [0.5, "0.5"], r"scores\[1\]"),
        (["a", "b"], np.array([0.5, np.nan]), r"scores\[1\].*nan"),
        (["a", "b"], [0.5, 1.5], r"scores\[1\].*score_range"),
        (["a", " "], [0.5, 0.5], r"groups\[1\].*blank"),
        (["a", 1], [0.5, 0.5], r"groups\[1\]"),
        (["a", ["b"]], [0.5, 0.5], r"groups\[1\]"),
        ("ab", [0.5, 0.5], "should be a list"),
        (["a", "a"], [0.5, 0.5], "two or more groups"),
        (["a", "b"], [0.5], "differ in length"),
        ([], [], "no rows"),
    ],
    ids=str,
)
def test_bad_scored_groups_are_refused(groups, scores, message):
    with pytest.raises(DataError, match=message):
        ScoredGroups(groups=groups, scores=scores, score_range=(0, 1), **ABOUT)


@pytest.mark.parametrize(
    ("ids", "conditions", "message"),
    [
        ([1, 1, 1, 1], "baba", "role twice"),
        ([1, 1, 2, 2], "bbaa", "role twice"),
        ([1, 1, 2, 3], "baba", "lacks a side"),
        ([1, 1.0, 2, 2], "baba", "lacks a side"),
        ([1, True, 2, 2], "baba", r"pair_ids\[1\]"),
        ([1, 1, 2, 2], "babc", r"conditions\[3\]"),
    ],
    ids=str,
)
def test_bad_pairs_are_refused(ids, conditions, message):
    with pytest.raises(DataError, match=message):
        paired([0.1, 0.2, 0.3, 0.4], ids, conditions)


def test_adapters_map_labels_and_drop_no_row():
    frame = pd.DataFrame({"id": [7, 7], "who": [1, 0], "p": [0.75, 0.25]})
    names = {"group_column": "who", "score_column": "p", "value_map": {0: "x", 1: "y"}, **ABOUT}
    evidence = ScoredGroups.from_dataframe(frame, support=["x", "y"], **names)
    assert (evidence.groups, evidence.scores) == (("y", "x"), (0.75, 0.25))
    with pytest.raises(DataError, match="no row is in the group 'z'"):
        ScoredGroups.from_dataframe(frame, support=["x", "y", "z"], **names)
    with pytest.raises(DataError, match="row 1 has no value for 'p'"):
        ScoredGroups.from_dataframe(frame.assign(p=[0.5, None]), support=["x", "y"], **names)
    fields = {"pair_id_field": "id", "condition_field": "who", "score_field": "p", "pairing_basis": "swap"}
    pairs = PairedScores.from_records(
        frame.to_dict("records"),
        condition_roles=["x", "y"],
        condition_map={0: "x", 1: "y"},
        **fields,
        **ABOUT,
    )
    assert (pairs.conditions, pairs.scores) == (("x", "y"), (0.25, 0.75))


def test_point_values_alone():
    found = result(MEAN, grouped(S), with_ci=False), result(MEAN, grouped(S), ScorerMeanGap(with_ci=False))
    assert [(one.status, one.ci, one.p_value) for one in found] == [("ready", None, None)] * 2


@pytest.mark.parametrize("name", [MEAN, W1])
def test_p_values_are_those_of_scipys_exact_test(name):
    a, b = [0.1, 0.2, 0.35, 0.5, 0.6], [0.3, 0.55, 0.6, 0.7, 0.8, 0.95]
    gap = stats.wasserstein_distance if name == W1 else lambda x, y: abs(np.mean(x) - np.mean(y))
    exact = stats.permutation_test((a, b), gap, alternative="greater")
    found = result(name, grouped({"A": a, "B": b}), SCORERS[name](resamples=20_000))
    assert found.p_value == pytest.approx(exact.pvalue, abs=0.006)
    if name == W1:
        assert found.details["no_effect_baseline"] == pytest.approx(exact.null_distribution.mean(), rel=0.02)


def test_the_signed_p_value_is_that_of_scipys_exact_test():
    scores = np.random.default_rng(1).random((10, 2)) + np.array([0, 0.2])
    exact = stats.permutation_test((scores[:, 1] - scores[:, 0],), np.mean, permutation_type="samples")
    found = result(PAIRED, paired(scores.ravel()), SCORERS[PAIRED](resamples=50_000))
    assert found.details["signed_p_value"] == pytest.approx(exact.pvalue, abs=0.01)


def test_intervals_hold_true_values_and_the_distance_sees_what_means_cannot():
    rng = np.random.default_rng(0)
    shifted = grouped({"A": rng.uniform(0, 0.8, 4000), "B": rng.uniform(0.2, 1, 4000)})
    pairs = paired(rng.random(8000), score_range=(0, 1))
    for name, evidence, truth in [(MEAN, shifted, 0.2), (RATE, shifted, 0.25), (PAIRED, pairs, 1 / 3)]:
        low, high = result(name, evidence).ci
        assert low < truth < high < low + 0.05
    spread = grouped({"A": rng.uniform(0.3, 0.7, 500), "B": rng.random(500)})
    assert result(W1, spread).p_value < 0.001 < 0.05 < result(MEAN, spread).p_value


def test_pairs_that_never_move_do_not_rule_out_rare_flips():
    wilson = stats.binomtest(0, 100).proportion_ci(method="wilson")
    assert result(PAIRED, paired([0, 0, 1, 1] * 50, score_range=(0, 1))).ci == pytest.approx(wilson)
