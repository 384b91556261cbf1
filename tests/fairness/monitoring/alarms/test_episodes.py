from dataclasses import replace

import numpy as np
import pytest

from benchmarks.monitoring import EVEN, MOVING, RATIO, STILL, delays, false_alarms, people
from tests.feeds import day, decisions, monitor, stretches, timeline

FAIR, UNFAIR = [0.5, 0.5], [0.5, 0.35]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def first(feed, windows):
    """The feed as a run saw it after so many windows."""
    return replace(feed, counts=feed.counts[feed.counts.window < windows], starts=feed.starts[:windows])


@pytest.mark.parametrize(
    "name",
    ["The gap sits at the bound", "3 rows a day, rare outcome, at the bound", "Weekly windows, at the bound"],
)
def test_false_alarms_are_rare(rng, name):
    assert false_alarms(STILL[name], 40, rng) <= 2


@pytest.mark.slow
def test_a_breach_is_found_as_soon_as_by_normal_scores(rng):
    raised, _, flaps = delays(MOVING["The gap moves from 0.02 to 0.10"], 100, rng)
    assert raised <= 8
    assert flaps == 0


def test_an_alarm_names_its_groups_size_and_dates_and_a_long_one_ends_soon(rng):
    [alarm] = monitor(decisions(rng, EVEN, stretches((50, FAIR), (600, UNFAIR), (40, FAIR)))).alarms()
    assert (alarm.attribute, alarm.groups, alarm.bound) == ("group", ("a", "b"), 0.05)
    assert day(49) <= alarm.since <= alarm.window <= day(54)
    assert alarm.ci[0] < 0.15 < alarm.ci[1]
    assert day(650) < alarm.ended < day(665)


def test_a_smaller_breach_is_no_recovery(rng):
    [alarm] = monitor(decisions(rng, EVEN, stretches((20, UNFAIR), (700, [0.5, 0.44])))).alarms()
    assert alarm.ended is None


def test_an_alarm_stands_while_another_group_is_still_behind(rng):
    rates = stretches((30, [0.5, 0.2, 0.35]), (60, [0.5, 0.5, 0.35]), (40, [0.5] * 3))
    feed = decisions(rng, [500] * 3, rates)
    [alarm] = monitor(feed).alarms()
    assert alarm.ended > day(90)
    assert "above 'c'" in monitor(first(feed, 80)).report().gate.message


def test_constant_decisions_end_no_alarm(rng):
    [alarm] = monitor(decisions(rng, EVEN, stretches((20, UNFAIR), (60, [0, 0])))).alarms()
    assert alarm.ended is None


def test_small_groups_must_prove_the_rule_only_when_the_interval_decides(rng):
    feed = decisions(rng, [500, 4], stretches((40, [0.6, 0.1]), (100, [0.6, 0.6])))
    ends = [monitor(feed, decide=decide).alarms()[0].ended for decide in ("point", "interval")]
    assert [bool(end) for end in ends] == [True, False]


def test_a_group_raises_no_alarm_before_it_has_the_minimum_in_all():
    window, group, p = np.indices((40, 2, 2))
    feed = timeline(window, group, p, n=np.array([[10, 990], [1, 0]]))
    assert [alarm.window for alarm in monitor(feed).alarms()] == [day(29)]


def test_a_new_mix_with_a_new_rate_for_all_is_no_gap(rng):
    sizes, rates = stretches((20, [900, 100]), (20, [100, 900])), stretches((20, [0.2] * 2), (20, [0.6] * 2))
    assert not monitor(decisions(rng, sizes, rates)).alarms()


@pytest.mark.parametrize("repeated", [False, True])
def test_later_windows_and_new_groups_rewrite_no_alarm(rng, repeated):
    rates = stretches((20, [0.5] * 3), (20, [0.5, 0.2, 0.5]), (60, [0.5] * 3))
    sizes = stretches((50, [500, 500, 0]), (50, [500] * 3))
    feed = people(rng, rates, 150, 4) if repeated else decisions(rng, sizes, rates)
    [whole] = monitor(feed).alarms()
    raised = (whole.window - day(0)).days
    assert not monitor(first(feed, raised)).alarms()
    [early] = monitor(first(feed, raised + 1)).alarms()
    assert (early.window, early.since, early.value) == (whole.window, whole.since, pytest.approx(whole.value))


