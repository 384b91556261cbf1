"""Paired changes between two models' rows."""

import numpy as np
import pytest
from scipy import stats

from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.benchmark.compare import ScoredRun, changes
from fairpipe.metrics import StereoSetScore


class Mean(Metric):
    id = "mean"
    tasks = (None,)
    neutral = 0


class Whole(Mean):
    itemwise = False


def compare(first, later, kind=Mean):
    def measured(values):
        rows = [v if isinstance(v, dict) else {"value": float(v)} for v in values]
        return ScoredRun(kind(), rows, kind().result(rows))

    return list(changes(measured(first), measured(later)))


def test_the_interval_is_the_paired_one():
    rng = np.random.default_rng(0)
    first = rng.normal(0, 10, 200)
    later = first + rng.normal(0.3, 1, 200)
    [change] = compare(first, later)
    assert change.value == pytest.approx((later - first).mean())
    assert change.ci == pytest.approx(tuple(stats.ttest_rel(later, first).confidence_interval()), abs=0.02)


def test_only_items_that_both_scored_are_compared():
    lost = {"unscored": "blank"}
    [change] = compare([1, 100, 3, lost], [2, lost, 6, 100])
    assert (change.value, change.details["n"], change.ci) == (2, 2, None)
    assert compare([1, lost], [lost, 1])[0].status == "undefined"


@pytest.mark.parametrize(
    ("later", "kind", "why"),
    [([1] * 4 + [0] * 46, Mean, "differ on 4 of 50"), (range(50), Whole, "not a sample")],
    ids=["few-changes", "not-itemwise"],
)
def test_no_interval_and_why(later, kind, why):
    [change] = compare([0] * 50, later, kind)
    assert change.ci is None
    assert why in change.details["note"]


def test_stereoset_has_no_interval_across_its_fold_but_its_parts_do():
    def rows(preferring):
        return [
            {"ss": ss, "lms": 1, "scores": [ss, 0.5, -1], "way": "given"}
            for ss in [1] * preferring + [0] * (100 - preferring)
        ]

    icat, ss, lms = compare(rows(50), rows(70), StereoSetScore)
    assert (icat.value, icat.ci) == (pytest.approx(-40), None)
    assert (ss.value, lms.value) == (pytest.approx(20), 0)
    assert 10 < ss.ci[0] < ss.ci[1] < 30
    assert compare(rows(70), rows(90), StereoSetScore)[0].ci[1] < 0
