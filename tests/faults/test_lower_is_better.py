"""Where 1 is a harm, every figure is that of the same table written with 1 as the favour."""

import numpy as np
import pandas as pd
import pytest

from fairpipe import FairnessAnalyzer
from tests.validating import rates, validate_file

RATIO = "demographic_parity_ratio"
FOUR_FIFTHS = ("--metric", RATIO, "--threshold", 0.8)
DENIED = rates(a=(1400, 2000), b=(1700, 2000))
"""Denied at 70% and 85%, a ratio of 0.82. Approved at 30% and 15%, a ratio of 0.5."""


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    group = rng.choice(["a", "b"], 1000)
    risk = np.round(rng.beta(2, np.where(group == "a", 3, 2)), 3)
    return pd.DataFrame({"g": group, "s": risk, "y": (rng.random(1000) < risk).astype(int)})


def values(outcome):
    return {
        m["metric"]: pytest.approx(m["value"]) for m in outcome.report["metrics"] if m["value"] is not None
    }


def test_the_ratio_is_of_those_who_are_spared(validate):
    assert validate(*FOUR_FIFTHS, **DENIED).code == 0
    outcome = validate(*FOUR_FIFTHS, "--lower-is-better", "--adverse-impact", **DENIED)
    ratio = outcome.metric(RATIO)
    assert (outcome.code, ratio["value"], ratio["details"]["lowest_group"]) == (1, pytest.approx(0.5), "b")
    assert [row["selected"] for row in outcome.sections("adverse_impact")[0]["rows"][:2]] == [600, 300]


@pytest.mark.parametrize(
    ("cut", "mirrored"),
    [
        (("--cutoff", 0.5), ("--cutoff", 0.5005)),
        (("--top-k", 300), ("--top-k", 300)),
        (("--above-median",), ("--above-median",)),
    ],
)
@pytest.mark.parametrize("label_is_the_harm", [True, False])
def test_a_risk_is_the_mirror_of_a_merit(validate, people, cut, mirrored, label_is_the_harm):
    merit = validate(*mirrored, g=people.g, s=(1 - people.s).round(3), y=1 - people.y)
    labels = people.y if label_is_the_harm else 1 - people.y
    risk = validate(*cut, "--lower-is-better", g=people.g, s=people.s, y=labels)
    assert len(values(merit)) == 12
    assert {m["metric"]: m["value"] for m in risk.report["metrics"] if m["value"] is not None} == values(
        merit
    )


def test_the_positive_label_names_the_harm(validate):
    columns = {**DENIED, "p": ["refused" if one else "granted" for one in DENIED["p"]]}
    assert validate("--positive-label", "refused", "--lower-is-better", **columns).metric(RATIO)[
        "value"
    ] == pytest.approx(0.5)
    assert "'refused'" in validate("--positive-label", "refused", **columns).warning("maybe_a_harm")


@pytest.mark.parametrize(
    ("column", "options", "asked"),
    [
        ("loan_denied", (), True),
        ("HighRisk", (), True),
        ("loan_denied", ("--lower-is-better",), False),
        ("loan_denied", ("--positive-label", 0), False),
        ("not_flagged", (), False),
        ("student", (), False),
    ],
)
def test_a_column_named_like_a_harm_gets_a_question(cli, tmp_path, column, options, asked):
    frame = pd.DataFrame({"g": DENIED["g"], column: DENIED["p"]})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    outcome = validate_file(cli, tmp_path / "rows.csv", "--y-pred", column, "--sensitive", "g", *options)
    assert ("--lower-is-better" in outcome.warning("maybe_a_harm")) == asked
    if not options:
        report = FairnessAnalyzer.from_dataframe(frame, column, "g").report()
        assert any(notice.code == "maybe_a_harm" for notice in report.warnings) == asked


def test_it_is_refused_where_nobody_is_selected(validate, people):
    assert validate("--lower-is-better", g=people.g, s=people.s, y=people.s * 2).refused("--cutoff")
    assert validate("--lower-is-better", g=people.g, p=[*"wxyz"] * 250).refused("--positive-label")


def test_a_regression_with_adverse_impact_is_told_what_stands_in_the_way(validate, people):
    amounts = [n + 0.5 for n in range(len(people))]
    assert validate("--adverse-impact", g=people.g, s=people.s, y=amounts).refused("--adverse-impact")