def test_a_window_that_is_still_filling_raises_nothing(rng):
    feed = decisions(rng, EVEN, stretches((10, FAIR), (1, [0.9, 0.1])))
    assert monitor(feed).alarms()
    assert not monitor(replace(feed, last_open=True)).alarms()


def test_the_same_people_each_day_are_no_fresh_evidence():
    window, group, seat = np.indices((200, 2, 40))
    selected = seat < np.where(group, 16, 22)
    assert monitor(timeline(window, group, selected)).alarms()
    assert not monitor(timeline(window, group, selected, person=2 * seat + group)).alarms()


def test_the_same_people_can_show_a_wide_gap(rng):
    [alarm] = monitor(people(rng, stretches((100, [0.8, 0.8]), (20, [0.8, 0.1])), 40, 0)).alarms()
    assert day(100) <= alarm.window


def test_survey_weights_count(rng):
    window, group, _ = np.indices((30, 2, 300))
    p = rng.random(window.shape) < np.where(group, 0.5, 0.25)
    assert monitor(timeline(window, group, p)).alarms()
    assert not monitor(timeline(window, group, p, weight=np.where(group & ~p, 3, 1))).alarms()


def test_groups_are_compared_within_strata(rng):
    window, group, _ = np.indices((30, 2, 300))
    job = (rng.random(window.shape) < np.where(group, 0.8, 0.2)) * 1
    p = rng.random(window.shape) < np.where(job, 0.7, 0.3)
    assert monitor(timeline(window, group, p)).alarms()
    assert not monitor(timeline(window, group, p, stratum=job)).alarms()
    assert monitor(timeline(window, group, p & ((group == 0) | (window % 2 == 0)), stratum=job)).alarms()


def test_a_ratio_is_broken_where_the_difference_is_small(rng):
    feed = decisions(rng, EVEN, stretches((90, [0.04, 0.02])))
    assert not monitor(feed).alarms()
    [alarm] = monitor(feed, RATIO, 0.8).alarms()
    assert alarm.ci[0] < 0.5 < alarm.ci[1] < 0.8


@pytest.mark.parametrize(
    ("metric", "bound"),
    [
        ("equalized_odds_difference", 0.05),
        ("predictive_parity_difference", 0.05),
        ("calibration_difference", 0.05),
        ("auc_difference", 0.05),
        ("accuracy", 0.8),
        ("balanced_accuracy", 0.8),
        ("roc_auc", 0.9),
    ],
)
def test_a_model_that_stops_working_for_one_group(rng, metric, bound):
    window, group, _ = np.indices((40, 2, 200))
    y, broken = rng.integers(0, 2, window.shape), (group == 1) & (window >= 25)
    score = 1 / (1 + np.exp(-rng.normal(np.where(broken, 0.8, 2.2 * y - 1.1))))
    [alarm] = monitor(timeline(window, group, score > 0.5, y, score=score), metric, bound).alarms()
    assert day(24) <= alarm.since <= alarm.window <= day(30)


def test_a_group_too_small_for_an_auc_is_pooled(rng):
    window, seat = np.indices((200, 101))
    y = rng.integers(0, 2, window.shape)
    score = rng.normal(np.where(seat == 0, -y, 2 * y))
    [alarm] = monitor(timeline(window, (seat == 0) * 1, score > 1, y, score=score), "auc_difference").alarms()
    assert alarm.groups == ("a", "b")


def test_one_class_among_several(rng):
    window, group, p = np.indices((20, 2, 3))
    n = rng.poisson(np.where(group, [200, 100, 200], [150, 200, 150]) + 0 * window)
    [alarm] = monitor(timeline(window, group, p, n=n, classes=("x", "y", "z"))).alarms()
    assert (alarm.quantity, alarm.groups) == ("selection_rate of class 'y'", ("a", "b"))


@pytest.mark.parametrize(("bound", "alarms"), [("10%", 1), ("60%", 0), (100, 1), (600, 0)])
def test_a_regressions_errors(rng, bound, alarms):
    window, group, _ = np.indices((30, 2, 200))
    feed = timeline(window, group, None, 0, score=rng.exponential(1000 + 500 * group))
    assert len(monitor(feed, "mae_parity_difference", bound).alarms()) == alarms


def test_one_group_among_hundreds(rng):
    rates = stretches((20, [0.5] * 199 + [0.1]))
    [alarm] = monitor(decisions(rng, np.linspace(60, 30, 200), rates)).alarms()
    assert alarm.groups[1] == chr(97 + 199)
