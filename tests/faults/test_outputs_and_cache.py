"""An audit loses none of the user's files, opens none to others, and keeps no rows for ever."""

import json
import os
import shutil
import stat
import time
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[1] / "contract" / "samples"
AUDIT = ["audit", "--config", "audit.yml", "--no-server"]
INTO_OUT = [*AUDIT, "--output-dir", "out"]
DAY = 86_400


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **options: None)
    Path("hires.csv").write_text("sex,hired\n" + "f,1\nf,0\nm,1\nm,0\n" * 500)
    Path("audit.yml").write_text("{data: hires.csv, sensitive: [sex], predictions: {y_pred: hired}}")
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("after_an_audit", [False, True])
@pytest.mark.parametrize(
    "name", ["config.json", "report.md", "report.json", "report.html", "evidence/counts.parquet"]
)
def test_the_users_own_file_in_the_output_folder_is_not_replaced(cli, name, after_an_audit):
    if after_an_audit:
        cli(*INTO_OUT)
    Path("out/evidence").mkdir(parents=True, exist_ok=True)
    Path("out", name).write_text('{"mine": true}')
    before = contents("out")
    ran = cli(*INTO_OUT)
    assert (ran.code, name in ran.err, contents("out")) == (2, True, before)


def test_an_audit_replaces_an_earlier_one_and_runs_from_its_edited_config(cli):
    assert [cli(*INTO_OUT).code, cli(*INTO_OUT, "--out", "out/report.md").code] == [0, 0]
    config = Path("out/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"validation_threshold": 0.07}))
    assert cli("audit", "--config", config, "--no-server", "--output-dir", "out").code == 0
    assert (cli(*INTO_OUT).code, cli("verify", "out").code) == (0, 0)


def test_a_file_beside_the_audit_is_named_and_fails_nothing(cli):
    Path("model.skops").write_text("the user's")
    assert cli(*AUDIT, "--output-dir", ".").code == 0
    ran = cli("verify", ".", "--csv", "hires.csv")
    assert (ran.code, "no part of the audit" in ran.out, "model.skops" in ran.out) == (0, True, True)


@pytest.mark.parametrize("kept", [0o600, 0o640, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(cli, kept):
    line = [*INTO_OUT, "--out", "copy.md"]
    cli(*line)
    written = [Path("copy.md"), *contents("out")]
    assert set(map(mode, written)) == {0o644}
    for path in written:
        path.chmod(kept)
    assert cli(*line).code == 0
    assert set(map(mode, written)) == {kept}


@pytest.fixture
def record(cli, stub):
    def run(*options, **more):
        design = {"template": "Hello, {sex}.", "dimensions": {"sex": ["f", "m"]}}
        keys = {"evaluators": ["refusal_rate_disparity"], "counterfactual": design}
        Path("eval.yml").write_text(json.dumps(stub.settings("openai", **keys, **more)))
        assert cli("record", "--config", "eval.yml", "--no-server", *options).code == 0

    return run


def test_a_recording_that_is_made_again_keeps_its_mode(record):
    record(cache_dir="kept")
    for path in (before := contents("kept")):
        path.chmod(0o600)
    record("--refresh", cache_dir="kept")
    assert contents("kept").keys() != before.keys()
    assert set(map(mode, contents("kept"))) == {0o600}


def age(paths, days):
    for path in paths:
        os.utime(path, (time.time() - days * DAY,) * 2)


def test_the_cache_is_its_owners_alone_and_drops_what_is_unused(cli, workspace):
    (cache := workspace / "artifacts").mkdir(parents=True)
    cli(*AUDIT)
    first = set(cache.iterdir())
    assert (mode(cache), set(map(mode, first))) == (0o700, {0o600})
    age(first, 29)
    for path in first:
        path.chmod(0o644)
    cli(*AUDIT)
    assert all(path.stat().st_mtime > time.time() - DAY and mode(path) == 0o600 for path in first)
    age(first, 31)
    Path("hires.csv").write_text("sex,hired\n" + "f,1\nf,0\nm,1\nm,0\n" * 501)
    cli(*AUDIT)
    assert len(set(cache.iterdir()) - first) == len(list(cache.iterdir())) == len(first)


def test_the_cache_is_shown_and_cleared_and_recordings_stay(cli, record, workspace):
    record()
    cli(*AUDIT)
    recordings, count = contents(workspace / "recordings"), len(contents(workspace / "artifacts"))
    age(recordings, 400)
    (workspace / "artifacts" / "notes.txt").write_text("the user's")
    assert f"has {count} files" in cli("cache").out
    assert f"Removed {count} files" in cli("cache", "--clear").out
    assert [path.name for path in contents(workspace / "artifacts")] == ["notes.txt"]
    assert (contents(workspace / "recordings"), mode(workspace / "recordings")) == (recordings, 0o700)


@pytest.mark.parametrize("sample", ["audit-2-thin", "audit-2-llm"])
def test_an_earlier_pass_that_would_not_pass_today_is_no_mismatch(cli, sample):
    ran = cli("verify", SAMPLES / sample, "--format", "json")
    found = json.loads(ran.out)
    (warning,) = found["warnings"]
    assert (ran.code, warning["code"]) == (7, "verdict_superseded")
    assert all(words in warning["message"] for words in ("intact", "was pass", "gives inconclusive"))
    assert "differs" not in {row["outcome"] for row in found["sections"][0]["rows"]}


def test_an_earlier_audit_that_was_edited_is_still_a_mismatch(cli):
    report = shutil.copytree(SAMPLES / "audit-2-thin", Path("old")) / "report.json"
    report.write_text(report.read_text().replace("0.0333", "0.0111"))
    ran = cli("verify", "old")
    assert (ran.code, "intact" in ran.out) == (6, False)
