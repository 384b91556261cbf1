"""What the user says is what is done, at every entrance."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_command

from fairpipe import (
    FairnessAnalyzer,
    FairpipeError,
    MetricResult,
    Report,
    assert_fairness,
    assert_llm_fairness,
    load_config,
)
from fairpipe.cli import action
from fairpipe.cli.app import application
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.service.limits import Limits
from fairpipe.flows import service
from tests.validating import Outcome, rates, validate_file

GAP, RATIO = "demographic_parity_difference", "demographic_parity_ratio"
CLOSE = rates(a=(1000, 2000), b=(860, 2000))
"""A gap of 0.07, and a ratio of 0.86."""
BOTH = ("--metric", GAP, "--threshold", "5%", "--metric", RATIO, "--threshold", 0.8)
TWO_RULES = [(GAP, "fail"), (RATIO, "pass")]


def verdicts(report):
    return [(rule["metric"], rule["status"]) for rule in report["gate"]["rules"]]


@pytest.fixture
def audit(cli, tmp_path, tmp_path_factory, monkeypatch):
    """Runs `audit` on a config's text, and on columns given by keyword."""
    # One workspace for all, since a new one spends seconds on MLflow's database.
    monkeypatch.setenv("FAIRPIPE_HOME", str(tmp_path_factory.getbasetemp() / "entrances"))

    def run(config, *options, **columns):
        if columns:
            pd.DataFrame(columns).to_csv(tmp_path / "rows.csv", index=False)
        (path := tmp_path / "audit.yml").write_text(("data: rows.csv\n" if columns else "") + config)
        return Outcome(**vars(cli("audit", "--config", path, "--no-server", "--format", "json", *options)))

    return run


@pytest.fixture
def post(tmp_path):
    """What a worker of the REST service makes of a body for /validate."""

    def run(body):
        (tmp_path / "body").write_text(body if isinstance(body, str) else json.dumps(body))
        return service.validate(tmp_path, Limits(None, 1 << 20, 1 << 32, 60, 1))

    return run


@pytest.fixture
def step(tmp_path, monkeypatch, capsys):
    """The Action's exit code and report, for inputs and columns."""

    def run(inputs, **columns):
        pd.DataFrame(columns).to_csv(tmp_path / "rows.csv", index=False)
        given = {"csv": tmp_path / "rows.csv", "y_pred": "p", "sensitive": "g", **inputs}
        with monkeypatch.context() as patch:
            for name, value in given.items():
                patch.setenv(f"FAIRPIPE_INPUT_{name.upper()}", str(value))
            for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"):
                patch.setenv(name, str(tmp_path / name))
            patch.setenv("RUNNER_TEMP", str(tmp_path))
            code = action._main()
        assert code not in (2, 70), capsys.readouterr()
        markdown = (tmp_path / "GITHUB_OUTPUT").read_text().rpartition("report-path=")[2].strip()
        return code, json.loads(Path(markdown).with_suffix(".json").read_text())

    return run


def test_each_pair_of_metric_and_threshold_is_a_rule(validate, post, step):
    outcome = validate(*BOTH, **CLOSE)
    assert (outcome.code, verdicts(outcome.report)) == (1, TWO_RULES)
    body = {"y_pred": CLOSE["p"], "sensitive": CLOSE["g"], "metric": [GAP, RATIO], "threshold": ["5%", 0.8]}
    assert verdicts(post(body)) == TWO_RULES
    code, report = step({"metric": f"{GAP}\n{RATIO}", "threshold": "5 %, 0.8"}, **CLOSE)
    assert (code, verdicts(report)) == (1, TWO_RULES)
    report = FairnessAnalyzer().report(y_pred=CLOSE["p"], sensitive=CLOSE["g"])
    with pytest.raises(AssertionError, match=GAP):
        assert_fairness(report, ["5%", 0.8], metric=[GAP, RATIO])
    assert len(assert_fairness(report, ["10%", 0.8], metric=[GAP, RATIO]).rules) == 2


@pytest.mark.parametrize(
    "options",
    [
        ("--metric", GAP, "--metric", RATIO, "--threshold", 0.1),
        ("--threshold", 0.05, "--metric", RATIO, "--threshold", 0.8),
        ("--threshold", 0.05, "--threshold", 0.5),
    ],
)
def test_thresholds_that_do_not_pair_are_refused(validate, options):
    assert validate(*options, **CLOSE).refused("--threshold", "--metric")


