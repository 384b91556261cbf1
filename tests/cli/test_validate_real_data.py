"""Public data sets, untouched, against figures computed with fairlearn 0.15 or published with the data."""

import pytest

from fairpipe import load_data
from tests.validating import validate_file

COMPAS = ("--score", "decile_score", "--cutoff", 5, "--y-true", "two_year_recid")
TWO_RACES = ("--sensitive", "race", "--groups", "race=African-American,Caucasian")
METRICS = (
    "demographic_parity_difference",
    "demographic_parity_ratio",
    "equalized_odds_difference",
    "equal_opportunity_difference",
)
ADULT = (
    "age,workclass,fnlwgt,education,years,marital,job,relationship,race,sex,gain,loss,hours,country,income"
)


def close(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "attribute", "expected"),
    [
        (("--sensitive", "race", "--min-group-size", 1), "race", (0.457118, 0.314324, 0.576692, 0.576692)),
        (("--sensitive", "race"), "race", (0.378654, 0.356253, 0.396839, 0.396839)),
        (TWO_RACES, "race", (0.240200, 0.591638, 0.213925, 0.197373)),
        (("--sensitive", "sex"), "sex", (0.044809, 0.904348, 0.020698, 0.020698)),
        (("--sensitive", "race", "sex"), "race & sex", (0.448142, 0.257406, 0.477273, 0.477273)),
    ],
)
def test_compas(cli, compas, options, attribute, expected):
    outcome = validate_file(cli, compas, *COMPAS, *options)
    assert [outcome.metric(name, attribute)["value"] for name in METRICS] == close(list(expected))


def test_propublicas_table(cli, compas):
    groups = validate_file(cli, compas, *COMPAS, *TWO_RACES).groups()
    for name, (tn, fp, fn, tp) in {
        "African-American": (990, 805, 532, 1369),
        "Caucasian": (1139, 349, 461, 505),
    }.items():
        row = groups[name]
        assert (row["n"], row["selected"]) == (tn + fp + fn + tp, fp + tp)
        assert [row[key] for key in ("tn", "fp", "fn", "tp")] == [tn, fp, fn, tp]
        assert [row["tpr"], row["fpr"], row["precision"]] == close(
            [tp / (tp + fn), fp / (fp + tn), tp / (tp + fp)]
        )


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        (
            "adult/adult.data",
            ("--columns", ADULT, "--y-pred", "income", "--positive-label", ">50K", "--sensitive", "sex"),
            [0.196276, 0.358023],
        ),
        (
            "callbacks/resumes.csv",
            ("--y-pred", "received_callback", "--sensitive", "race"),
            [0.032033, 0.668085],
        ),
    ],
)
def test_selection_gaps(cli, shared_data, file, options, expected):
    outcome = validate_file(cli, shared_data / file, *options)
    assert [outcome.metric(name)["value"] for name in METRICS[:2]] == close(expected)


def test_student_grades_as_a_regression(cli, shared_data):
    options = ("--score", "G2", "--y-true", "G3", "--sensitive", "sex")
    outcome = validate_file(cli, shared_data / "student/student-por.csv", *options)
    assert outcome.metric("mae_parity_difference")["value"] == close(0.107589)


def test_german_credit_by_age(cli, shared_data):
    path = shared_data / "german/german.data"
    rows = [line.split() for line in path.read_text().splitlines() if line.strip()]
    good = [[row[20] == "1" for row in rows if (int(row[12]) < 25) == young] for young in (True, False)]
    names = ",".join(f"a{number}" for number in range(1, 22))
    options = (
        "--columns",
        names,
        "--y-pred",
        "a21",
        "--positive-label",
        1,
        "--sensitive",
        "a13",
        "--bins",
        "a13=25",
    )
    groups = validate_file(cli, path, *options).groups()
    assert [row["selection_rate"] for row in groups.values()] == close([sum(g) / len(g) for g in good])


def test_law_school(cli, shared_data):
    path = shared_data / "law_school/law_school_clean.csv"
    rows = [line.split(",") for line in path.read_text().splitlines()[1:]]
    passed = {sex: [float(row[11]) for row in rows if float(row[8]) == int(sex)] for sex in "01"}
    groups = validate_file(cli, path, "--y-pred", "pass_bar", "--sensitive", "male").groups()
    assert {name: row["selection_rate"] for name, row in groups.items()} == close(
        {k: sum(v) / len(v) for k, v in passed.items()}
    )


def test_controlling_for_department_resolves_berkeleys_paradox(cli, shared_data, tmp_path):
    wide = load_data(shared_data / "berkeley/UCBadmit.csv")
    wide.melt(["dept", "applicant.gender"], ["admit", "reject"], "outcome", "n").to_csv(
        tmp_path / "long.csv", index=False
    )
    options = (
        "--y-pred",
        "outcome",
        "--positive-label",
        "admit",
        "--sensitive",
        "applicant.gender",
        "--weight",
        "n",
        "--threshold",
        0.05,
    )
    crude = validate_file(cli, tmp_path / "long.csv", *options)
    within = validate_file(cli, tmp_path / "long.csv", *options, "--control", "dept")
    assert [crude.groups()[sex]["selection_rate"] for sex in ("male", "female")] == close(
        [0.445188, 0.303542]
    )
    assert [within.groups()[sex]["selection_rate"] for sex in ("male", "female")] == close(
        [0.387319, 0.429955]
    )
    assert within.groups()["male"]["crude_selection_rate"] == close(0.445188)
    assert (crude.code, crude.metric()["details"]["lowest_group"]) == (1, "female")
    assert (within.code, within.metric()["details"]["lowest_group"]) == (0, "male")
