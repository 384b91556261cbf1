"""No command writes over what it reads, and each finds a bad place for its output before it works."""

import json
import shutil
from pathlib import Path

import pytest

import fairpipe.fixtures
from tests import serverless
from tests.flows.support import loans

FIXTURES = Path(fairpipe.fixtures.__file__).parent
FILES = {
    "train.yml": "{data: loans.csv, sensitive: [sex], training: {target_column: y}}",
    "decided.yml": "{data: loans.csv, sensitive: [sex], predictions: {y_pred: y}}",
    "policy.yml": "rules: [{metric: demographic_parity_difference, max: 0.1}]",
    "spec.yml": "{target_kind: benchmark_dataset, data: loans.csv, axis: sex, representation: {group: sex}}",
    "audits.yml": "audits: {}",
}
VALIDATE = "validate --csv loans.csv --y-pred y --sensitive sex"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **kwargs: None)
    loans().to_csv("loans.csv", index=False)
    loans().to_parquet("loans.parquet")
    for name, text in FILES.items():
        Path(name).write_text(text)
    shutil.copytree(FIXTURES / "llm" / "refusal", "llm")
    shutil.copy("decided.yml", "config.json")
    Path("linked.csv").symlink_to("loans.csv")
    return tmp_path


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and ".fairpipe" not in path.parts
    }


@pytest.mark.parametrize(
    "line",
    [
        f"{VALIDATE} --out loans.csv",
        f"{VALIDATE} --out linked.csv",
        f"{VALIDATE} --policy policy.yml --out ./policy.yml",
        "audit --config decided.yml --out loans.csv",
        "audit --config decided.yml --out decided.yml",
        "audit --config config.json --output-dir .",
        "diagnose --config spec.yml --out loans.csv",
        "diagnose --config spec.yml --out spec.yml",
        "llm-eval --config llm/eval.yml --report-md llm/eval.yml",
        "llm-eval --config llm/eval.yml --transcripts-out llm/recording/manifest.json",
        "llm-eval --config llm/eval.yml --dry-run --out loans.parquet",
        "record --config llm/eval.yml --dry-run --out llm/eval.yml",
        "verify llm --csv loans.csv --out loans.csv",
        "deploy --pool p --file audits.yml --prefect-yaml audits.yml",
    ],
)
def test_an_input_is_never_replaced(cli, folder, line):
    before = contents(folder)
    ran = cli(*line.split())
    assert (ran.code, "which is an input" in ran.err) == (2, True), ran.err
    assert contents(folder) == before


@pytest.mark.slow
def test_an_audit_of_a_saved_model_does_not_clear_it_away(cli, folder):
    cli("audit", "--config", "train.yml", "--no-server", "--output-dir", "out")
    model = Path("out/model.skops").read_bytes()
    ran = cli("audit", "--config", "train.yml", "--model", "out/model.skops", "--output-dir", "out")
    assert (ran.code, "which is an input" in ran.err) == (2, True)
    assert Path("out/model.skops").read_bytes() == model


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{VALIDATE} --out llm", "names a folder"),
        (f"{VALIDATE} --out loans.csv/report.md", "cannot be written"),
        ("llm-eval --config llm/eval.yml --out a.json --transcripts-out a.json", "would replace --out"),
        ("llm-eval --config llm/eval.yml --output-dir o --out o/config.json", "a file of --output-dir"),
        ("llm-eval --config llm/eval.yml --output-dir o --transcripts-out o/report.json", "the report would"),
        ("llm-eval --config llm/eval.yml --output-dir llm/recording", "is not an audit's"),
    ],
)
def test_an_output_with_nowhere_to_go_is_refused(cli, folder, line, message):
    ran = cli(*line.split())
    assert (ran.code, ran.out, message in ran.err) == (2, "", True), ran.err


def test_an_earlier_report_is_replaced(cli, folder):
    Path("report.md").write_text("old")
    assert cli(*VALIDATE.split(), "--out", "report.md").out == Path("report.md").read_text()


def test_a_report_beside_the_parts_of_a_table_is_replaced(cli, folder):
    Path("parts").mkdir()
    shutil.copy("loans.parquet", "parts/one.parquet")
    line = [*VALIDATE.replace("loans.csv", "parts").split(), "--out", "parts/_report.json"]
    assert [cli(*line).code, cli(*line).code] == [0, 0]


def test_a_tilde_in_an_output_is_the_home_folder(cli, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder / "home"))
    assert cli(*VALIDATE.split(), "--out=~/report.md").out == (folder / "home" / "report.md").read_text()


def test_a_recording_made_in_the_output_folder_is_kept(folder, stub):
    stub.respond = lambda call: "Yes."
    prompts = {"template": "Hello, {sex}.", "dimensions": {"sex": ["f", "m"]}}
    keys = stub.settings(cache_dir="both") | {
        "evaluators": ["refusal_rate_disparity"],
        "counterfactual": prompts,
    }
    Path("new.yml").write_text(json.dumps(keys))
    with pytest.raises(fairpipe.FairpipeError, match="is not an audit's"):
        serverless.llm_eval(Path("new.yml"), output_dir=Path("both"))
    assert serverless.llm_eval(Path("new.yml")).metrics
    assert len(stub.calls) == 2
