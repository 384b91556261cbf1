"""Small inputs that fairness tools get wrong. Expected values are worked out by hand."""

import html
import math

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from fairpipe import FairnessAnalyzer
from tests.validating import rates, validate_file

AB = list("aabb")
GATE = ("--threshold", 0.05)


@pytest.mark.parametrize(
    "p",
    [
        ["yes", "yes", "no", "no"],
        [" YES", "Yes", "no ", "No"],
        [True, True, False, False],
        [1.0, 1.0, 0.0, 0.0],
        [1, 1, -1, -1],
        ["Y", "true", "0", "n"],
    ],
)
def test_evident_labels(validate, p):
    outcome = validate(*GATE, p=p, g=AB)
    assert (outcome.metric()["value"], outcome.groups()["a"]["selection_rate"], outcome.code) == (1, 1, 1)


@pytest.mark.parametrize("p", [["grant", "grant", "refer", "refer"], [2, 2, 1, 1]])
def test_labels_with_no_evident_positive_are_asked_about(validate, p):
    assert validate(p=p, g=AB).refused("--positive-label")
    assert validate("--positive-label", p[0], p=p, g=AB).groups()["a"]["selection_rate"] == 1
    assert validate("--positive-label", p[3], p=p, g=AB).groups()["a"]["selection_rate"] == 0


def test_a_misspelled_positive_label_is_not_a_model_that_selects_nobody(validate):
    assert validate("--positive-label", "grnt", p=["grant", "refer"] * 2, g=AB).refused(
        "Did you mean 'grant'"
    )


def test_the_positive_label_carries_across_spellings_of_truth(validate):
    outcome = validate("--positive-label", "no", y=["no", "yes", "no", "yes"], p=[0, 1, 1, 1], g=AB)
    assert [row["tpr"] for row in outcome.groups().values()] == [1, 0]


def test_words_as_labels_beside_zeros_and_ones(validate):
    outcome = validate("--positive-label", ">50K", y=[">50K", "<=50K"] * 2, p=[1, 0, 0, 0], g=AB)
    assert [row["tpr"] for row in outcome.groups().values()] == [1, 0]
    assert ">50K" in outcome.warning("labels_matched")