@pytest.mark.slow
def test_a_percentage_in_a_config(audit):
    config = "sensitive: g\npredictions: {y_pred: p}\nvalidation_threshold: "
    assert [audit(config + bound, **CLOSE).code for bound in ("5%", "10%", "five")] == [1, 0, 2]


def test_two_controls_make_the_strata_of_both(validate, audit, step):
    # Within each of the four strata the groups' rates are equal. Within `b` alone they are not.
    rows = [
        (group, a, b, int(row < size * (0.8 if a == "x" else 0.2)))
        for a in "xy"
        for b in "uv"
        for group, size in zip("mf", (900, 300) if a == "x" else (300, 900), strict=True)
        for row in range(size)
    ]
    columns = dict(zip("gabp", zip(*rows, strict=True), strict=True))
    assert validate("--control", "b", **columns).metric()["value"] == pytest.approx(0.3)
    frame = pd.DataFrame(columns)
    found = [
        validate("--control", "a", "--control", "b", **columns).metric(),
        audit("sensitive: g\ncontrol: [a, b]\npredictions: {y_pred: p}", **columns).metric(),
        step({"control": "a, b"}, **columns)[1]["metrics"][0],
    ]
    assert [(m["value"], m["details"]["control"]) for m in found] == [(pytest.approx(0), "a & b")] * 3
    bound = FairnessAnalyzer.from_dataframe(frame, "p", "g", control=["a", "b"])
    loose = FairnessAnalyzer(control=frame[["a", "b"]])
    assert bound.demographic_parity_difference().value == pytest.approx(0)
    assert loose.demographic_parity_difference(frame.p, frame.g).value == pytest.approx(0)


def commands(command, path=()):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


@pytest.mark.slow
def test_no_command_takes_two_values_for_one_option(cli):
    tried = 0
    for path, command in commands(get_command(application())):
        for option in command.params:
            if option.opts[0].startswith("--") and not (option.multiple or option.is_flag):
                done = cli(*path, option.opts[0], "1", f"{option.opts[-1]}=2")
                assert Outcome(**vars(done)).refused(option.opts[0], "twice"), (path, option.opts)
                tried += 1
    assert tried > 100


def test_an_option_may_be_repeated_with_one_value(validate):
    assert validate("--threshold", 0.1, "--threshold", 0.1, "--y-pred=p", **CLOSE).code == 0


@pytest.mark.parametrize(
    "keys",
    [
        "sensitive: p",
        "groups: {g: [a], g: [b]}",
        "groups: {g: [a, b], G: [b]}",
        "pipeline: [{transformer: InstanceReweighting, params: {benchmarks: {1: 2, 1.0: 3}}}]",
    ],
)
def test_a_key_twice_in_a_config(audit, keys):
    assert audit(f"sensitive: g\npredictions: {{y_pred: p}}\n{keys}", **CLOSE).refused("twice")


def test_a_key_twice_in_a_body(post):
    with pytest.raises(FairpipeError, match="'threshold' twice"):
        post('{"y_pred": [1], "sensitive": ["a"], "threshold": 0.05, "threshold": 0.5}')


@pytest.mark.parametrize("name", ["1.10", "no", "007", "true", "TRUE", "1e3", "+5", ".5", "2024"])
def test_a_name_in_yaml_is_the_text_as_typed(name):
    config = load_config(
        text=f"""
        sensitive: {name}
        groups: {{{name}: [{name}, null]}}
        sheet: {name}
        control: null
        policy: {{rules: [{{metric: {GAP}, max: 1e-1, attribute: {name}}}]}}
        profiles:
          one:
            positive_label: {name}
            training:
              target_column: {name}
              params: {{C: 1.10, fit_intercept: true, class_weight: {{0: 1}}}}
        """,
        profile="one",
    )
    rule = config.policy.rules[0]
    assert {config.positive_label, config.sheet, config.training.target_column, rule.attribute} == {name}
    assert (config.sensitive, config.groups, config.control) == ([name], {name: [name, "null"]}, None)
    assert (rule.max, config.training.params) == (
        0.1,
        {"C": 1.1, "fit_intercept": True, "class_weight": {0: 1}},
    )


def test_groups_that_differ_only_as_text(audit):
    columns = rates(**{"1.1": (100, 200), "1.10": (20, 200), "no": (100, 200)})
    outcome = audit("sensitive: g\ngroups: {g: [1.10, no]}\npredictions: {y_pred: p}", **columns)
    assert (outcome.code, set(outcome.groups())) == (1, {"1.10", "no"})


