"""The options of `validate`, its output, and what it does with bad input."""

import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

from tests.validating import rates, validate_file

AB = list("aabb")
UNFAIR = rates(a=(70, 100), b=(40, 100))


def test_without_a_threshold_nothing_is_gated(validate):
    outcome = validate(**UNFAIR)
    assert (outcome.code, outcome.report["gate"]) == (0, None)
    outcome = validate("--metric", "demographic_parity_ratio", "--with-ci", "--with-effects", **UNFAIR)
    assert outcome.code == 0
    assert "--threshold" in outcome.warning("not_gated")


def test_markdown_opens_with_its_title_and_states_threshold_and_verdict(validate):
    outcome = validate("--format", "markdown", "--threshold", 0.05, **UNFAIR)
    assert outcome.out.startswith("# Fairness report on ")
    assert "Verdict: FAIL" in outcome.out
    assert "0.3000, beyond the threshold (at most 0.05)" in outcome.out
    assert outcome.out.index("## Groups") < outcome.out.index("## Metrics")


def test_a_gap_names_its_extremes_and_its_effect_size(validate):
    result = validate(**rates(a=(50, 100), b=(75, 100), c=(25, 100))).metric()
    assert (result["details"]["highest_group"], result["details"]["lowest_group"]) == ("b", "c")
    assert (result["effect_size"], result["p_value"]) == (3, 1 / 2001)


def test_a_policy_file_with_several_rules(validate, tmp_path):
    policy = tmp_path / "policy.yml"
    policy.write_text(
        "policy:\n  rules:\n"
        "    - {metric: demographic_parity_ratio, min: 0.5, attribute: G}\n    - {metric: accuracy, min: "
        "0.9}\n"
    )
    assert validate("--policy", policy, y=UNFAIR["p"], **UNFAIR).code == 0
    assert validate("--policy", policy, y=UNFAIR["p"][::-1], **UNFAIR).code == 1
    assert validate("--policy", policy, **UNFAIR).code == 4
    assert validate("--policy", policy, "--decide", "interval", y=UNFAIR["p"], **UNFAIR).code == 5
    assert validate("--policy", policy, "--threshold", 0.1, **UNFAIR).refused("--policy")


