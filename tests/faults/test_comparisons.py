"""Comparisons that named the wrong pair, the wrong reference, or left most rows out."""

import numpy as np
import pytest
from scipy.stats import norm

from tests.validating import counted, rates

GATE = ("--threshold", 0.05)


def selected(group, stratum, yes, n):
    return [(group, stratum, 1, yes), (group, stratum, 0, n - yes)]


def test_each_pair_is_compared_on_the_strata_that_the_two_share(validate):
    rows = selected("c", 0, 20, 40)
    for stratum, (a, b) in enumerate([(250, 250), (250, 200), (300, 240)]):
        rows += selected("a", stratum, a, 500) + selected("b", stratum, b, 500)
    outcome = validate("--control", "d", "--weight", "n", *GATE, min_group_size=30, **counted("gdp", *rows))
    result = outcome.metric()
    assert result["value"] == pytest.approx((1040 * 0 + 1000 * 0.10 + 1000 * 0.12) / 3040)
    assert (outcome.code, result["details"]["lowest_group"], result["details"]["highest_group"]) == (
        1,
        "b",
        "a",
    )
    # That is four standard errors.
    assert result["p_value"] < 0.002
    assert result["ci"][0] > 0
    ratios = {name: row["impact_ratio"] for name, row in outcome.groups().items()}
    assert ratios == pytest.approx({"a": 1, "b": (520 + 400 + 480) / (520 + 500 + 600), "c": 1})


def test_a_group_that_is_in_one_stratum_only_stops_no_fair_pass(validate):
    rows = selected("c", 0, 200, 400)
    rows += [row for g in "ab" for at, yes in enumerate([250, 100, 400]) for row in selected(g, at, yes, 500)]

    def verdict(*more):
        outcome = validate("--control", "d", "--weight", "n", *GATE, **counted("gdp", *rows, *more))
        return outcome.verdict

    assert verdict() == (0, "within_bound")
    assert verdict(*selected("c", 3, 200, 400)) == (5, "incomplete_strata")
    assert verdict(*selected("d", 1, 100, 500)) == (5, "incomplete_strata")


def test_groups_that_share_no_stratum_are_not_compared(validate):
    rows = selected("a", 0, 50, 100) + selected("b", 1, 50, 100)
    outcome = validate("--control", "d", "--weight", "n", *GATE, **counted("gdp", *rows))
    assert outcome.verdict == (4, "no_common_strata")


def test_each_impact_ratio_says_whether_it_is_crude(validate, cli, tmp_path):
    rows = selected("a", 0, 720, 900) + selected("a", 1, 20, 100)
    rows += selected("b", 0, 80, 100) + selected("b", 1, 180, 900)
    options = "--control", "d", "--weight", "n", "--adverse-impact"
    outcome = validate(*options, **counted("gdp", *rows))
    b, published = outcome.groups()["b"], outcome.sections("adverse_impact")[0]["rows"][1]
    assert (b["impact_ratio"], b["crude_impact_ratio"]) == pytest.approx((1, 26 / 74))
    assert (published["impact_ratio"], published["basis"]) == (pytest.approx(26 / 74), "crude")
    text = cli("validate", "--csv", tmp_path / "table.csv", "--y-pred", "p", "--sensitive", "g", *options).out
    assert all(
        label in text for label in ("Standardised impact ratio", "Crude impact ratio", "These are crude")
    )


def test_a_category_under_two_percent_is_listed_but_is_no_reference(validate):
    table = rates(a=(1500, 3000), b=(1350, 3000), c=(36, 40), Unknown=(10, 200))
    outcome = validate("--adverse-impact", min_group_size=30, **table)
    rows = {row["category"]: row for row in outcome.sections("adverse_impact")[0]["rows"]}
    expected = {"a": 1, "b": 0.9, "c": 1.8}
    for table in (rows, outcome.groups()):
        assert {name: table[name]["impact_ratio"] for name in "abc"} == pytest.approx(expected)
    assert (rows["(unknown)"]["applicants"], rows["(unknown)"]["selected"]) == (200, 10)


def headline(validate, cli, tmp_path, **groups):
    outcome = validate(*GATE, min_group_size=30, **rates(**groups))
    text = cli("validate", "--csv", tmp_path / "table.csv", "--y-pred", "p", "--sensitive", "g", *GATE).out
    return outcome, next(line for line in text.splitlines() if line.startswith("- **Demographic"))


def test_the_headline_names_the_proven_gap_before_the_widest(validate, cli, tmp_path):
    groups = {"a": (2500, 5000), "b": (490, 1000), "c": (480, 1000), "large": (2000, 5000), "small": (11, 30)}
    outcome, line = headline(validate, cli, tmp_path, **groups)
    assert line.index("“large” was selected less") < line.index("“small” was selected less")
    assert line.index("Chance is unlikely") < line.index("“small”") < line.index("Chance alone could")
    widest, proven = outcome.metric()["details"]["gaps"]
    assert (proven["lowest_group"], proven["proven"], widest["proven"]) == ("large", True, False)
    # Each interval is centred on its pair, and between a plain one and Bonferroni's over ten pairs.
    for gap, (x, n) in ((proven, groups["large"]), (widest, groups["small"])):
        error = np.sqrt(0.25 / 5000 + x / n * (1 - x / n) / n)
        assert np.mean(gap["ci"]) == pytest.approx(0.5 - x / n, abs=0.01)
        assert norm.isf(0.025) < np.ptp(gap["ci"]) / 2 / error < norm.isf(0.0025) + 0.3
        assert f"{gap['ci'][0]:.3f} to {gap['ci'][1]:.3f}" in line.replace("\\", "")


def test_a_fail_that_chance_could_explain_says_so(validate, cli, tmp_path):
    outcome, line = headline(validate, cli, tmp_path, a=(500, 1000), b=(495, 1000), small=(12, 30))
    assert outcome.code == 1
    assert "Chance alone could explain it." in line
    assert "Chance alone could explain it." in outcome.rule["message"]