def test_lower_is_better_at_every_entrance(audit, post, step, cli, tmp_path):
    denied, config = rates(a=(140, 200), b=(170, 200)), "sensitive: g\npredictions: {y_pred: p}\n"
    reports = [
        audit(config + "lower_is_better: true", **denied).report,
        audit(config, "--lower-is-better", "--output-dir", tmp_path / "out", **denied).report,
        post({"y_pred": denied["p"], "sensitive": denied["g"], "lower_is_better": True}),
        step({"lower_is_better": "true"}, **denied)[1],
        FairnessAnalyzer(lower_is_better=True).report(None, denied["p"], denied["g"]).model_dump(),
    ]
    found = [m["value"] for report in reports for m in report["metrics"] if m["metric"] == RATIO]
    assert found == [pytest.approx(30 / 60)] * 5
    assert cli("verify", tmp_path / "out", "--data", tmp_path / "rows.csv").code == 0


def test_several_labels_mean_selected(validate, audit, post):
    a = ["hired"] * 20 + ["offered"] * 30 + ["rejected"] * 50
    b = ["hired"] * 20 + ["yes, later"] * 10 + ["rejected"] * 70
    columns = {"g": ["a"] * 100 + ["b"] * 100, "p": a + b}
    labels = ["hired", "offered", "yes, later"]
    found = [
        validate(*(part for label in labels for part in ("--positive-label", label)), **columns).metric(),
        validate("--positive-label", "hired,offered", "--positive-label", labels[2], **columns).metric(),
        audit(f"sensitive: g\npositive_label: {labels}\npredictions: {{y_pred: p}}", **columns).metric(),
        post({"y_pred": a + b, "sensitive": columns["g"], "positive_label": labels})["metrics"][0],
        FairnessAnalyzer(positive_label=labels)
        .demographic_parity_difference(a + b, columns["g"])
        .model_dump(),
    ]
    assert [metric["value"] for metric in found] == [pytest.approx(0.2)] * 5
    assert validate("--positive-label", "hired,oferred", **columns).refused("'oferred'", "'offered'")


@pytest.mark.parametrize("word", ["Unknown", "#DIV/0!", "\\N"])
def test_a_decision_that_is_not_known_is_no_rejection(validate, word):
    columns = {
        "g": ["a"] * 1000 + ["b"] * 1000,
        "p": ["approved", "declined"] * 500 + ["approved", word] * 500,
    }
    outcome = validate("--positive-label", "approved", "--threshold", 0.05, **columns)
    assert outcome.code == 1
    assert "500 rows" in outcome.warning("blank_predictions")


def test_a_wide_tie_at_the_top_k_cannot_make_a_pass(validate):
    # All 200 of the best are in one group, and whoever fills the last ten places, the gap is near 0.2.
    columns = {"g": ["a"] * 1000 + ["b"] * 1000, "s": [5] * 200 + [4] * 300 + [1] * 500 + [4, 1] * 500}
    outcome = validate("--top-k", 210, "--threshold", 0.05, **columns)
    assert (outcome.code, outcome.report["gate"]["rules"][0]["reason"]) == (5, "top_k_ties")
    assert validate("--top-k", 1000, "--threshold", 0.05, **columns).code == 0


def test_thin_evidence_stops_a_pass_at_every_entrance(validate, post, step):
    thin = rates(a=(15, 30), b=(14, 30))
    assert validate("--threshold", 0.05, **thin).code == 5
    assert (
        post({"y_pred": thin["p"], "sensitive": thin["g"], "threshold": 0.05})["gate_status"]
        == "inconclusive"
    )
    assert step({"fail_on_violation": "false", "with_ci": "false"}, **thin)[0] == 5
    for with_ci in (True, False):
        measure = FairnessAnalyzer(with_ci=with_ci).demographic_parity_difference
        with pytest.raises(AssertionError, match="too little data"):
            assert_fairness(measure(thin["p"], thin["g"]), 0.05)
        assert assert_fairness(measure(thin["p"] * 50, thin["g"] * 50), 0.05).passed


def test_an_assertion_reads_a_threshold_as_the_command_does():
    with pytest.raises(AssertionError, match=r"at least 0\.9"):
        assert_fairness(MetricResult(metric="overall_pass_rate", value=0.2, ci=(0.19, 0.21)), 0.9)
    result = MetricResult(metric="refusal_rate_disparity", value=0.04, ci=(0, 0.08), neutral=0)
    assert assert_llm_fairness(Report(metrics=[result]), 0.05).passed
    strict = Policy(rules=[{"metric": result.metric, "max": 0.5}], decide="interval")
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_llm_fairness(Report(metrics=[result]).gated(strict), 0.05)


