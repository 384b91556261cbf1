import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest, norm

from benchmarks.drift import ALPHA, GAP, MOVING, RATIO, STILL, report_of, simulate, simulate_people
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.policy import Policy, Rule
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.monitoring.drift import drift_notice, drift_section, movements
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.report.model import EVERY_MODEL, Report
from fairpipe.fairness.stats.changes import Leads, Reported, gap_change
from fairpipe.fixtures.recorded import recorded_config_path
from fairpipe.llm_evals import load_llm_eval_config, run_llm_eval
from tests import serverless
from tests.flows.support import PREDICTIONS, write_audit


def of(*selected, n=1000, **options):
    return report_of(selected, [n] * len(selected), **options)


def plain(value, arm=0.02, level=0.95, **fields):
    """A report of some future kind, with a value and an interval alone."""
    fields = {"metric": "score", "neutral": 0.0, "value": value, "ci": (value - arm, value + arm), **fields}
    return Report(metrics=(MetricResult(**fields),), provenance={"ci_level": level})


def stored(report):
    return Report.model_validate_json(report.to_json())


@pytest.mark.parametrize("level", [0.8, 0.95, 0.999])
def test_a_change_has_the_textbook_interval_whatever_the_reports_level(level):
    (found,) = movements(stored(of(3000, 4000, n=10_000, level=level)), of(3000, 5000, n=10_000))
    arm = norm.isf(0.005) * np.sqrt((0.21 + 0.24 + 0.21 + 0.25) / 10_000)
    assert (found.before, found.after, found.change) == pytest.approx((0.1, 0.2, 0.1))
    assert found.ci == pytest.approx((0.1 - arm, 0.1 + arm), abs=3e-4)
    assert (found.moved, found.note) == (True, "That is worse.")


@pytest.mark.parametrize(("hits", "n"), [(0, 30), (1, 30), (30, 30), (400, 1000), (1, 1)])
def test_a_rates_bounds_are_clopper_and_pearsons(hits, n):
    test = binomtest(hits, n)
    reported = Reported(*np.array([hits / n, *test.proportion_ci(0.9, "wilsoncc")]), 0.9)
    assert reported.rate_bounds(norm.isf(0.0005)) == pytest.approx(test.proportion_ci(0.999, "exact"))


@pytest.mark.parametrize("after", [[0, 0, 0, 0], [9, 0, 0, 0], [0, 1, 2, 3]], ids=str)
def test_the_interval_holds_the_true_change(after):
    rng = np.random.default_rng(0)
    z, held = norm.isf(0.05 / 12), 0
    for _ in range(1000):
        drawn = (rng.normal([means]) for means in ([0] * 4, after))
        low, high = gap_change(*(Leads.differences(x, x - z, x + z) for x in drawn))
        held += low <= max(after) <= high
    assert held >= binom.ppf(0.001, 1000, 0.95)


@pytest.mark.parametrize("metric", [GAP, RATIO])
@pytest.mark.parametrize("design", ["2 × 500, gap 0.2", "6 from 3696 to 30, no gap", "12 × 50, no gap"])
@pytest.mark.slow
def test_false_alarms_are_within_the_level(design, metric):
    sizes, rates = STILL[design]
    assert simulate(sizes, rates, rates, 100, metric) * 100 <= binom.isf(0.01, 100, ALPHA)


@pytest.mark.parametrize("design", MOVING)
def test_a_real_change_is_seen(design):
    assert simulate(*MOVING[design], 25) >= 0.6


def test_a_gap_that_swaps_sides_has_moved():
    (found,) = movements(of(500, 300), of(300, 500))
    assert (found.before, found.after, found.change) == pytest.approx((0.2, 0.2, -0.4))
    assert found.moved
    assert found.ci[1] < 0
    assert "swapped sides: in selection_rate, 'A' against 'B' was 0.5000 against 0.3000" in found.note


def test_neither_a_common_shift_nor_a_middle_group_moves_the_gap():
    assert not movements(of(300, 500), of(500, 700))[0].moved
    assert not movements(of(100, 400, 900), of(100, 600, 900))[0].moved


def test_a_falling_ratio_is_worse():
    (found,) = movements(of(400, 500, metrics=[RATIO]), of(200, 500, metrics=[RATIO]))
    assert (found.before, found.after, found.note) == (
        pytest.approx(0.8),
        pytest.approx(0.4),
        "That is worse.",
    )
    assert found.ci[0] < -0.4 < found.ci[1] < 0


def test_a_new_group_is_left_out_and_named():
    (found,) = movements(of(300, 400), of(300, 400, 900))
    assert (found.after, found.moved) == (pytest.approx(0.1), False)
    assert "without 'C'" in found.note
    (found,) = movements(of(300, 400).model_copy(update={"groups": ()}), of(300, 400, 900))
    assert (found.ci, found.note) == (None, "Not compared: only one report compares 'C'.")


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"ci": None}, "has no interval"),
        ({"caveat": "Made up."}, "Made up."),
        ({"degenerate": "Saturated."}, "Saturated."),
        ({"details": {"scorer": "other"}}, "the scorer was"),
        ({"status": "undefined", "reason": "few", "explanation": "Too few.", "ci": None}, "Too few."),
    ],
    ids=["no interval", "caveat", "degenerate", "scorer", "undefined"],
)
def test_what_cannot_be_compared_says_why(fields, why):
    odd = plain(np.nan if "status" in fields else 0.9, **fields)
    for reports in ((odd, plain(0.1)), (plain(0.1), odd)):
        (found,) = movements(*reports)
        assert (found.moved, found.ci) == (False, None)
        assert why in found.note
        section = drift_section([found], "drift", "the last run")
        assert "says nothing about drift" in section.note
        assert section.rows[0]["moved"] is None
    assert "no such result" in movements(Report(), plain(0.1))[0].note


