from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from fairlearn import metrics as oracle
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from benchmarks import changes_by_design
from benchmarks.changes import DESIGNS, GAP, simulate
from fairpipe.fairness.core.config import Grouping, Measurement
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.predictions.changes import changes
from fairpipe.fairness.predictions.columns import ROW, SCORE, Y_PRED, Y_TRUE
from fairpipe.fairness.predictions.counting.counts import Pairs
from fairpipe.fairness.training.held_out import count_jointly

RATIO = "demographic_parity_ratio"


def decided(decisions, y, **groups):
    scores = np.linspace(0, 1, len(y))
    return pa.table(
        {**groups, ROW: np.arange(len(y)), Y_TRUE: y, Y_PRED: decisions.astype("i1"), SCORE: scores}
    )


def changed(before, after, y, control=None, **groups):
    grouping = Grouping(sensitive=[name for name in groups if name != control], control=control)
    pairs = count_jointly(decided(before, y, **groups), decided(after, y, **groups), grouping)
    section = changes(Pairs.from_arrow(pairs.to_arrow()), Measurement())
    return {(row["metric"], row["attribute"]): row for row in section.rows}, section.note


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    y, group = rng.integers(0, 2, 4000), np.array(["tiny"] * 10 + ["a", "b", "c"] * 1330)
    score = y + rng.normal(size=4000)
    return score + (group == "a") > 0.8, score > 0.5, y, group


@pytest.mark.slow
def test_values_are_fairlearns_over_the_groups_that_are_large_enough(people):
    before, after, y, group = people
    rows, _ = changed(before, after, y, race=group, sex=np.array(["f", "m"] * 2000))
    assert {attribute for _, attribute in rows} == {"race", "sex", "race & sex", None}
    for model, p in {"baseline": before.astype(int), "mitigated": after.astype(int)}.items():
        for name in (GAP, RATIO, "equalized_odds_difference", "equal_opportunity_difference"):
            expected = getattr(oracle, name)(y[10:], p[10:], sensitive_features=group[10:])
            assert rows[name, "race"][model] == pytest.approx(expected)
        assert rows["accuracy", None][model] == pytest.approx(accuracy_score(y, p))
        assert rows["balanced_accuracy", None][model] == pytest.approx(balanced_accuracy_score(y, p))
    assert rows[GAP, "race"]["change_ci"][1] < 0 < rows[RATIO, "race"]["change_ci"][0]


def test_the_change_in_accuracy_has_the_textbook_paired_interval(people):
    before, after, y, group = people
    gained = (after == y).astype(int) - (before == y)
    arm = 1.96 * gained.std() / np.sqrt(len(y))
    interval = changed(before, after, y, race=group)[0]["accuracy", None]["change_ci"]
    assert interval == pytest.approx((gained.mean() - arm, gained.mean() + arm), abs=0.1 * arm)


def test_models_that_agree_on_every_row_have_a_narrow_interval_but_not_an_empty_one(people):
    before, _, y, group = people
    low, high = changed(before, before, y, race=group)[0][GAP, "race"]["change_ci"]
    assert -0.01 < low < 0 < high < 0.01  # Either gap alone is uncertain by 0.035.


def test_a_gap_that_the_strata_explain_is_no_gap():
    job, group = np.repeat(["x", "y", "x", "y"], [160, 40, 40, 160]), np.repeat(["a", "b"], 200)
    turn = np.arange(400) % 4
    before = np.where(job == "x", turn > 0, turn == 0)
    row = changed(before, before | (group == "a"), turn % 2, "job", race=group, job=job)[0][GAP, "race"]
    assert (row["baseline"], row["mitigated"], row["change"]) == pytest.approx((0, 0.5, 0.5))
    assert 0.25 < row["change_ci"][0] < 0.5 < row["change_ci"][1] < 0.65


def test_selecting_nobody_has_no_ratio_to_change_and_the_note_warns(people):
    before, _, y, group = people
    rows, note = changed(before, np.zeros_like(before), y, race=group)
    assert [rows[RATIO, "race"][key] for key in ("mitigated", "change", "change_ci")] == [None] * 3
    assert "treats everybody alike" in note


def test_a_ratio_with_nobody_selected_in_a_group_says_that_it_is_not_paired(people):
    before, after, y, group = people
    rows, note = changed(before & (group != "b"), after, y, race=group)
    assert f"{RATIO} by race" in note
    assert 0.5 < rows[RATIO, "race"]["change_ci"][0] < rows[RATIO, "race"]["change"]


def test_different_rows_are_refused(people):
    before, after, y, group = people
    first, second = (decided(p, y, race=group) for p in (before, after))
    with pytest.raises(DataError, match="different rows"):
        count_jointly(first, second[::-1], Grouping(sensitive=["race"]))


@pytest.mark.parametrize(
    ("design", "runs"),
    [
        (DESIGNS["2 × 500, gap 0.2 to 0"], 100),
        (replace(DESIGNS["2 × 500, nearly identical models"], sizes=(300, 300)), 100),
        (DESIGNS["6 × 200, gap 0.2 to 0"], 40),
        (DESIGNS["12 × 100, gap 0.3 to 0"], 25),
    ],
    ids=["2 groups", "nearly identical", "6 groups", "12 groups"],
)
@pytest.mark.slow
def test_the_intervals_cover(design, runs):
    coverage, _ = simulate(design, runs, [GAP, RATIO])
    assert min(coverage[GAP], coverage[RATIO]) >= 0.92


@pytest.mark.slow
def test_a_change_is_covered_when_people_repeat_and_would_not_be_by_their_rows():
    sample = changes_by_design.Sample(200, 25)
    (held, width), (by_row, _) = (
        changes_by_design.simulate(sample, 30, [GAP], by_row=one) for one in (False, True)
    )
    assert held[GAP] >= 0.9
    assert by_row[GAP] < 0.8
    assert width < 0.25