def test_an_option_with_nothing_to_act_on_is_named(audit):
    config = "sensitive: g\npredictions: {y_pred: p}\nbenchmarks: {g: {a: 0.5, b: 0.5}}"
    said = audit(config, "--train-size", 0.5, **CLOSE).warning("unused_key")
    assert "benchmarks" in said
    assert "--train-size" in said


def test_how_a_table_is_read_reaches_the_cache_the_folder_and_verify(audit, cli, tmp_path):
    book, config = (
        tmp_path / "book.xlsx",
        "data: book.xlsx\nsensitive: g\npredictions: {score: s, cutoff: 660}\n",
    )
    with pd.ExcelWriter(book) as writer:
        for sheet, low in (("2023", 50), ("2024", 80)):
            scores = [600] * 50 + [700] * 50 + [600] * low + [700] * (100 - low)
            pd.DataFrame({"g": ["a"] * 100 + ["b"] * 100, "s": scores}).to_excel(
                writer, sheet_name=sheet, index=False
            )
    assert audit(config).refused("--sheet")
    assert audit(config + "sheet: 2023").metric()["value"] == 0
    options = "--sheet", 2024, "--missing", "g=x", "--output-dir", tmp_path / "out"
    assert audit(config + "sheet: 2023", *options).metric()["value"] == pytest.approx(0.3)
    saved = json.loads((tmp_path / "out/config.json").read_text())
    assert (saved["sheet"], saved["missing"]) == ("2024", {"g": ["x"]})
    assert cli("verify", tmp_path / "out", "--data", book).code == 0
    options = "--score", "s", "--cutoff", 660, "--sensitive", "g", "--sheet", 2024
    assert validate_file(cli, book, *options).report["provenance"]["sheet"] == "2024"


def test_codes_for_no_value_at_every_entrance(validate, audit, post, step):
    columns = {"g": ["a"] * 100 + ["b"] * 200, "p": [1, 0] * 100 + [9] * 100}
    frame = pd.DataFrame(columns)
    found = [
        validate("--missing", "p=9", **columns).metric(),
        audit("sensitive: g\npredictions: {y_pred: p}\nmissing: {p: 9}", **columns).metric(),
        post({"y_pred": columns["p"], "sensitive": columns["g"], "missing": {"y_pred": [9]}})["metrics"][0],
        step({"missing": "p=9"}, **columns)[1]["metrics"][0],
        FairnessAnalyzer.from_dataframe(frame, "p", "g", missing={"p": [9]}).report().metrics[0].model_dump(),
    ]
    assert [(metric["value"], metric["n_per_group"]) for metric in found] == [(0, {"a": 100, "b": 100})] * 5


LOUD = """
import ctypes, os
from sklearn.linear_model import LogisticRegression

print("on import")

class Loud(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        print("from Python")
        os.write(1, b"from a child\\n")
        ctypes.CDLL(None).puts(b"from C, buffered")
        return super().fit(X, y, sample_weight)
"""


def command(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "fairpipe", *map(str, arguments)], text=True, **options)


@pytest.mark.slow
def test_an_estimator_that_prints_leaves_stdout_to_the_report(tmp_path):
    (tmp_path / "loud.py").write_text(LOUD)
    rows = "".join(f"{'ab'[i % 2]},{i % 7},{int(i % 7 + i % 5 > 4)}\n" for i in range(600))
    (tmp_path / "rows.csv").write_text("g,x,y\n" + rows)
    config = "data: rows.csv\nsensitive: g\ntraining: {target_column: y, estimator: loud.Loud}"
    (tmp_path / "audit.yml").write_text(config)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    options = "--config", tmp_path / "audit.yml", "--no-server", "--format", "json"
    done = command("audit", *options, capture_output=True, env=os.environ | {"PYTHONPATH": path})
    assert "from Python" in done.stderr, done.stderr
    assert json.loads(done.stdout)["gate"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")
@pytest.mark.slow
def test_stdout_on_a_full_disk(tmp_path):
    pd.DataFrame(CLOSE).to_csv(tmp_path / "rows.csv", index=False)
    check = "validate", "--csv", tmp_path / "rows.csv", "--y-pred", "p", "--sensitive", "g"
    with Path("/dev/full").open("w") as full:
        for arguments in (check, ["version"]):
            done = command(*arguments, stdout=full, stderr=subprocess.PIPE)
            assert Outcome(done.returncode, "", done.stderr).refused("cannot be written", "space")
        assert command(*check, stdout=full, stderr=full).returncode == 2