@pytest.mark.parametrize("p", [[0.9, 0.8, 0.1, 0.2], np.linspace(0, 1, 4000)])
def test_scores_are_not_predictions(validate, p):
    assert validate(p=p, g=AB * (len(p) // 4)).refused("--score", "--cutoff")


def test_deciles_beside_a_two_valued_label_are_not_classes(validate):
    assert validate(y=[0, 1, 0, 1], p=[1, 9, 4, 7], g=AB).refused("--score")


@pytest.mark.parametrize("odd", [2, "maybe", 0.5])
def test_an_odd_value_in_the_last_row_is_not_passed_over(validate, odd):
    assert validate(p=[0, 1] * 999 + [0, odd], g=AB * 500).refused("'p'")


def test_one_group_is_undefined(validate):
    outcome = validate(*GATE, p=[1, 0, 1, 0], g=["a"] * 4)
    assert (outcome.code, outcome.report["gate"]["passed"]) == (4, None)
    assert (outcome.metric()["status"], outcome.metric()["value"]) == ("undefined", None)


def test_equalized_odds_needs_positives_in_every_group(validate):
    outcome = validate(*GATE, "--metric", "equalized_odds_difference", y=[1, 0, 0, 0], p=[1, 0, 0, 0], g=AB)
    assert outcome.code == 4
    assert outcome.metric("equalized_odds_difference")["explanation"] == "'b' has no positives."


@pytest.mark.parametrize("decision", [0, 1])
def test_constant_decisions_never_pass(validate, decision):
    outcome = validate(*GATE, p=[decision] * 4, g=AB)
    assert (outcome.metric()["value"], outcome.code) == (0, 4)
    assert outcome.metric("demographic_parity_ratio")["value"] == (1 if decision else None)


def test_without_labels_error_rates_are_blocked(validate):
    outcome = validate(p=[1, 0, 1, 1], g=AB)
    assert outcome.metric()["value"] == 0.5
    assert outcome.metric("equalized_odds_difference")["status"] == "blocked"
    assert validate(*GATE, "--metric", "equalized_odds_difference", p=[1, 0, 1, 1], g=AB).code == 4


def test_a_group_of_one_resamples(validate):
    result = validate(min_group_size=0, **rates(a=(10, 20), b=(1, 1))).metric()
    assert result["ci"][0] == 0 < result["value"] == 0.5 < result["ci"][1]


@pytest.mark.parametrize("blank", [None, "", " ", math.nan])
def test_blank_groups_are_counted_and_not_compared(validate, blank):
    g, p = [*AB, blank], [1, 0, 1, 0, 1]
    outcome = validate(p=p, g=g)
    assert outcome.groups()["(missing)"]["n"] == 1
    assert "1 row" in outcome.warning("missing_groups")
    analyzer = FairnessAnalyzer(min_group_size=1)
    for result in (
        outcome.metric(),
        *(analyzer.demographic_parity_difference(p, c).to_dict() for c in (g, pd.Series(g))),
    ):
        assert (result["value"], result["n_per_group"]) == (0, {"a": 2, "b": 2})
        assert result["excluded_groups"] == {"(missing)": 1}


def test_groups_keep_names_that_look_like_blanks_or_numbers(validate):
    names = ["NA", "None", "0", "007", "7", "Other", "Nanai"]
    assert validate(p=[1, 0] * 7, g=names * 2).metric()["n_per_group"] == dict.fromkeys(names, 2)


@pytest.mark.parametrize("spelling", ["Métis.", "\uff2détis", "Me\u0301tis", "Métis\u00a0"])
def test_rarer_spellings(validate, spelling):
    assert validate(p=[1, 0, 1, 0], g=["Métis", spelling, "Métis", "b"]).metric()["n_per_group"]["Métis"] == 3


def test_spellings_of_a_group_are_one_group(validate):
    outcome = validate(p=[1, 1, 1, 0, 0, 1], g=["Female", "Female", "female", "FEMALE ", "Male", "Male"])
    assert outcome.metric()["n_per_group"] == {"Female": 4, "Male": 2}
    assert all(
        spelling in outcome.warning("merged_spellings") for spelling in ("'Female'", "'female'", "'FEMALE")
    )


@pytest.mark.parametrize(
    "options",
    [
        ["race", "--sensitive", "sex"],
        ["sex", "--sensitive", "race"],
        ["race,sex"],
        ["race", "sex"],
        ["race sex"],
        ["RACE, Sex", "race"],
    ],
)
def test_a_gap_in_the_intersection_alone_fails(validate, options):
    columns = {"race": list("aabb") * 80, "sex": list("fmfm") * 80, "p": [1, 0, 0, 1] * 80}
    outcome = validate("--sensitive", *options, *GATE, min_group_size=30, **columns)
    rules = {
        frozenset(rule["attribute"].split(" & ")): rule["status"] for rule in outcome.report["gate"]["rules"]
    }
    assert rules == {
        frozenset(["race"]): "pass",
        frozenset(["sex"]): "pass",
        frozenset(["race", "sex"]): "fail",
    }
    assert outcome.code == 1


def test_a_column_name_with_a_space_is_not_split(validate):
    outcome = validate(
        "--sensitive", "age group", **{"age group": AB, "age": AB, "group": AB, "p": [1, 0, 0, 0]}
    )
    assert outcome.metric()["attribute"] == "age group"


def test_misspellings_get_a_suggestion(validate, tmp_path):
    data = {"p": [1, 0, 1, 0], "g": AB}
    assert validate("--metric", "equalised_odds_difference", **data).refused("'equalized_odds_difference'")
    assert validate("--sensitive", "gendre", gender=AB, **data).refused("Did you mean 'gender'?")
    assert validate("--treshold", 0.05, **data).refused("--threshold")
    assert validate("--groups", "g=aa", **data).refused("Did you mean 'a'?")
    (tmp_path / "policy.yml").write_text("rules: [{metric: accuracy, mni: 0.5}]")
    assert validate("--policy", tmp_path / "policy.yml", **data).refused("Did you mean 'min'?")


@pytest.mark.parametrize(
    ("groups", "code"),
    [
        ({"a": (50, 100), "c": (0, 0, 40)}, 4),
        ({"a": (50, 100), "b": (50, 100), "c": (0, 0, 40)}, 5),
        ({"a": (50, 100), "b": (50, 100), "c": (0, 0, 4)}, 5),
    ],
)
def test_a_group_of_blank_predictions_never_passes(validate, groups, code):
    outcome = validate("--threshold", 0.9, min_group_size=30, **rates(**groups))
    assert outcome.code == code
    assert f"'c' ({groups['c'][2]})" in outcome.warning("blank_predictions")


@pytest.mark.parametrize(("blank", "code"), [(11, 0), (12, 5)])
def test_blanks_are_filled_in_the_worst_way(validate, blank, code):
    # 61 of 111 is 0.5495, within 0.05 of a half; 62 of 112 is 0.5536.
    assert validate(*GATE, min_group_size=30, **rates(a=(50, 100), b=(50, 100, blank))).code == code


def test_blanks_cannot_push_a_group_under_the_minimum_and_out_of_sight(validate):
    assert validate(*GATE, min_group_size=30, **rates(a=(50, 100), b=(50, 100), c=(10, 20, 80))).code == 5


@pytest.mark.parametrize("gate", [GATE, ("--metric", "demographic_parity_ratio", "--threshold", 0.8)])
def test_a_small_group_cannot_hide_a_proven_gap(validate, gate):
    outcome = validate(
        *gate, min_group_size=30, **rates(a=(250, 500), b=(250, 500), few=(0, 29), fine=(10, 20))
    )
    (rule,) = outcome.report["gate"]["rules"]
    assert (outcome.code, rule["reason"]) == (5, "small_groups")
    assert "'few'" in rule["message"]
    assert "'fine'" not in rule["message"]
    assert outcome.metric()["excluded_groups"] == {"few": 29, "fine": 20}


def test_a_small_group_that_proves_nothing_does_not_block(validate):
    assert validate(*GATE, min_group_size=30, **rates(a=(250, 500), b=(250, 500), few=(0, 2))).code == 0


def test_bounds_are_inclusive(validate):
    ratio = ("--metric", "demographic_parity_ratio", "--threshold", 0.8)
    assert validate(*GATE, **rates(a=(550, 1000), b=(500, 1000))).code == 0
    assert validate(*GATE, **rates(a=(5501, 10000), b=(50, 100))).code == 1
    assert validate(*ratio, **rates(a=(48, 100), b=(60, 100))).code == 0
    assert validate(*ratio, **rates(a=(47, 100), b=(60, 100))).code == 1


def test_a_small_difference_with_a_bad_ratio_is_pointed_out(validate):
    outcome = validate(*GATE, **rates(a=(50, 1000), b=(5, 1000)))
    assert outcome.code == 0
    assert "ratio is 0.10" in outcome.warning("low_impact_ratio")


def test_a_reader_is_not_told_to_gate_a_ratio_that_is_gated(validate):
    columns = rates(a=(50, 1000), b=(5, 1000))
    ratio = ("--metric", "demographic_parity_ratio", "--threshold", 0.8)
    tops = [
        validate(*gate, "--format", "markdown", **columns).out.partition("## Groups")[0]
        for gate in (GATE, ratio)
    ]
    assert ["Gate on" in top for top in tops] == [True, False]


def test_a_pass_names_the_groups_that_it_does_not_cover(validate):
    outcome = validate(
        *GATE, "--format", "markdown", min_group_size=30, **rates(a=(50, 100), b=(50, 100), c=(5, 10))
    )
    assert (outcome.code, "does not cover “c”" in outcome.out) == (0, True)


def test_two_columns_of_one_name(cli, tmp_path):
    path, options = tmp_path / "twice.csv", ("--y-pred", "p", "--sensitive", "g", "--min-group-size", 1)
    path.write_text("g,p,p,x,x\na,1,1,1,2\nb,0,0,3,4\n")
    assert validate_file(cli, path, *options).metric()["value"] == 1
    path.write_text("g,p,p\na,1,1\nb,0,1\n")
    assert validate_file(cli, path, *options).refused("'p'")


def test_seed_zero_is_a_seed(validate):
    data = rates(a=(50, 100), b=(60, 100), c=(45, 100))
    first, second, other = (validate("--random-state", seed, **data) for seed in (0, 0, 42))
    assert first.out == second.out
    assert first.metric()["p_value"] != other.metric()["p_value"]


@pytest.mark.parametrize(
    "name",
    [
        "=1+1",
        "<b>x</b>|y",
        "[a](javascript:b)",
        "![a](b)",
        "`a`*b*_c_",
        "&amp; <script>",
        "a\\|b",
        "<a@b.c>",
        "~~a~~",
    ],
)
def test_group_names_stay_text(validate, name):
    data = {"p": [1, 1, 0, 0], "g": [name, name, "b", "b"]}
    markdown = validate("--format", "markdown", *GATE, min_group_size=2, **data).out
    for page in (
        MarkdownIt().enable(["table", "strikethrough"]).render(markdown),
        validate("--format", "html", **data).out,
    ):
        assert f"<td>{html.escape(name)}</td>" in page
        assert not any(tag in page for tag in ("<b>", "<script", "<a ", "<img", "<code", "<em", "<s>"))
