"""Units, survey weights and strata, against R's `survey`, calculations by row, and what must not change."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.designs import SAMPLES, simulate
from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.predictions.compared_groups import ComparedGroups
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.measure import measure
from fairpipe.fairness.stats.design_effects import student
from fairpipe.fairness.stats.linearised import covariance

PARITY = "demographic_parity_difference"
SURVEY = {"unit": "unit", "survey_weight": "w", "survey_strata": "stratum"}


def rows(units=80, seed=0, shared=False):
    """Units of uneven size whose rows lean one way. If `shared`, each holds both groups."""
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(units), rng.integers(3, 20, units))
    y = (rng.normal(size=units)[unit] + rng.normal(size=len(unit)) > 0) * 1
    latent = rng.normal(size=units)[unit] + rng.normal(size=len(unit)) + y - 0.5
    group = rng.integers(2, size=len(unit)) if shared else unit % 2
    columns = {"unit": unit, "stratum": unit % 5, "w": rng.lognormal(8, 0.5, len(unit))}
    columns |= {"g": np.array(["a", "b"])[group], "h": unit // 2 % 2, "c": rng.integers(3, size=len(unit))}
    return pd.DataFrame(columns | {"y": y, "p": (latent > 0) * 1, "s": stats.norm.cdf(latent / 2).round(3)})


def counted(frame, sensitive=("g",), regression=False, **design):
    named = {"y_true": "w", "score": "s"} if regression else {"y_true": "y", "y_pred": "p", "score": "s"}
    grouping = Grouping(sensitive=list(sensitive), **{"unit": "none"} | design)
    return count(open_table(frame), Predictions(**named), grouping)


def audit(frame, settings=None, **design):
    return measure(counted(frame, **design), Measurement(resamples=200, **settings or {}))


def result(report, metric=PARITY):
    return next(one for one in report.metrics if one.metric == metric)


def width(one):
    return one.ci[1] - one.ci[0]


def linearised(frame, influence):
    """The textbook variance of a total: each unit's sum, about its stratum's mean."""
    sums = influence.groupby([frame.stratum, frame.unit]).sum().groupby(level=0)
    return sum(own.var() * len(own) if len(own) > 1 else own.iloc[0] ** 2 for _, own in sums)


def rate_influence(frame, domain):
    w = frame.w * domain
    return w * (frame.p - np.average(frame.p, weights=w)) / w.sum()


def test_nhanes_gives_the_rates_and_standard_errors_of_r(cli, shared_data):
    design = "--survey-weight", "WTMEC2YR", "--survey-strata", "SDMVSTRA", "--unit", "SDMVPSU"
    data = "--data", shared_data / "nhanes" / "nhanes.csv", "--y-pred", "HI_CHOL", "--sensitive", "race"
    report = json.loads(cli("validate", *data, *design, "--format", "json").out)
    found = pd.DataFrame(report["groups"])
    assert found.selection_rate.tolist() == pytest.approx(
        [0.10149167, 0.12164921, 0.07864006, 0.09967861], abs=1e-8
    )
    assert found.selection_rate_se.tolist() == pytest.approx(
        [0.006246, 0.006604, 0.010385, 0.024666], abs=1e-6
    )
    assert found.n.tolist() == [2717, 3743, 1623, 508]
    assert "31 units of 'SDMVPSU'" in report["warnings"][0]["message"]


def test_with_no_design_a_standard_error_is_the_binomial_one():
    frame = rows()
    for row, (_, own) in zip(audit(frame).groups, frame.groupby("g"), strict=True):
        assert row.cells["selection_rate_se"] == pytest.approx(own.p.std(ddof=0) / np.sqrt(len(own)))
        assert "units" not in row.cells


def test_standard_errors_are_cluster_robust():
    frame = rows().assign(w=1.0, stratum=0)
    for row in audit(frame, unit="unit").groups:
        expected = np.sqrt(linearised(frame, rate_influence(frame, frame.g == row.group)))
        assert row.cells["selection_rate_se"] == pytest.approx(expected)
        assert (row.n, row.cells["units"]) == ((frame.g == row.group).sum(), 40)


def test_a_domain_keeps_the_units_that_lack_it_and_a_lone_unit_is_set_against_all():
    frame = rows()
    frame.loc[frame.unit == 0, "stratum"] = 9
    report = audit(frame, **SURVEY, groups={"g": ["a"]})
    expected = np.sqrt(linearised(frame, rate_influence(frame, frame.g == "a")))
    assert report.groups[0].cells["selection_rate_se"] == pytest.approx(expected)
    assert "single_unit_strata" in [warning.code for warning in report.warnings]


def test_the_covariance_of_groups_that_share_units():
    frame = rows(shared=True)
    counts = counted(frame, **SURVEY)
    masses = [counts.mass * (counts.groups[0] == code) for code in (0, 1)]
    influence = [(own > 0) * (counts.p - np.average(counts.p, weights=own)) / own.sum() for own in masses]
    found, freedom = covariance(counts.units, np.array(influence))
    a, b = (rate_influence(frame, frame.g == name) for name in "ab")
    assert [1, -1] @ found @ [1, -1] == pytest.approx(linearised(frame, a - b))
    assert (freedom <= 80 - 5).all()
    assert (freedom > 20).all()


def test_the_variance_of_an_auc_is_near_that_of_leaving_out_each_unit():
    frame = rows(units=160).query("g == 'a'")
    counts = counted(frame, unit="unit")
    auc = ComparedGroups(counts, counts.partition([]), Measurement()).quantities.one("auc")
    left_out = [
        roc_auc_score(*frame[frame.unit != unit][["y", "s"]].T.values) for unit in frame.unit.unique()
    ]
    assert auc.scatter.effects(auc.mix, [0]).variance[0] == pytest.approx(np.var(left_out) * 79, rel=0.1)


def test_every_value_is_weighted_and_every_count_is_of_rows():
    frame = rows()
    report = audit(frame, {"adverse_impact": True}, **SURVEY)
    for row, table, (_, own) in zip(report.groups, report.sections[0].rows, frame.groupby("g"), strict=False):
        rate = np.average(own.p, weights=own.w)
        expected = {
            "selection_rate": rate,
            "tpr": np.average(own.p, weights=own.w * own.y),
            "precision": np.average(own.y, weights=own.w * own.p),
            "auc": roc_auc_score(own.y, own.s, sample_weight=own.w),
            "calibration_error": np.average(own.s - own.y, weights=own.w),
            "selected": own.p.sum(),
            "tp": (own.p * own.y).sum(),
        }
        assert {key: row.cells[key] for key in expected} == pytest.approx(expected)
        assert (table["applicants"], table["selection_rate"]) == (len(own), pytest.approx(rate))
    assert result(report, "accuracy").value == pytest.approx(np.average(frame.y == frame.p, weights=frame.w))


def untidy(frame):
    """With blank labels, decisions and groups, so that every guard runs."""
    at = np.arange(len(frame))
    return frame.assign(
        y=frame.y.mask(at % 7 == 0), p=frame.p.mask(at % 50 == 1), g=frame.g.mask(frame.unit < 3)
    )


def figures(report):
    return [
        x for one in report.metrics if one.status == "ready" for x in (one.value, *one.ci, one.p_value or 1)
    ] + [end for one in report.metrics for doubt in one.doubts for end in doubt.span or ()]


@pytest.mark.parametrize("control", [None, "c"])
def test_the_scale_of_the_weights_and_a_round_trip_change_nothing(control):
    frame, design = untidy(rows(shared=True)), SURVEY | {"control": control}
    expected = figures(audit(frame, **design))
    for scale in (1000, 1e-7):
        stored = Counts.from_arrow(counted(frame.assign(w=frame.w * scale), **design).to_arrow())
        assert figures(measure(stored, Measurement(resamples=200))) == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"control": "c"}, {"regression": True}])
def test_copies_of_a_row_add_no_evidence(options):
    people = rows(units=20).assign(unit=lambda frame: np.arange(len(frame)))
    once, copied = audit(people, **options), audit(pd.concat([people] * 50), unit="unit", **options)
    for one, other in zip(once.metrics, copied.metrics, strict=True):
        if one.status == "ready":
            assert other.value == pytest.approx(one.value)
            assert 0.8 < width(other) / width(one) < 1.25, one.metric
            assert other.p_value == pytest.approx(one.p_value, abs=0.25), one.metric


def test_no_interval_is_narrower_than_by_rows():
    # Each unit holds one of everything, so its rates never stray.
    cells = pd.MultiIndex.from_product([range(40), ["a", "b"], [0, 1], [0, 1]], names=["unit", "g", "y", "p"])
    frame = cells.to_frame(index=False).assign(s=lambda frame: 0.3 + 0.4 * frame.p)
    plain, by_unit = audit(frame), audit(frame, unit="unit")
    assert by_unit.groups[0].cells["selection_rate_se"] == plain.groups[0].cells["selection_rate_se"]
    for one, other in zip(plain.metrics, by_unit.metrics, strict=True):
        assert one.status != "ready" or width(other) >= width(one) * 0.99, one.metric


def test_a_gap_is_surer_if_units_move_both_groups_alike_than_if_they_part_them():
    frame = rows(shared=True)
    parted = frame.assign(p=frame.p.where(frame.g == "a", 1 - frame.p))
    arms = [(one := result(audit(own, unit="unit"))).ci[1] - one.value for own in (frame, parted)]
    assert arms[1] > 1.5 * arms[0]


def test_a_group_in_which_nothing_happened_is_worth_only_its_units():
    frame = rows().assign(p=lambda frame: frame.p * (frame.g == "a"))
    high = audit(frame, unit="unit").groups[1].cells["selection_rate_ci"][1]
    assert high > stats.binomtest(0, 40).proportion_ci().high


def test_the_least_size_counts_units_but_in_a_survey_rows():
    frame = rows(units=40)
    report = audit(frame, unit="unit")
    assert (result(report).reason, "units of 'unit'" in result(report).explanation) == (
        "too_few_groups",
        True,
    )
    assert "'a' (20)" in next(one.message for one in report.warnings if one.code == "small_groups")
    assert result(audit(frame, **SURVEY)).status == "ready"


def test_labels_of_few_units_are_few_labels():
    frame = rows().assign(y=lambda frame: frame.y.where(frame.unit < 30))
    by_rows, by_units = (
        result(audit(frame, unit=unit), "accuracy_parity_difference") for unit in ("none", "unit")
    )
    assert "few_labels" in {doubt.code for doubt in by_units.doubts} - {
        doubt.code for doubt in by_rows.doubts
    }


def test_the_subgroup_search_finds_an_effect_but_not_a_few_peoples_luck():
    def least_p(frame, unit):
        return min(row["p_value"] for row in audit(frame, sensitive=("g", "h"), unit=unit).sections[0].rows)

    frame = rows(units=200)
    copied = pd.concat([frame] * 10)
    assert least_p(copied, "none") < 0.05 < least_p(copied, "unit")
    assert least_p(frame.assign(p=frame.p * ((frame.g == "a") | (frame.h == 0))), "unit") < 0.01


def test_the_bound_on_students_t_is_close_and_never_under():
    freedom = np.array([1, 2, 4, 9, 30, 1000])
    for z in (1.0, 1.96, 3.0):
        ratio = student(z, freedom) / stats.t.isf(stats.norm.sf(z), freedom)
        assert (ratio > 1 - 1e-9).all()
        assert (ratio[3:] < 1.01).all()


@pytest.mark.slow
def test_intervals_hold_where_those_by_rows_do_not():
    right, _ = simulate(SAMPLES["80 people × 25, total"], 20)
    assert right.pop(("by rows", PARITY)) < 0.6
    assert np.mean(list(right.values())) > 0.94


@pytest.mark.slow
def test_a_rare_outcome_in_a_few_large_units_raises_no_more_false_alarms():
    quiet, _ = simulate(SAMPLES["100 people, skewed, rare, strong"], 150, seed=1, only={("test", PARITY)})
    assert quiet["test", PARITY] >= 0.95
