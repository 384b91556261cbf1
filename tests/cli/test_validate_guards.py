"""Ways in which an unfair or unmeasurable model could slip through."""

import numpy as np
import pandas as pd
import pytest

from fairpipe import FairnessAnalyzer, FairpipeError
from tests.validating import counted, validate_file

GATE = ("--threshold", 0.05)


@pytest.mark.parametrize("spread", [[29], [28, 1], [12, 8, 5, 4]])
@pytest.mark.parametrize("gate", [GATE, ("--metric", "demographic_parity_ratio", "--threshold", 0.8)])
def test_a_control_does_not_hide_a_small_group(validate, spread, gate):
    large = [(g, d, p, 100) for g in "ab" for d in range(6) for p in (0, 1)]
    small = [("c", d, 0, n) for d, n in enumerate(spread)]
    outcome = validate(
        "--control", "d", "--weight", "n", *gate, min_group_size=30, **counted("gdp", *large, *small)
    )
    assert outcome.code == 5
    assert "'c' (29 rows)" in outcome.report["gate"]["rules"][0]["message"]


def test_a_small_group_in_a_strict_stratum_is_not_held_against_the_model(validate):
    rows = [(g, *cell) for g in "ab" for cell in [("x", 0, 990), ("x", 1, 10), ("y", 0, 100), ("y", 1, 900)]]
    data = counted("gdp", *rows, ("c", "x", 0, 29))
    assert validate("--control", "d", "--weight", "n", *GATE, min_group_size=30, **data).code == 0


@pytest.mark.parametrize("odd", ["None", "-", ".", -1, 9])
def test_one_odd_label_does_not_make_a_regression(validate, odd):
    assert validate(
        *GATE, y=[0, 1] * 100 + [odd], s=[0.9] * 100 + [0.1] * 101, g=["a"] * 100 + ["b"] * 101
    ).refused("--cutoff")


def test_single_precision_meets_a_cutoff_or_an_edge_as_written():
    values, analyzer = np.array([0.7, 0.7, 0.1, 0.1], "f4"), FairnessAnalyzer(1)
    assert analyzer.demographic_parity_difference(values, list("aabb"), cutoff=0.7).value == 1
    assert analyzer.demographic_parity_difference([1, 1, 0, 0], values, bins=[0.7]).value == 1
    assert (
        analyzer.demographic_parity_difference([0.5, 0.5, 0, 0], list("aabb"), cutoff=0.500000001).value == 0
    )


def test_whole_number_scores_are_not_taken_for_classes(validate):
    data = {"p": range(100), "g": ["a"] * 50 + ["b"] * 50}
    assert validate(*GATE, **data).refused("--score", "--multiclass")
    assert validate("--multiclass", **data).metric()["value"] == 0.02


def test_a_control_that_settles_the_decision_shows_nothing(validate):
    data = counted("gdp", ("a", "x", 1, 900), ("a", "y", 0, 100), ("b", "x", 1, 100), ("b", "y", 0, 900))
    assert validate("--control", "p", *GATE, **data).refused("is the prediction")
    assert validate("--control", "d", "--weight", "n", *GATE, **data).code == 4


def test_a_hardly_labelled_group_is_no_pass(validate):
    data = counted(
        "gyp", ("a", 1, 1, 99), ("a", 0, 0, 99), ("b", 1, 1, 1), ("b", 0, 0, 1), ("b", None, 0, 99)
    )
    outcome = validate(
        "--weight", "n", "--metric", "equalized_odds_difference", *GATE, min_group_size=30, **data
    )
    assert (outcome.code, outcome.report["gate"]["rules"][0]["reason"]) == (5, "few_labels")


def test_constant_scores_never_pass(validate):
    data = {"g": list("aabb") * 2, "s": [0.5] * 8}
    for metric in ("auc_difference", "calibration_difference"):
        assert validate("--metric", metric, *GATE, y=[0, 1] * 4, p=[0, 1] * 4, **data).code == 4
    assert validate(*GATE, y=[1, 2, 1, 2, 3, 4, 3, 4], **data).code == 4


def test_a_column_of_lists_is_refused_only_if_it_is_used(cli, tmp_path):
    path = tmp_path / "table.parquet"
    frame = pd.DataFrame(
        {
            "sex": list("fm") * 50,
            "x": np.arange(100) % 7,
            "approved": [0, 0, 1, 1] * 25,
            "tags": [[1, 2], []] * 50,
        }
    )
    frame.to_parquet(path)
    assert validate_file(cli, path, "--y-pred", "approved", "--sensitive", "tags").refused("'tags'", "lists")
    assert cli("init", path).code == 0


def test_two_different_sensitive_columns_of_one_name_are_refused():
    groups = pd.DataFrame(map(list, ["ax", "ay", "bx", "by"]), columns=["g", "g"])
    with pytest.raises(FairpipeError, match="2 columns called 'g'"):
        FairnessAnalyzer(1).demographic_parity_difference([1, 1, 0, 0], groups)


def test_a_bound_analyzer_takes_column_names_in_any_call():
    frame = pd.DataFrame(counted("gp", ("a", 1, 3), ("a", 0, 1), ("b", 1, 1), ("b", 0, 1)))
    analyzer = FairnessAnalyzer.from_dataframe(frame, "p", "g", min_group_size=1)
    assert analyzer.demographic_parity_difference(weight="n").value == 0.25
