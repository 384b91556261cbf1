"""Repeated people and survey weights, from the split to the report."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from fairpipe import ConfigError, DataError, execute_workflow, load_config
from fairpipe.fairness.core.config import Design, Grouping
from fairpipe.fairness.training.cutoffs import Examples
from fairpipe.fairness.training.features import prepare, with_validation
from fairpipe.fairness.training.sampling import Sampling
from fairpipe.pipeline import apply_pipeline, build_pipeline, run_detectors

PARITY = "demographic_parity_difference"
FOREST = {"target_column": "y", "estimator": "random_forest", "params": {"n_estimators": 20}}


def visits(people=300, each=8, seed=0):
    """Each person's outcome is a coin's, and their two traits say only who they are."""
    rng = np.random.default_rng(seed)
    own = {"sex": rng.choice(["f", "m"], people), "y": rng.integers(0, 2, people)}
    own |= {"patient": rng.permutation(10**6)[:people], "a": rng.random(people), "b": rng.random(people)}
    rows = pd.DataFrame(own).loc[rng.permutation(np.repeat(np.arange(people), each))].reset_index(drop=True)
    return rows.assign(a=rows.a + rng.normal(0, 1e-5, len(rows)))


def survey(rows=3000, seed=0):
    """Those with the outcome were sampled four times as often, and women twice as often."""
    rng = np.random.default_rng(seed)
    x, sex = rng.normal(size=rows), rng.choice(["f", "m"], rows, p=[2 / 3, 1 / 3])
    y = (rng.random(rows) < 1 / (1 + np.exp(-2 * x - (sex == "m")))).astype(int)
    weight = 1000.5 * np.where(y, 1, 4) * np.where(sex == "f", 1, 2)
    design = {"w": weight, "stratum": rng.integers(0, 30, rows), "psu": rng.integers(1, 3, rows)}
    return pd.DataFrame({"sex": sex, "x": x, "z": rng.normal(sex == "m", 1), "y": y, **design})


def split(frame, seed=1, features=None, **design):
    return prepare(frame, Grouping(sensitive=["sex"], **design), "y", None, features, 0.8, seed)


def codes(report):
    return {warning.code for warning in report.warnings}


def test_a_unit_stays_on_one_side_of_every_split():
    frame = visits()
    outer = split(frame, unit="patient")
    inner = with_validation(outer, 0.25, 1)
    parts = [set(frame.patient[part["__fairpipe_row__"]]) for part in (outer.test, inner.test, inner.train)]
    assert list(map(len, parts)) == [60, 60, 180]
    assert len(set.union(*parts)) == 300
    examples = Examples(None, outer.train.y.to_numpy(), sampling=Sampling.carried(outer.train))
    patients = frame.patient[outer.train["__fairpipe_row__"]].to_numpy()
    for fit, decide in examples.folds(examples.y, 0):
        assert len(set(patients[decide])) == 80
        assert not set(patients[fit]) & set(patients[decide])


def test_the_split_is_seeded_and_balanced_over_groups_and_outcome():
    frame = visits()
    first, again, other = (split(frame, seed, unit="patient").test for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    held, everybody = (rows.groupby(["sex", "y"]).size() / 8 for rows in (first, frame))
    assert (abs(held - everybody / 5) < 1).all()


def test_a_unit_is_nested_in_its_stratum_and_a_blank_is_nobody_else():
    frame = pd.DataFrame({"id": ["7", "7.0", "7", None, None], "s": [1, 1, 2, 2, 2]})
    assert Sampling.read(frame, Design(unit="id", survey_strata="s")).units.tolist() == [0, 0, 1, 2, 3]


def test_a_booster_stops_early_on_people_that_it_does_not_learn():
    frame = visits()
    sampling = Sampling.read(frame, Design(unit="patient"))
    examples = Examples(frame[["a", "b"]].to_numpy(), frame.y.to_numpy(), sampling=sampling)
    assert examples.fit(HistGradientBoostingClassifier(early_stopping=True, random_state=0)).n_iter_ < 30


def test_too_few_units_are_named_as_the_cause():
    with pytest.raises(DataError, match=r"the rarer outcome has \d units"):
        split(visits(4, 50, seed=3), unit="patient", features=["a"])


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_weight_that_is_none_is_refused(weight):
    frame = survey(200)
    frame.loc[3, "w"] = weight
    with pytest.raises(DataError, match="`survey_weight` names 'w'"):
        split(frame, survey_weight="w")


@pytest.mark.slow
def test_a_model_that_learns_people_by_heart_no_longer_looks_accurate():
    frame, config = visits(), {"sensitive": "sex", "training": FOREST}
    by_row = execute_workflow(config | {"unit": "none", "features": ["a", "b"]}, frame, min_group_size=10)
    found = execute_workflow(config, frame, min_group_size=10)
    assert by_row.final_metrics["accuracy"].value > 0.95
    low, high = found.final_metrics["accuracy"].ci
    # A coin, measured on 60 people and not on their 480 rows.
    assert low < 0.5 < high
    assert high - low > 0.2
    assert "repeated_units" in codes(found.report)
    assert found.report.provenance["features"] == ["a", "b"]


def test_a_design_column_is_refused_as_a_feature():
    config = {"sensitive": "sex", "unit": "patient", "features": ["a", "Patient"], "training": FOREST}
    with pytest.raises(ConfigError, match=r"'patient' is the `unit`.*Take it out of 'features'"):
        execute_workflow(config, visits(50))


def test_a_persons_own_values_are_no_leak_no_proxy_and_do_not_give_their_group_away():
    frame = visits(80, 40).assign(a=lambda rows: rows.b.rank(method="dense") ** 2, b=lambda rows: rows.b * 7)
    frame["mail"] = "p" + frame.patient.astype(str)
    assert "stand_ins_left_out" in {n.code for n in split(frame.assign(c=frame.index % 7)).plan.notices}
    assert split(frame, unit="patient").plan.features == ["a", "b"]
    assert split(frame, features=["mail"], unit="patient").plan.notices == ()
    flagged = {}
    for unit in ("none", "patient"):
        report = run_detectors(frame, load_config(obj={"sensitive": "sex", "features": ["b"], "unit": unit}))
        flagged[unit] = report.proxies[0]["flagged"]
    assert flagged == {"none": True, "patient": False}


def test_a_real_leak_and_a_real_stand_in_are_still_found_among_few_sampling_units():
    frame = survey().assign(paid=lambda rows: rows.y, male=lambda rows: rows.sex == "m")
    plan = split(frame, unit="psu", survey_strata="stratum", survey_weight="w").plan
    assert plan.features == ["x", "z"]


def test_a_share_is_tested_on_people_and_not_on_their_rows():
    frame = pd.DataFrame({"sex": [*"f" * 7, *"m" * 13] * 100, "person": [*range(20)] * 100})
    config = {"sensitive": "sex", "benchmarks": {"sex": {"f": 0.5, "m": 0.5}}}
    by_row, by_person = (
        run_detectors(frame, load_config(obj=config | {"unit": unit})).representation[1]
        for unit in ("none", "person")
    )
    assert (by_row["flagged"], by_person["flagged"], by_person["share"]) == (True, False, 0.35)
    assert by_person["share_ci"] == pytest.approx((0.181, 0.567), abs=0.03)  # Wilson's, for 7 of 20


def test_reweighing_makes_group_and_label_independent_in_the_population():
    frame = survey()
    config = {"sensitive": "sex", "survey_weight": "w", "training": {"target_column": "y"}}
    config["pipeline"] = [{"transformer": "KamiranCaldersReweighing"}]
    result = apply_pipeline(build_pipeline(load_config(obj=config)), frame)
    pd.testing.assert_frame_equal(result.data, frame)
    for _, rows in frame.assign(final=result.sample_weight).groupby("sex"):
        assert np.average(rows.y, weights=rows.final) == pytest.approx(np.average(frame.y, weights=frame.w))
        assert rows.final.sum() / len(frame) == pytest.approx(rows.w.sum() / frame.w.sum())


@pytest.mark.slow
def test_survey_weights_reach_the_fit_and_the_measurement():
    frame = survey()
    design = {"unit": "psu", "survey_strata": "stratum", "survey_weight": "w"}
    result = execute_workflow({"sensitive": "sex", "training": {"target_column": "y"}, **design}, frame)
    train, test = frame.drop(result.test_rows), frame.loc[result.test_rows]
    assert len(test.groupby(["stratum", "psu"])) == 12
    assert len(train.groupby(["stratum", "psu"])) == 48
    own = LogisticRegression().fit(train[["x", "z"]], train.y, sample_weight=train.w / train.w.mean())
    chances = result.model.predict_proba(test)
    assert chances == pytest.approx(own.predict_proba(test[["x", "z"]]), abs=0.005)
    rates = [np.average(result.predictions[test.sex == sex], weights=test.w[test.sex == sex]) for sex in "fm"]
    assert result.final_metrics[PARITY].value == pytest.approx(abs(rates[0] - rates[1]))
    assert "strata_pooled" in codes(result.report)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["weighted", "thresholds", "reductions"])
def test_a_mitigation_meets_the_rate_and_the_policy_in_the_population(method):
    frame = survey(2500)
    config = {"sensitive": "sex", "survey_weight": "w", "features": ["x", "z"], "validation_threshold": 0.03}
    config["training"] = {"target_column": "y", "select_rate": 0.3, "method": method}
    config["pipeline"] = [{"transformer": "TunedReweighting"}] * (method == "weighted")
    new = survey(30_000, seed=1)
    decided = execute_workflow(config, frame).model.predict(new)
    rates = [np.average(decided[new.sex == sex], weights=new.w[new.sex == sex]) for sex in "fm"]
    assert np.average(decided, weights=new.w) == pytest.approx(0.3, abs=0.04)
    assert abs(rates[0] - rates[1]) < 0.06
