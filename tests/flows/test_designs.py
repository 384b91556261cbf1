"""A sampling design through each way in: the analyzer, an existing model, `init`, and a folder's check."""

import json

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

from fairpipe import FairnessAnalyzer, load_config
from fairpipe.fairness.checks.verify import verify
from fairpipe.fairness.monitoring.drift import movements
from fairpipe.flows.audits import recompute_of
from tests import serverless
from tests.fairness.training.test_sampling import PARITY, codes, survey, visits

SURVEY = {"unit": "psu", "survey_strata": "stratum", "survey_weight": "w"}


@pytest.fixture(autouse=True)
def no_mlflow(monkeypatch):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *_, **__: None)


@pytest.fixture
def audit(tmp_path):
    def run(flow, rows, **keys):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        (tmp_path / "audit.yml").write_text(json.dumps({"data": "rows.csv", "sensitive": "sex", **keys}))
        return flow(tmp_path / "audit.yml", output_dir=tmp_path / "out")

    return run


def errors(report):
    return [row.cells["selection_rate_se"] for row in report.groups]


def errors_by_person(rows, decision):
    """Everybody has as many rows, so a rate is the mean of the people's own."""
    people = rows.groupby(["sex", "patient"])[decision].mean().groupby("sex")
    return pytest.approx((people.std() / np.sqrt(people.size())).tolist(), rel=0.01)


def test_the_analyzer_takes_a_unit_as_an_array_or_a_name_or_finds_it():
    rows = visits()
    given = FairnessAnalyzer().report(y_pred=rows.y, sensitive=rows.sex, unit=rows.patient.tolist())
    bound = FairnessAnalyzer.from_dataframe(rows, "y", "sex")
    named, found, by_row = bound.report(unit="Patient"), bound.report(), bound.report(unit="none")
    assert errors(given) == errors(named) == errors(found) == errors_by_person(rows, "y")
    assert ["repeated_units" in codes(report) for report in (named, found, by_row)] == [False, True, False]
    assert found.provenance["unit"] == "patient"
    assert max(errors(by_row)) < min(errors(found)) / 2
    assert bound.demographic_parity_difference().ci == found.metrics[0].ci


def test_the_analyzer_weighs_a_survey_and_drift_does_not_compare_it_with_plain_rows():
    rows = survey()
    analyzer = FairnessAnalyzer.from_dataframe(rows, "y", "sex")
    weighted = analyzer.report(**SURVEY)
    rates = [np.average(own.y, weights=own.w) for _, own in rows.groupby("sex")]
    assert weighted.metrics[0].value == pytest.approx(np.ptp(rates))
    found = next(one for one in movements(analyzer.report(), weighted) if one.metric == PARITY)
    assert (found.ci, found.note) == (None, "Not compared: the survey weight was none and is now w.")


def test_an_existing_model_is_measured_on_people(audit, tmp_path):
    rows = visits()
    model = LogisticRegression().fit(rows[["b"]], rows.b > 0.5)
    skops.io.dump(model, tmp_path / "m.skops")
    report = audit(serverless.prediction_audit, rows, predictions={"model": "m.skops", "y_true": "y"})
    assert errors(report) == errors_by_person(rows.assign(p=model.predict(rows[["b"]])), "p")
    assert "repeated_units" in codes(report)
    assert verify(tmp_path / "out", recompute_of).status == "verified"


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "design"), [(visits, {}), (survey, SURVEY)], ids=["found", "survey"])
@pytest.mark.parametrize("trained", [False, True], ids=["predictions", "model"])
def test_a_folder_is_verified_under_its_design(audit, tmp_path, rows, design, trained):
    rows = rows()
    if trained:
        keys = {"training": {"target_column": "y"}, "pipeline": [{"transformer": "KamiranCaldersReweighing"}]}
        report = audit(serverless.model_audit, rows, **keys, **design)
    else:
        rows["score"] = np.random.default_rng(0).random(len(rows)) / 2 + rows.y / 4
        keys = {"predictions": {"y_true": "y", "score": "score", "cutoff": 0.4}}
        report = audit(serverless.prediction_audit, rows, **keys, **design)
    assert report.provenance["unit"] == design.get("unit", "patient")
    assert "__fairpipe" not in report.to_json()
    for data in (None, tmp_path / "rows.csv"):
        found = verify(tmp_path / "out", recompute_of, data)
        assert found.status == "verified", found.checks
    # The same rows, held by other units.
    unit = report.provenance["unit"]
    rows.assign(**{unit: np.roll(rows[unit], 1)}).to_csv(tmp_path / "other.csv", index=False)
    checks = verify(tmp_path / "out", recompute_of, tmp_path / "other.csv").checks
    assert {check.name: check.outcome for check in checks}["recount"] == "differs"


def test_init_writes_the_unit_and_does_not_learn_from_it(cli, tmp_path):
    visits().rename(columns={"y": "approved"}).to_csv(tmp_path / "rows.csv", index=False)
    config = load_config(text=cli("init", tmp_path / "rows.csv").out)
    assert (config.unit, config.features) == ("patient", ["a", "b"])
