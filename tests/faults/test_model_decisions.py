"""A model is judged at the decision that will really be made."""

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

from tests.faults.model_audits import PARITY, applicants, auditor, gap_of, opened

NEARLY_ALL = applicants(lead=0.6, base=2.4)
NEW = applicants(40_000, lead=0.6, base=2.4, seed=1)
AT_HALF = 0.21
"""The model ranks by score + other / 2, so the groups are 0.6 / 1.118 deviations apart: 2Φ(0.268) - 1."""
MITIGATIONS = {
    "tuned": {"pipeline": [{"transformer": "TunedReweighting"}]},
    "thresholds": {"training": {"method": "thresholds"}},
    "reductions": {"training": {"method": "reductions"}},
}


@pytest.fixture
def audit(cli, tmp_path, monkeypatch):
    return auditor(cli, tmp_path, monkeypatch)


@pytest.mark.parametrize("base", [2.4, -2.4])
def test_selecting_nearly_everybody_or_nobody_hides_no_gap(audit, base):
    done = audit(applicants(lead=0.6, base=base))
    assert done.gap < 0.05
    assert (done.code, done.reason) == (5, "lopsided_decisions")
    assert "training.select_rate" in done.message


def test_such_a_model_passes_if_it_is_fair_at_half_too_or_if_that_is_the_real_decision(audit):
    assert audit(applicants(base=2.4)).code == 0
    assert audit(NEARLY_ALL, training={"cutoff": 0.5}).code == 0


@pytest.mark.parametrize("estimator", ["logistic_regression", "sklearn.svm.LinearSVC", "gradient_boosting"])
def test_select_rate_is_the_decision_of_the_gate_the_saved_model_and_verify(audit, cli, tmp_path, estimator):
    done = audit(
        NEARLY_ALL, "--output-dir", tmp_path / "out", training={"select_rate": 0.5, "estimator": estimator}
    )
    assert (done.code, done.gap) == (1, pytest.approx(AT_HALF, abs=0.08))
    assert opened(tmp_path / "out" / "model.skops").predict(NEW).mean() == pytest.approx(0.5, abs=0.03)
    assert cli("verify", tmp_path / "out", "--data", tmp_path / "rows.csv").code == 0


def test_a_select_rate_that_ties_put_out_of_reach_is_no_pass(audit):
    rows = applicants(4000)
    done = audit(rows.assign(score=rows.score > 1.7), features=["score"], training={"select_rate": 0.5})
    assert (done.code, done.reason) == (5, "lopsided_decisions")
    assert "not 50.0%" in done.message


def test_a_cutoff_cuts_the_probability(audit, tmp_path):
    done = audit(NEARLY_ALL, "--output-dir", tmp_path / "out", training={"cutoff": 0.92})
    assert (done.code, done.gap) == (1, pytest.approx(AT_HALF, abs=0.06))
    model = opened(tmp_path / "out" / "model.skops")
    assert (model.predict(NEW) == (model.predict_proba(NEW)[:, 1] >= 0.92)).all()
    assert audit(NEARLY_ALL, training={"cutoff": 0.9, "estimator": "sklearn.svm.LinearSVC"}).code == 2


@pytest.mark.parametrize("decision", [{"select_rate": 0.5}, {"cutoff": 0.92}], ids=str)
@pytest.mark.parametrize("name", MITIGATIONS)
def test_a_mitigation_closes_the_gap_at_the_real_decision(audit, tmp_path, name, decision):
    keys = MITIGATIONS[name]
    keys = {**keys, "training": keys.get("training", {}) | decision}
    done = audit(NEARLY_ALL[:6000], "--output-dir", tmp_path / "out", **keys)
    assert done.values["baseline", PARITY] > 0.15
    selected = opened(tmp_path / "out" / "model.skops").predict(NEW)
    assert gap_of(selected, NEW) < 0.06
    # At a cut-off, the share selected may move; but a model cut at 0.5 would select 98%.
    low, high = (0.47, 0.53) if "select_rate" in decision else (0.1, 0.6)
    assert low < selected.mean() < high