def test_the_sample_that_would_settle_it_does(validate):
    gate = ("--threshold", 0.05, "--decide", "interval", "--weight", "n")

    def at(total):
        half = total // 200 + 1
        return validate(*gate, g=AB, p=[1, 0, 1, 0], n=[52 * half, 48 * half, 50 * half, 50 * half])

    (rule,) = at(0).report["gate"]["rules"]
    assert rule["status"] == "inconclusive"
    assert (at(rule["sample_needed"] // 2).code, at(int(rule["sample_needed"] * 1.05)).code) == (5, 0)


def test_a_cutoff_is_inclusive(validate):
    outcome = validate("--cutoff", 0.5, s=[0.5, 0.9, 0.49, None], g=AB)
    assert [row["selection_rate"] for row in outcome.groups().values()] == [1, 0]
    assert outcome.groups()["b"]["blank_predictions"] == 1
    assert validate("--cutoff", 0, s=[0, 1, -1, -2], g=AB).metric()["value"] == 1


def test_top_k_keeps_ties_together(validate):
    assert validate("--top-k", 2, s=[9, 8, 7, -1], g=AB).metric()["value"] == 1
    outcome = validate("--top-k", 2, s=[9, 8, 8, 1], g=AB)
    assert outcome.metric()["value"] == 0.5
    assert "3 rows are selected" in outcome.warning("top_k_ties")
    assert validate("--top-k", 5, s=[9, 8, 8, 1], g=AB).refused("--top-k")


@pytest.mark.parametrize("y", [[0, 1, 0, 1], ["no", "yes", None, "yes"]])
def test_a_score_beside_a_two_valued_label_asks_for_a_cutoff(validate, y):
    assert validate(y=y, s=[0.1, 0.9, 0.2, 0.7], g=AB).refused("--cutoff")


def test_regression(validate):
    data = {"y": [1, 2, 3, 4], "g": AB}
    assert validate("--threshold", 1, s=[2, 1, 3, 9], **data).metric("mae_parity_difference")["value"] == 1.5
    assert validate("--threshold", 1, s=[2, 1, 3, 9], **data).code == 1
    ample = {name: values * 200 for name, values in {**data, "p": [2.5, 1, 3, 9]}.items()}
    assert validate("--threshold", 2, "--metric", "mae_parity_difference", **ample).code == 0
    assert validate("--threshold", 9, s=[2, 1, 3, None], **data).code == 5


def test_a_cut_point_belongs_to_the_bin_above(validate):
    outcome = validate("--bins", "g=45,25", g=[24.9, 25, 44, 45, 80, None], p=[1, 0, 0, 1, 0, 1])
    assert outcome.metric()["n_per_group"] == {"<25": 1, "25 to <45": 2, ">=45": 2}
    assert outcome.metric()["excluded_groups"] == {"(missing)": 1}


def test_counted_rows_equal_the_rows_they_stand_for(validate):
    counted = validate("--weight", "n", g=[*AB, "c"], p=[1, 0, 1, 0, 1], n=[70, 30, 40, 60, 0])
    assert counted.report["metrics"] == validate(**UNFAIR).report["metrics"]
    assert counted.report["groups"] == validate(**UNFAIR).report["groups"]


def test_counts_in_the_billions(validate):
    outcome = validate("--weight", "n", g=AB, p=[1, 0, 1, 0], n=[3 * 10**9, 10**9, 10**9, 10**9])
    assert (outcome.metric()["value"], outcome.metric()["p_value"]) == (0.25, 1 / 2001)


@pytest.mark.parametrize("n", [0.5, -1, None])
def test_weights_that_are_no_counts_are_refused(validate, n):
    assert validate("--weight", "n", g=AB, p=[1, 0, 1, 0], n=[1, 1, 1, n]).refused(
        "--weight", "whole numbers"
    )


def test_multiclass_takes_the_worst_class(validate):
    data = {"g": ["a"] * 4 + ["b"] * 4, "p": list("xxyz" + "xxzz"), "y": list("xyyz" + "xyzz")}
    outcome = validate(**data)
    parts = {"selection_rate[x]": 0, "selection_rate[y]": 0.25, "selection_rate[z]": 0.25}
    assert (outcome.metric()["value"], outcome.metric()["details"]["parts"]) == (0.25, parts)
    assert outcome.metric("equal_opportunity_difference")["value"] == 0.5
    assert outcome.metric("balanced_accuracy")["value"] == pytest.approx((1 + 1 / 3 + 1) / 3)
    assert validate("--positive-label", "x", **data).metric()["value"] == 0


def test_strata_that_lack_a_group_cannot_make_a_pass(validate):
    data = {"g": list("aabbaa"), "d": list("xxxxyy"), "p": [1, 0, 1, 0, 1, 0], "n": [50] * 6}
    outcome = validate("--control", "d", "--weight", "n", "--threshold", 0.05, **data)
    assert (outcome.metric()["value"], outcome.code) == (0, 5)
    assert "33.3%" in outcome.warning("incomplete_strata")
    assert validate("--control", "d", "--threshold", 0.05, g=AB, d=list("xxyy"), p=[1, 0, 1, 0]).code == 4


def test_the_search_finds_a_planted_subgroup(validate):
    rng = np.random.default_rng(0)
    a, b, c = (rng.choice(list(values), 6000) for values in ("ab", "pqr", "xyz"))
    planted = (a == "b") & (c == "z")
    p = (rng.random(6000) < np.where(planted, 0.2, 0.5)).astype(int)
    (section,) = validate("--sensitive", "a,b,c", min_group_size=30, a=a, b=b, c=c, p=p).sections("subgroups")
    least = section["rows"][0]
    assert (least["finding"], least["p_value"]) == ("selected least", 1 / 2001)
    assert {"b", "z"} <= set(least["group"].split(" & "))
    assert least["ci"][0] < 0.2 < least["ci"][1]


def test_the_adverse_impact_table(validate):
    data = rates(m=(48, 80), f=(12, 40), x=(1, 2))
    data = {"g": [*data["g"], None, None], "p": [*data["p"], 1, 0]}
    (section,) = validate("--adverse-impact", min_group_size=30, **data).sections("adverse_impact")
    rows = {row["category"]: row for row in section["rows"]}
    assert rows["f"] == {
        "category": "f",
        "applicants": 40,
        "selected": 12,
        "selection_rate": 0.3,
        "impact_ratio": 0.5,
        "below_four_fifths": True,
        "note": "",
    }
    assert (rows["m"]["below_four_fifths"], rows["(unknown)"]["applicants"]) == (False, 2)
    assert "under 2%" in rows["x"]["note"]


@pytest.mark.parametrize(
    "scores", [[1, 2, 3, 4, 5, 6], [1, 2, 3, 3, 3, 6], [6, 5, 4, 3, 2], [-1.5, 0, 0, 0.25, 7]]
)
def test_scoring_rates_count_scores_above_the_median(validate, scores):
    g = list("aaabbb")[: len(scores)]
    (section,) = validate("--adverse-impact", s=scores, g=g).sections("adverse_impact")
    above = np.array(scores) > np.median(scores)
    assert [row["scoring_rate"] for row in section["rows"][:2]] == [above[:3].mean(), above[3:].mean()]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--threshold", 5], ["fraction"]),
        (["--threshold", -0.1], ["negative"]),
        (["--threshold", "nan"], ["finite"]),
        (["--cutoff", 0.5], ["--score"]),
        (["--groups", "g"], ["COLUMN=VALUE"]),
        (["--bins", "g=young"], ["number"]),
        (["--control", "g"], ["control"]),
        (["--ci-level", 95], ["--ci-level"]),
        (["--backend", "fairlearn"], ["not offered", "one backend"]),
        (["--policy", "nowhere.yml"], ["nowhere.yml"]),
    ],
)
def test_bad_options(validate, options, words):
    assert validate(*options, **UNFAIR).refused(*words)