def test_bare_intervals_are_rescaled_and_share_alpha():
    before, after = plain(0.1, arm=0.01 * norm.isf(0.05), level=0.9), plain(0.2, arm=0.01 * norm.isf(0.025))
    assert movements(before, after)[0].ci[1] == pytest.approx(0.1 + norm.isf(0.005) * 0.01 * 2**0.5)
    other = plain(0.5, metric="other")
    found = movements(other.merged(before), other.merged(after))
    assert found[1].ci[1] == pytest.approx(0.1 + norm.isf(0.0025) * 0.01 * 2**0.5)
    assert "swapped sides" in movements(plain(0.2), plain(-0.2))[0].note
    with pytest.raises(ConfigError, match="alpha"):
        movements(before, after, 5)


def test_only_what_the_gate_judged_is_compared():
    def report(baseline, mitigated):
        models = [plain(baseline, model="baseline"), plain(mitigated, model="mitigated", neutral=None)]
        both = models[0].merged(models[1]).merged(plain(baseline, model="mitigated", metric="other"))
        return both.gated(Policy(rules=[Rule(metric="score", min=0.5)]), "mitigated")

    found = movements(report(0.1, 0.9), report(0.4, 0.7))
    assert drift_notice(found, "the reference").model_dump() == {
        "code": "drift",
        "message": "Since the reference, score has moved from 0.9000 to 0.7000. That is worse.",
    }
    assert drift_notice(movements(report(0.1, 0.9), report(0.4, 0.9)), "the reference") is None


@pytest.mark.parametrize("kind", ["scores", "classes", "control"])
def test_every_tabular_gap_is_rebuilt_from_its_rows(kind, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    y, p, group, stratum = rng.integers(3 if kind == "classes" else 2, size=(4, 900))
    frame = pd.DataFrame({"y": y, "p": p, "group": group, "stratum": stratum, "s": rng.random(900)})
    config = {
        "scores": {"predictions": {"y_true": "y", "y_pred": "p", "score": "s"}},
        "control": {"control": "stratum"},
    }.get(kind, {})
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **options: None)
    report = serverless.prediction_audit(write_audit(tmp_path, PREDICTIONS | config, frame))
    assert_still(report.model_copy(update={"gate": None}), at_least=7)


@pytest.mark.parametrize("name", ["decision", "refusal", "bbq"])
def test_an_llm_audit_is_compared(name):
    assert_still(run_llm_eval(load_llm_eval_config(recorded_config_path(name))).report, at_least=1)


def assert_still(report, at_least):
    found = movements(stored(report), report)
    compared = [one for one in found if one.ci]
    values = {(r.metric, r.attribute): r.value for r in report.metrics}
    assert len(compared) >= at_least
    for one in compared:
        assert one.before == one.after == pytest.approx(values[one.metric, one.attribute])
        assert one.ci[0] < 0 < one.ci[1]
        assert not one.moved
    section = drift_section(found, "drift", "the last run")
    assert "## Drift since the last run" in stored(report.extended(sections=[section])).to_markdown()


def of_models(**values):
    """A benchmark's report, which gates every model."""
    results = [plain(value, model=model).metrics[0] for model, value in values.items()]
    return Report(metrics=results).gated(Policy(rules=[Rule(metric="score", max=1)]), EVERY_MODEL)


@pytest.mark.parametrize("first", ["small", "baseline"])
def test_each_model_is_compared_with_itself(first):
    before = of_models(**{first: 0.1, "large": 0.5})
    found = movements(before, of_models(**{first: 0.1, "large": 0.8, "new": 0.3}))
    assert [(one.model, one.before, one.moved) for one in found] == [
        (first, 0.1, False),
        ("large", 0.5, True),
        ("new", None, False),
    ]
    assert "score of large has moved from 0.5000 to 0.8000" in drift_notice(found, "then").message


def test_an_audits_only_model_is_compared_with_the_one_it_replaced():
    (found,) = movements(of_models(old=0.1), of_models(new=0.5))
    assert (found.before, found.moved, "model" in found.model_dump()) == (0.1, True, False)


@pytest.mark.parametrize(
    "flaw",
    [
        {"caveat": "Made up."},
        {"degenerate": "Nobody is selected."},
        {"status": "undefined", "reason": "few", "explanation": "Few.", "value": float("nan"), "ci": None},
    ],
    ids=["illustrative", "degenerate", "undefined"],
)
def test_a_run_that_is_no_evidence_for_one_model_does_not_become_the_last_run(flaw):
    History("watched").remember(good := of_models(small=0.1, large=0.5))
    flawed = Report(metrics=(good.metrics[0].model_copy(update=flaw), good.metrics[1]))
    History("watched").remember(flawed.gated(Policy(rules=[Rule(metric="score", max=1)]), EVERY_MODEL))
    assert History("watched").last_run() == good


@pytest.mark.slow
def test_new_people_with_many_rows_each_are_no_drift():
    assert simulate_people(40, 25) <= 0.12
    assert simulate_people(40, 25, "none") > 0.3