@pytest.mark.parametrize("name", MITIGATIONS)
def test_a_harm_is_audited_and_mitigated_as_its_opposite_is(audit, cli, tmp_path, name):
    rows = applicants(4000, lead=0.6)
    keys = {**MITIGATIONS[name], "fairness_metric": "demographic_parity_ratio", "validation_threshold": 0.8}
    keys["training"] = keys.get("training", {}) | {"select_rate": 0.3}
    good = audit(rows, "--train-size", 0.5, "--output-dir", tmp_path / "good", **keys)
    harm = audit(
        rows.assign(y=1 - rows.y),
        "--train-size",
        0.5,
        "--output-dir",
        tmp_path / "harm",
        lower_is_better=True,
        **keys,
    )
    for model in ("baseline", "mitigated"):
        key = model, "demographic_parity_ratio"
        assert harm.values[key] == pytest.approx(good.values[key], abs=0.15)
    assert harm.values["baseline", "demographic_parity_ratio"] < 0.65
    spared = 1 - opened(tmp_path / "harm" / "model.skops").predict(NEW)
    rates = NEW.assign(spared=spared).groupby("race").spared.mean()
    assert (spared.mean(), rates.min() / rates.max() > 0.8) == (pytest.approx(0.3, abs=0.03), True)
    assert cli("verify", tmp_path / "harm", "--data", tmp_path / "rows.csv").code == 0


def test_a_target_named_like_a_harm_gets_a_question(audit):
    rows = applicants(600).rename(columns={"y": "denied"})
    assert "maybe_a_harm" in audit(rows, training={"target_column": "denied"}).warnings


def test_the_report_draws_the_gap_against_the_cutoff(audit, tmp_path):
    done = audit(NEARLY_ALL, "--output-dir", tmp_path / "out")
    (section,) = (one for one in done.report["sections"] if one["key"] == "cutoffs")
    at = {round(row["selected"], 2): row for row in section["rows"]}
    assert at[0.5]["gap"] == pytest.approx(AT_HALF, abs=0.05)
    assert at[0.5]["cutoff"] == pytest.approx(1 / (1 + np.exp(-2.4)), abs=0.02)
    assert [row["gap"] for row in section["rows"] if row["in_use"]] == [done.gap]
    assert (tmp_path / "out" / "report.html").read_text().count('class="interval joined"') == len(at) - 1


def test_an_existing_model_is_held_to_the_real_decision_too(audit, tmp_path):
    model = LogisticRegression().fit(NEW[["score", "other"]], NEW.y)
    skops.io.dump(model, saved := tmp_path / "m.skops")
    done = audit(NEARLY_ALL, predictions={"model": str(saved)})
    assert (done.code, done.reason) == (5, "lopsided_decisions")
    assert audit(NEARLY_ALL, predictions={"model": str(saved), "cutoff": 0.5}).code == 0
    chance = model.predict_proba(NEARLY_ALL[["score", "other"]])[:, 1]
    done = audit(NEARLY_ALL, "--model", saved, training={"select_rate": 0.5})
    assert (done.code, done.gap) == (1, pytest.approx(gap_of(chance > np.median(chance), NEARLY_ALL)))


@pytest.mark.parametrize("key", ["training", "predictions"])
@pytest.mark.parametrize("decision", [{"select_rate": 0.5}, {"cutoff": 0.92}])
def test_a_model_given_on_the_command_line_decides_as_the_config_says(audit, tmp_path, key, decision):
    features, rows = ["score", "other"], NEW[:5000]
    model = LogisticRegression().fit(NEARLY_ALL[features], NEARLY_ALL["y"])
    skops.io.dump(model, tmp_path / "m.skops")
    scores = model.predict_proba(rows[features])[:, 1]
    done = audit(rows, "--model", tmp_path / "m.skops", **{key: decision})
    expected = gap_of(scores >= decision.get("cutoff", np.median(scores)), rows)
    assert (done.code, done.gap) == (1, pytest.approx(expected, abs=0.001))


def test_encoding_holds_for_a_trained_and_for_a_saved_model(audit, tmp_path):
    rows = NEARLY_ALL[:2000].replace({"race": {"White": "Север", "Black": "Юг"}})
    rows.to_csv(table := tmp_path / "koi8.csv", index=False, encoding="koi8-r")
    for options in (("--output-dir", tmp_path / "out"), ("--model", tmp_path / "out" / "model.skops")):
        assert "Север" in str(audit(table, "--encoding", "koi8-r", *options).report)
