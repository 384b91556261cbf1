"""What a model is given, and which rows it is judged on."""

import shutil

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

from fairpipe import execute_workflow
from fairpipe.fairness.training.screens.stand_ins import find_stand_ins
from fairpipe.pipeline import apply_pipeline, build_pipeline, load_config
from tests.faults.model_audits import PARITY, applicants, auditor, gap_of

FAIR = applicants()
BLACK = (FAIR.race == "Black").astype(int)
OPPORTUNITY = {"fairness_metric": "equal_opportunity_difference"}


@pytest.fixture
def audit(cli, tmp_path, monkeypatch):
    return auditor(cli, tmp_path, monkeypatch)


def test_a_feature_that_is_the_group_stops_a_pass_unless_the_config_owns_up(audit, cli, tmp_path):
    rows, features = FAIR.assign(Black=BLACK), ["score", "other", "Black"]
    keys = {"validation_threshold": 0.1}
    done = audit(rows, "--output-dir", tmp_path / "out", features=features, **keys)
    assert (done.code, done.reason) == (5, "group_as_feature")
    assert "'Black' gives away 'race'" in done.message
    assert cli("verify", tmp_path / "out", "--data", tmp_path / "rows.csv").code == 0
    assert audit(rows, features=[*features, "race"], **keys).code == 0
    assert audit(rows, features=features, pipeline=[{"transformer": "ProxyDropper"}], **keys).code == 0
    unasked = audit(rows, features=None, **keys)
    assert (unasked.code, unasked.report["provenance"]["features"]) == (0, ["score", "other"])
    assert "'Black'" in unasked.warnings["stand_ins_left_out"]


@pytest.mark.parametrize("sensitive", ["race", "Black"])
def test_so_it_does_in_an_existing_model(audit, tmp_path, sensitive):
    rows = FAIR.assign(Black=BLACK)
    skops.io.dump(LogisticRegression().fit(rows[["score", "Black"]], rows.y), tmp_path / "m.skops")
    keys = {"predictions": {"model": "m.skops"}, "sensitive": [sensitive], "validation_threshold": 0.1}
    done = audit(rows, **keys)
    assert (done.code, done.reason) == (5, "group_as_feature")
    assert audit(rows, features=[sensitive], **keys).code == 0


RNG = np.random.default_rng(0)
RACE = pd.Series(RNG.choice(["a", "b", "c", "d"], 3000, p=[0.6, 0.25, 0.13, 0.02]))
NOISE = RNG.random(3000)


@pytest.mark.parametrize(
    ("columns", "group", "found"),
    [
        ({"x": RACE == "d"}, RACE, True),
        ({"x": RACE.isin(["b", "c"])}, RACE, True),
        ({"x": RACE + np.where(NOISE < 0.5, "1", "2")}, RACE, True),
        ({"x": (RACE == "a") ^ (NOISE < 0.01)}, RACE, True),
        ({"x": (RACE == "a").astype(float).mask(NOISE < 0.2)}, RACE, True),
        ({"x": pd.Series(NOISE).mask(RACE == "a")}, RACE, True),
        ({"x": NOISE}, pd.Series(np.where(NOISE < 0.83, "young", "old")), True),
        ({name: name == RACE for name in "bcd"}, RACE.where(RACE == "a", "other"), True),
        ({"x": (RACE == "a") ^ (NOISE < 0.1)}, RACE, False),
        ({"x": (RACE == "d") | (NOISE < 0.03)}, RACE, False),
        ({"x": [f"person {n}" for n in range(3000)], "z": NOISE}, RACE, False),
    ],
    ids=range(11),
)
def test_a_stand_in_is_found_in_any_coding_and_a_mere_proxy_is_not(columns, group, found):
    assert bool(find_stand_ins(pd.DataFrame(columns), {"g": group.to_numpy(dtype=object)})) == found


def test_a_model_that_is_told_the_outcome_earns_no_pass_by_its_errors(audit, tmp_path):
    rows = applicants(lead=0.6).assign(repaid=lambda rows: rows.y ^ (rows.index % 50 == 0))
    keys = {"features": ["score", "repaid"], **OPPORTUNITY}
    skops.io.dump(LogisticRegression().fit(rows[keys["features"]], rows.y), saved := tmp_path / "m.skops")
    for done in (audit(rows, **keys), audit(rows, "--model", saved, **keys)):
        assert (done.code, done.reason) == (5, "label_as_feature")


def test_copies_of_training_rows_are_not_held_out_rows(audit):
    keys = {
        "training": {"estimator": "random_forest", "params": {"n_estimators": 10}},
        "validation_threshold": 0.15,
    }
    done = audit(pd.concat([FAIR[:1000]] * 4), **keys)
    assert (done.code, done.reason) == (5, "training_rows")
    assert audit(coarse(0), **keys).code == 0


def coarse(seed):
    rows = applicants(4000, seed=seed)
    return rows.assign(score=rows.score.round().clip(-2, 2), other=rows.other > 0, id=range(4000))


