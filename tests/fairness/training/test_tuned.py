"""The tuner and the other methods, judged by fairlearn's metrics on rows that they never saw."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as oracle
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from fairpipe import execute_workflow
from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.models.model_files import load_model
from fairpipe.fairness.report.model import GroupRow, Report
from fairpipe.fairness.training.mitigation.candidates import choose
from fairpipe.pipeline import TunedReweighting, apply_pipeline, build_pipeline, load_config

TUNED = [{"transformer": "TunedReweighting"}]
FEATURES = ["skill", "district", "noise"]


def people(rows=12_000, groups=2, seed=0):
    """Outcomes follow skill and the group, and `district` gives the group away."""
    rng = np.random.default_rng(seed)
    group = rng.integers(groups, size=rows)
    skill = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "g": np.array(list("abcdef"))[group],
            "age": rng.integers(18, 70, rows),
            "skill": skill,
            "district": np.array(list("uvwxyz"))[
                np.where(rng.random(rows) < 0.7, group, rng.integers(groups, size=rows))
            ],
            "noise": rng.normal(size=rows),
            "y": (2 * skill + 2 * group / (groups - 1) - 1 + rng.logistic(size=rows) > 0).astype(int),
        }
    )


def audit(frame, output_dir=None, **config):
    training = {"target_column": "y", **config.pop("training", {})}
    return execute_workflow(
        {"sensitive": ["g"], "features": FEATURES, "training": training, **config}, frame, output_dir
    )


def codes(result):
    return {notice.code for notice in result.report.warnings}


def rows_of(result, key):
    return next(section.rows for section in result.report.sections if section.key == key)


@pytest.mark.parametrize(
    ("metric", "bound", "groups"),
    [
        ("demographic_parity_difference", 0.05, 2),
        ("demographic_parity_difference", 0.08, 4),
        ("demographic_parity_ratio", 0.9, 2),
        ("equal_opportunity_difference", 0.04, 2),
        ("equalized_odds_difference", 0.07, 3),
    ],
)
def test_the_policy_holds_on_new_people_with_no_group_given(metric, bound, groups):
    result = audit(people(groups=groups), pipeline=TUNED, fairness_metric=metric, validation_threshold=bound)
    new = people(60_000, groups, seed=1)
    decided = result.model.predict(new[FEATURES])
    value = getattr(oracle, metric)(new["y"], decided, sensitive_features=new["g"])
    before = result.baseline_metrics[metric].value
    within, beyond = (-value, -before) if metric.endswith("ratio") else (value, before)
    assert within <= np.copysign(bound, within) < beyond
    assert (decided == new["y"]).mean() > result.baseline_metrics["accuracy"].value - 0.03
    (chosen,) = [row for row in rows_of(result, "frontier") if row["chosen"]]
    assert chosen["meets_policy"]


@pytest.mark.parametrize("estimator", ["gradient_boosting", "random_forest"])
def test_a_model_that_can_memorise_is_judged_on_rows_it_was_not_fitted_to(estimator):
    params = {"max_iter": 15} if estimator == "gradient_boosting" else {"n_estimators": 10}
    result = audit(people(6000), pipeline=TUNED, training={"estimator": estimator, "params": params})
    new = people(40_000, seed=1)
    assert (
        oracle.demographic_parity_difference(new["y"], result.model.predict(new), sensitive_features=new["g"])
        < 0.07
    )


def test_a_fair_baseline_is_left_alone():
    frame = people().assign(g=lambda rows: np.where(rows["noise"].rank() % 2, "a", "b"))
    tuner = TunedReweighting("g", "y", features=["skill"], threshold=0.1).fit(frame)
    assert set(tuner.sample_weight_) == {1}


def test_an_impossible_policy_is_said_to_be_so_and_not_met_by_selecting_nobody():
    # The one feature is the group, blurred: any cut-off that tells the outcomes apart tells the groups apart.
    frame = people().assign(skill=lambda rows: (rows["g"] == "b") * 3 + rows["noise"])
    result = audit(frame, pipeline=TUNED, features=["skill"])
    assert "policy_not_met" in codes(result)
    assert result.report.gate.status == "fail"
    assert 0.2 < result.predictions.mean() < 0.8
    assert len(rows_of(result, "frontier")) >= 3


def test_signed_weights_reach_on_compas_what_positive_ones_cannot(compas):
    frame = pd.read_csv(compas).query("race in ['African-American', 'Caucasian']")
    X, y = (
        frame[["age", "priors_count", "juv_fel_count", "juv_misd_count", "juv_other_count"]],
        frame["two_year_recid"],
    )
    found = {}
    for signed in (True, False):
        tuner = TunedReweighting("race", features=list(X), signed=signed).fit(frame, y)
        model = LogisticRegression().fit(X, tuner.labels_, sample_weight=abs(tuner.sample_weight_))
        gap = oracle.demographic_parity_difference(y, model.predict(X), sensitive_features=frame["race"])
        found[signed] = gap, {notice.code for notice in tuner.findings().warnings}
    assert found[True][0] <= 0.05 < found[False][0]
    assert "signed_weights" in found[True][1]
    assert found[False][1] == {"policy_not_met"}


COMPARE = {
    "tuned": {"pipeline": TUNED},
    "classic": {"pipeline": [{"transformer": "InstanceReweighting"}]},
    "per group": {"method": "thresholds"},
}


@pytest.mark.parametrize("config", [{"pipeline": TUNED}, {"compare": COMPARE}], ids=["tuned", "compared"])
def test_the_test_rows_labels_change_nothing_about_the_chosen_model(config, monkeypatch):
    frame = people(4000)
    first = audit(frame, **config)
    # The split is stratified by label, so the same rows are held out by hand.
    from fairpipe.fairness.training import features

    split = features.hold_out
    held_out = np.isin(np.arange(len(frame)), first.test_rows)
    monkeypatch.setattr(
        features, "hold_out", lambda y, *others: held_out if len(y) == len(frame) else split(y, *others)
    )
    second = audit(frame.assign(y=frame["y"] ^ held_out), **config)
    assert (second.y_test == 1 - first.y_test).all()
    assert (second.model.predict_proba(frame) == first.model.predict_proba(frame)).all()
    assert (second.model.predict(frame) == first.model.predict(frame)).all()
    for key in ("frontier", *(["candidates"] if "compare" in config else [])):
        assert rows_of(second, key) == rows_of(first, key)


def test_a_comparison_chooses_the_most_accurate_that_passes():
    result = audit(people(), compare=COMPARE)
    rows = rows_of(result, "candidates")
    assert [row["model"] for row in rows] == ["unmitigated", *COMPARE]
    assert [row["verdict"] for row in rows[:1] + rows[2:3]] == ["fail", "fail"]
    best = max((row for row in rows if row["gap"] <= 0.05), key=lambda row: row["accuracy"])
    assert [row["model"] for row in rows if row["chosen"]] == [best["model"]]
    (change,) = [
        row for row in rows_of(result, "changes") if row["metric"] == "demographic_parity_difference"
    ]
    assert change["change_ci"][1] < 0


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ({"training": {"method": "reductions"}}, "randomised_decisions"),
        ({"training": {"method": "thresholds"}}, "uses_group_at_decision"),
        (
            {"training": {"method": "thresholds"}, "sensitive": ["g", "age"], "bins": {"age": [40]}},
            "uses_group_at_decision",
        ),
        ({"pipeline": [{"transformer": "DisparateImpactRemover"}, *TUNED]}, "uses_group_at_decision"),
        (
            {"pipeline": [{"transformer": "ProxyDropper"}, {"transformer": "DisparateImpactRemover"}]},
            "uses_group_at_decision",
        ),
    ],
    ids=["reductions", "thresholds", "binned", "repaired", "dropped"],
)
def test_each_method_closes_the_gap_with_the_model_that_is_saved(config, warning, tmp_path):
    frame = people()
    result = audit(frame, tmp_path, **config)
    saved = load_model(tmp_path / "model.skops")
    assert (saved.predict(frame.iloc[result.test_rows]) == result.predictions).all()
    new = people(40_000, seed=1).assign(g=lambda rows: rows["g"].str.upper())
    assert (
        oracle.demographic_parity_difference(new["y"], saved.predict(new), sensitive_features=new["g"]) < 0.06
    )
    assert warning in codes(result)


def test_a_reduction_that_selects_nearly_everybody_does_not_pass_and_is_not_chosen(tmp_path, cli):
    # Few fail, and nearly all of those are in one group.
    frame = people(6000).assign(skill=lambda rows: rows["skill"] + 3 * (rows["g"] == "b"))
    frame["y"] = (frame["skill"] + frame["noise"] > -0.8).astype(int)
    config = {"features": ["skill"], "validation_threshold": 0.02}
    alone = audit(frame, tmp_path, training={"method": "reductions"}, **config)
    (rule,) = alone.report.gate.rules
    assert rule.value <= 0.02
    assert (rule.status, rule.reason) == ("inconclusive", "lopsided_decisions")
    assert cli("verify", tmp_path).code == 0
    assert alone.predictions.mean() > 0.97
    assert "policy_not_met" in codes(alone)
    compared = audit(frame, compare={"reduced": {"method": "reductions"}}, **config)
    assert compared.report.provenance["comparison"]["chosen"] == "unmitigated"


def test_earlier_weights_multiply_and_the_search_allows_for_them():
    frame = people()
    steps = [{"transformer": "KamiranCaldersReweighing"}, *TUNED]
    config = load_config(
        obj={"sensitive": "g", "features": FEATURES, "pipeline": steps, "training": {"target_column": "y"}}
    )
    pipeline = build_pipeline(config)
    result = apply_pipeline(pipeline, frame)
    assert result.sample_weight == pytest.approx(pipeline[0].sample_weight_ * pipeline[1].sample_weight_)
    X = pd.get_dummies(frame[FEATURES])
    model = LogisticRegression().fit(X, result.metadata["labels"], sample_weight=abs(result.sample_weight))
    assert (
        0.02
        < oracle.demographic_parity_difference(frame["y"], model.predict(X), sensitive_features=frame["g"])
        < 0.05
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"pipeline": [*TUNED, {"transformer": "InstanceReweighting"}]}, "Make it the last"),
        ({"pipeline": TUNED, "training": {"method": "reductions"}}, "its own weights"),
        ({"pipeline": TUNED, "fairness_metric": "auc_difference"}, "no rule that a mitigation can aim at"),
        ({"pipeline": [{"transformer": "TunedReweighting", "params": {"margin": -1}}]}, "standard errors"),
        ({"training": {"method": "thresholds", "estimator": "sklearn.svm.LinearSVC"}}, "need probabilities"),
        ({"pipeline": [{"transformer": "TunedReweighting", "params": {"features": ["skill"]}}]}, "own model"),
        ({"compare": {"unmitigated": {"method": "thresholds"}}}, "is taken"),
        ({"pipeline": TUNED, "compare": COMPARE}, "takes the place of 'pipeline'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused(config, message):
    with pytest.raises(ConfigError, match=message):
        audit(people(400), **config)


def test_groups_too_small_to_compare_are_not_tuned_for():
    with pytest.raises(DataError, match="nothing to mitigate"):
        TunedReweighting("g", "y").fit(people(40))


def test_a_ratio_with_a_bound_on_each_side_is_aimed_at_its_minimum():
    rule = {"metric": "demographic_parity_ratio", "min": 0.9, "max": 1}
    result = audit(people(4000), pipeline=TUNED, policy={"rules": [rule]})
    new = people(20_000, seed=1)
    assert (
        oracle.demographic_parity_ratio(new["y"], result.model.predict(new), sensitive_features=new["g"])
        > 0.9
    )
    assert result.report.provenance["tuning"]["bound"] == 0.9


def test_the_nearest_candidate_to_such_a_ratio_is_the_highest():
    def report(ratio, accuracy):
        results = (
            MetricResult(metric="demographic_parity_ratio", attribute="g", value=ratio),
            MetricResult(metric="accuracy", value=accuracy),
        )
        everyone = GroupRow(attribute="g", group="a", n=100, selection_rate=0.5)
        policy = Policy(rules=[{"metric": "demographic_parity_ratio", "min": 0.9, "max": 1}])
        return Report(metrics=results, groups=(everyone,)).gated(policy)

    chosen, findings = choose({"unmitigated": report(0.5, 0.8), "nearer": report(0.85, 0.7)})
    assert (chosen, findings.provenance["comparison"]["bound"]) == ("nearer", 0.9)


def test_a_label_passed_as_a_column_of_the_table_is_no_feature():
    frame = people(2000)[["g", "skill", "noise", "y"]]
    apart = TunedReweighting("g").fit(frame.drop(columns="y"), frame["y"])
    assert TunedReweighting("g").fit(frame, frame["y"]).sample_weight_ == pytest.approx(apart.sample_weight_)


def test_the_search_takes_any_seed_that_an_audit_takes():
    tuner = TunedReweighting("g", "y", features=FEATURES, estimator=GaussianNB(), random_state=2**40)
    assert len(set(tuner.fit(people(400)).sample_weight_)) > 1