def test_too_many_groups_are_refused(validate):
    assert validate(g=range(10_002), p=[0, 1] * 5001).refused("10,000", "--bins")


def test_bad_input_leaves_the_output_alone(cli, tmp_path):
    out, empty = tmp_path / "report.md", tmp_path / "empty.csv"
    out.write_text("before")
    empty.write_text("g,p\n")
    for path in (empty, tmp_path / "absent.csv"):
        assert validate_file(cli, path, "--y-pred", "p", "--sensitive", "g", "--out", out).refused(path.name)
    assert out.read_text() == "before"


def test_a_crash_is_not_a_verdict(validate, monkeypatch):
    monkeypatch.setattr("fairpipe.flows.audits.validate.measure", lambda *_: 1 / 0)
    outcome = validate(**UNFAIR)
    assert (outcome.code, outcome.out) == (70, "")
    assert "Traceback" not in outcome.err


@pytest.fixture
def command(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("g,p\n" + "Zoë,1\nb,0\n" * 40, encoding="utf-8")
    return [sys.executable, "-m", "fairpipe", "validate", "--csv", path, "--y-pred", "p", "--sensitive", "g"]


@pytest.mark.slow
def test_piped_there_is_a_report_and_no_log(command, tmp_path):
    ran = subprocess.run(
        [*command, "--threshold", "0.05", "--out", tmp_path / "report.json"],
        capture_output=True,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert (ran.returncode, ran.stderr) == (1, b"")
    assert ran.stdout.startswith(b"# Fairness report")
    assert "Zoë" in ran.stdout.decode()
    assert json.loads((tmp_path / "report.json").read_bytes())["gate"]["passed"] is False


@pytest.mark.parametrize(("options", "logged"), [([], True), (["--quiet"], False)])
@pytest.mark.slow
def test_a_terminal_gets_logs_on_stderr(command, options, logged):
    screen, terminal = pty.openpty()
    with subprocess.Popen([*command, *options], stdout=terminal, stderr=subprocess.PIPE) as process:
        shown = b""
        while b"nothing was judged" not in shown:
            shown += os.read(screen, 1 << 16)
        assert (b"INFO Counted 80 rows" in process.stderr.read()) == logged
    os.close(screen)
    os.close(terminal)
    assert b"INFO" not in shown
    assert b"demographic_parity_difference" in shown


HEAVY = {"prefect", "mlflow", "great_expectations", "sklearn", "scipy", "pandas", "torch"}


@pytest.mark.parametrize(
    ("arguments", "also"),
    [
        (None, {"numpy.ma", "python_calamine"}),
        (["--help"], {"numpy", "pyarrow", "pydantic"}),
        *(([name, "--help"], {"numpy", "pyarrow"}) for name in ("llm-eval", "pipeline", "init")),
    ],
)
@pytest.mark.slow
def test_only_what_is_used_is_imported(command, arguments, also):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fairpipe", *(arguments or command[3:])],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert (ran.returncode, "typer" in imported) == (0, True)
    assert not imported & (HEAVY | also)