@pytest.mark.parametrize("draw", [lambda seed: applicants(4000, seed=seed), coarse], ids=["fine", "coarse"])
def test_training_rows_are_known_however_they_were_saved_and_new_rows_are_not(audit, tmp_path, draw):
    rows, keys = draw(0), {"validation_threshold": 0.1}
    assert audit(rows, "--output-dir", tmp_path / "out", **keys).code == 0
    model = shutil.copy(tmp_path / "out" / "model.skops", tmp_path / "alone.skops")
    rows.astype({"score": "float32"}).to_parquet(tmp_path / "again.parquet")
    for table in (
        tmp_path / "again.parquet",
        rows.sort_values("score"),
        pd.concat([rows, draw(1)[:1]]),
        rows.iloc[:, ::-1].assign(y=rows.y.map({0: "no", 1: "yes"}), note="x"),
    ):
        done = audit(table, "--model", model, **keys)
        assert (done.code, done.reason) == (5, "training_rows")
    assert [audit(draw(seed), "--model", model, **keys).code for seed in (1, 2, 3)] == [0] * 3


def test_a_part_of_the_training_rows_is_known_and_the_held_out_rows_are_new(audit, tmp_path):
    config = {"sensitive": ["race"], "training": {"target_column": "y"}}
    result = execute_workflow(config, FAIR, tmp_path / "out")
    model, held_out = tmp_path / "out" / "model.skops", FAIR.iloc[result.test_rows]
    assert "training_rows" not in audit(held_out, "--model", model).warnings
    for table in (FAIR[:500], pd.concat([FAIR[:2000], applicants(6000, seed=1)])):
        assert "training_rows" in audit(table, "--model", model).warnings


def test_a_sketch_tells_next_to_nothing_of_one_person():
    from fairpipe.fairness.models.training_rows import row_digests, sketch_rows

    (sketch,) = sketch_rows(FAIR, ["score", "other"], np.arange(5000))
    digests = row_digests(FAIR, ["score", "other"])
    agrees = np.array([sketch.once.holds(digests[row : row + 1])[0] > 0 for row in range(3000, 7000)])
    assert (agrees[:2000].mean(), agrees[2000:].mean()) == pytest.approx((0.82, 0.5), abs=0.04)
    assert len(sketch.model_dump_json()) < 5000 / 4


def test_real_training_rows_are_known_by_a_sample_though_the_features_are_coarse(audit, compas, tmp_path):
    people = pd.read_csv(compas)
    keys = {"features": ["age", "priors_count"], "training": {"target_column": "two_year_recid"}}
    audit(people[:4000], "--output-dir", tmp_path / "out", **keys)
    options = "--model", tmp_path / "out" / "model.skops"
    assert "training_rows" in audit(people[:4000:3], *options, **keys).warnings
    assert "training_rows" not in audit(people[4000:], *options, **keys).warnings


@pytest.mark.parametrize("keys", [{}, {"groups": {"race": ["Black", "White"]}}], ids=["all", "filtered"])
def test_rows_of_unknown_group_reach_the_guard(audit, keys):
    rejected = applicants(4000, seed=1).assign(race="Decline to state", score=-3.0, y=0)
    done = audit(pd.concat([FAIR, rejected]), **keys)
    assert (done.code, done.reason) == (5, "unknown_groups")


def test_a_word_for_unknown_that_is_named_back_is_a_group_to_the_gate_and_the_model(audit):
    rows = applicants(lead=0.6).replace({"race": {"Black": "Unknown"}})
    done = audit(rows, groups={"race": ["Unknown", "White"]}, training={"method": "thresholds"})
    assert done.values["baseline", PARITY] > 0.15 > 0.06 > done.values["mitigated", PARITY]


def test_labels_that_only_the_approved_have_give_no_pass_that_needs_labels(audit):
    rows = applicants(30_000)
    lender = rows.assign(y=rows.y.where(rows.score + np.random.default_rng(1).normal(size=30_000) > 0))
    done = audit(lender, **OPPORTUNITY)
    assert (done.code, done.reason) == (5, "selective_labels")
    parity = audit(lender)
    assert (parity.code, parity.report["provenance"]["rows_measured"]) == (0, 6000)
    assert audit(rows.assign(y=rows.y.where(rows.index % 10 > 0)), **OPPORTUNITY).code == 0


def test_an_expectation_that_has_no_value_to_check_does_not_pass(audit):
    check = {"type": "expect_column_values_to_be_between", "column": "age", "min_value": 18}
    done = audit(FAIR[:500].assign(age=np.nan), expectations=[check])
    assert done.code == 2
    assert "'age' has no value" in done.err


def test_several_positive_labels_and_controls(audit):
    rows = applicants(2000, lead=0.6).assign(a=np.arange(2000) % 2, b=np.arange(2000) % 3)
    clean = audit(rows.assign(both=rows.a * 3 + rows.b), control="both")
    words = rows.assign(y=np.where(rows.y, np.where(rows.a, "hired", "offered"), "rejected"))
    assert audit(words, positive_label=["hired", "offered"], control=["a", "b"]).gap == pytest.approx(
        clean.gap
    )


def test_reweighting_aims_at_an_unknown_that_is_named_back(audit, tmp_path):
    rows = applicants(lead=0.6).replace({"race": {"Black": "Unknown"}})
    rows["other"] += 4 * (rows["race"] == "White") * (np.arange(len(rows)) % 10 > 0)
    done = audit(rows, groups={"race": ["Unknown", "White"]}, pipeline=[{"transformer": "TunedReweighting"}])
    assert done.gap < 0.05 < 0.15 < done.values["baseline", PARITY]

    result = apply_pipeline(build_pipeline(load_config(tmp_path / "audit.yml")), rows)
    assert list(result.data.columns) == list(rows.columns)
    features = rows[["score", "other"]]
    model = LogisticRegression().fit(features, result.metadata["labels"], abs(result.sample_weight))
    assert gap_of(model.predict(features), rows) < 0.05
