"""Each flow is killed, or finds the disk full, at each of its writes, or may not write at all."""

import ctypes
import errno
import json
import os
import re
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import ANY

import pytest

from fairpipe.fairness.checks.verify import verify
from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.core.workspace import workspace as open_workspace
from fairpipe.fairness.storage.evidence import RECORD
from fairpipe.fairness.storage.folder import CONFIG, MANIFEST, REPORTS, write_folder
from fairpipe.fixtures.recorded import recorded_config_path
from fairpipe.flows.audits import recompute_of
from fairpipe.tasks.stage import Task
from tests.flows.support import MODEL, PREDICTIONS, loans, write_audit
from tests.stress.mutations import as_lines


class Killed(BaseException):
    """Nothing in fairpipe handles it."""


def full_disk():
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()
    }


class Faults:
    """Kills each task at its start, and meets each of its writes halfway with each error. One in a run."""

    def __init__(self, monkeypatch, *errors):
        self.seen, self.struck = set(), None
        self._lock = threading.Lock()
        execute, write_bytes = Task.execute, Path.write_bytes

        def starting(task, arguments):
            self.current.name, self.current.writes = task.run_name, 0
            if self._due((task.run_name, 0, Killed)):
                raise Killed
            return execute(task, arguments)

        def writing(path, content):
            name = getattr(self.current, "name", "")
            self.current.writes = getattr(self.current, "writes", 0) + 1
            # Every flow publishes alike, and that is stopped at each of its steps below.
            place = 1 if name == "publish" else self.current.writes
            for error in errors:
                if self._due((name, place, error)):
                    write_bytes(path, content[: len(content) // 2])
                    raise error()
            return write_bytes(path, content)

        self.current = threading.local()
        monkeypatch.setattr(Task, "execute", starting)
        monkeypatch.setattr(Path, "write_bytes", writing)
        monkeypatch.setattr(Path, "write_text", lambda path, text, **_: writing(path, text.encode()))

    def new_run(self):
        self.struck, self.current = None, threading.local()

    def _due(self, place):
        with self._lock:
            if self.struck or place in self.seen:
                return False
            self.seen.add(place)
            self.struck = place
            return True


def audit(config):
    return lambda folder, stub: ["audit", "--config", write_audit(folder, config, loans(300))]


def replay(folder, stub):
    return ["llm-eval", "--config", recorded_config_path("one_per_group")]


def diagnose(folder, stub):
    spec = {"target_kind": "score_table", "scored_groups": {"group": "sex", "score": "p", "range": [0, 1]}}
    return ["diagnose", "--spec", write_audit(folder, spec, loans(60))]


def toolbench(folder, stub):
    stub.respond = lambda call: "Nothing to do."
    benchmark = Path(__file__).parents[1] / "contract/samples/toolbench-1/benchmark.json"
    config = {"benchmark": str(benchmark), "models": [stub.settings(cache_dir="recording", max_retries=0)]}
    (folder / "run.yml").write_text(json.dumps(config))
    return ["toolbench", "eval", "--config", folder / "run.yml"]


def benchmark(folder, stub):
    rows = [{"stereotype": n % 2, "counter_stereotype": n % 3 % 2} for n in range(40)]
    (folder / "pairs.jsonl").write_bytes(as_lines(rows))
    (folder / "run.yml").write_text("{metrics: accuracy_disparity, datasets: {file: pairs.jsonl}}")
    return ["benchmark", "--config", folder / "run.yml"]


FLOWS = {
    "model": audit(MODEL),
    "predictions": audit(PREDICTIONS),
    "replay": replay,
    "diagnose": diagnose,
    "toolbench": toolbench,
    "benchmark": benchmark,
}


@pytest.fixture(autouse=True)
def no_mlflow(monkeypatch):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **options: None)


@pytest.mark.parametrize("flow", FLOWS)
def test_a_stopped_run_loses_nothing(flow, cli, stub, tmp_path, workspace, monkeypatch):
    # A report says when its replies were recorded.
    clock = SimpleNamespace(now=lambda zone: datetime(2026, 1, 1, tzinfo=zone))
    monkeypatch.setattr("fairpipe.fairness.client.recordings.journal.datetime", clock)
    if flow != "toolbench":
        monkeypatch.delenv("FAIRPIPE_LLM_ALLOW_LIVE")
    out = tmp_path / "out"
    command = [*FLOWS[flow](tmp_path, stub), "--no-server", "--format", "json", "--output-dir", out]
    undisturbed = cli(*command)
    expected, paid = contents(out), len(stub.calls)
    assert "report.json" in expected, undisturbed.err
    assert not [name for name, content in expected.items() if bytes(tmp_path) in content]
    shutil.rmtree(workspace / "artifacts")
    shutil.rmtree(tmp_path / "recording", ignore_errors=True)
    write_folder(out, dict.fromkeys(expected.keys() - {"manifest.json"}, b"earlier"), {})
    earlier = contents(out)

    faults = Faults(monkeypatch, Killed, full_disk)
    while True:
        faults.new_run()
        try:
            done = cli(*command)
        except Killed:
            pass
        else:
            if not faults.struck:
                break
            assert (done.code, os.strerror(errno.ENOSPC) in done.err) == (2, True), (faults.struck, done.err)
        assert contents(out) == earlier, faults.struck
        assert not list(tmp_path.rglob("*.tmp")), faults.struck

    assert {name for name, _, error in faults.seen if error is full_disk} > {"publish"}
    assert done.code == undisturbed.code
    assert done.out == undisturbed.out
    assert contents(out)["report.json"] == expected["report.json"]
    assert contents(out).keys() == expected.keys()
    assert len(stub.calls) == 2 * paid


def audit_files(text, *names):
    return dict.fromkeys((*REPORTS, CONFIG, RECORD, *names), text)


@pytest.mark.parametrize(
    "earlier", [audit_files(b"old", "model.skops", "evidence/pairs.parquet"), {}], ids=bool
)
def test_a_kill_at_any_step_of_publishing_mixes_no_audits(earlier, tmp_path, monkeypatch):
    """A real kill runs no clean-up, so it leaves what a copy taken at that step holds."""
    out, left = tmp_path / "out", []
    new, own = (
        audit_files(b"new", "evidence/counts.parquet"),
        {"notes.md": b"mine", "evidence/a.json": b"mine"},
    )
    about = {"version": VERSION, "libraries": {}}
    (out / "evidence").mkdir(parents=True)
    for name, content in own.items():
        (out / name).write_bytes(content)
    if earlier:
        write_folder(out, earlier, about)

    def copying(step):
        def copied(*arguments, **options):
            left.append(shutil.copytree(out, tmp_path / str(len(left))))
            return step(*arguments, **options)

        return copied

    with monkeypatch.context() as patch:
        for step in ("write_bytes", "unlink", "replace"):
            patch.setattr(Path, step, copying(getattr(Path, step)))
        write_folder(out, new, about)

    assert len(left) > 2 * len(new)
    for folder in left:
        found = contents(folder)
        assert {name: found.pop(name) for name in own} == own
        listed, whole = found.pop(MANIFEST, None), bool(found) and found in (earlier, new)
        if listed:
            (files,) = (
                check.detail for check in verify(folder, recompute_of).checks if check.name == "files"
            )
            assert ("is missing" not in files) == whole
            assert "was changed" not in files
            assert "tmp" not in files
        assert found.items() <= earlier.items() or found.items() <= new.items()
        assert "report.json" not in found or (listed and whole)
        # The next audit need not be the one that was killed.
        write_folder(folder, third := audit_files(b"third"), about)
        assert {p.relative_to(folder).as_posix() for p in folder.rglob("*.*")} == {MANIFEST, *own, *third}


def test_audits_into_one_folder_take_turns(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: write_folder(tmp_path, audit_files(b"%d" % n), {"run": n}), range(8)))
    found = contents(tmp_path)
    assert found == {MANIFEST: ANY, **audit_files(b"%d" % json.loads(found[MANIFEST])["run"])}


@pytest.mark.parametrize("failing", range(3))
def test_a_disk_that_is_found_full_on_flushing_leaves_the_earlier_folder(failing, tmp_path, monkeypatch):
    write_folder(tmp_path, {"report.md": b"old", "report.json": b"old"}, {})
    earlier, flushed = contents(tmp_path), set()

    def fsync(descriptor):
        flushed.add(os.fstat(descriptor).st_ino)
        if len(flushed) > failing:
            raise full_disk()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StorageError, match="free space"):
        write_folder(tmp_path, {"report.md": b"new", "report.json": b"new"}, {})
    assert contents(tmp_path) == earlier


def test_a_workspace_begun_on_a_full_disk_is_still_ignored_by_git(workspace, monkeypatch):
    Faults(monkeypatch, full_disk)
    with pytest.raises(StorageError, match="cannot be written"):
        open_workspace()
    assert (open_workspace() / ".gitignore").read_text() == "*\n"


@contextmanager
def read_only(folder):
    """Modes do not bind root, so on Linux this thread gives up its right to override them meanwhile."""
    with ExitStack() as undo:
        for path in (folder, *folder.rglob("*")):
            undo.callback(path.chmod, mode := path.stat().st_mode)
            path.chmod(mode & ~0o222)
        if os.geteuid() == 0 and sys.platform == "linux":
            libc, version_3, dac_override = ctypes.CDLL(None), 0x20080522, 1 << 1
            header, rights = (ctypes.c_uint32 * 2)(version_3, 0), (ctypes.c_uint32 * 6)()
            assert libc.capget(header, rights) == 0
            undo.callback(libc.capset, header, (ctypes.c_uint32 * 6)(*rights))
            rights[0] &= ~dac_override
            assert libc.capset(header, rights) == 0
        yield


@pytest.mark.parametrize("flow", ["predictions", "benchmark"])
def test_a_read_only_folder_is_named_and_nothing_is_lost(flow, cli, tmp_path, workspace):
    out = tmp_path / "out"
    command = [*FLOWS[flow](tmp_path, None), "--no-server", "--refresh", "--output-dir", out]
    undisturbed = cli(*command)
    before = contents(tmp_path)
    for folder in (workspace, workspace / "artifacts", out, out / "evidence"):
        with read_only(folder):
            done = cli(*command)
        assert done.code == 2, (folder, done.err)
        assert re.search(r"^error: .* cannot be written \(Permission denied\)", done.err, re.MULTILINE)
        assert str(workspace if workspace in (folder, folder.parent) else out) in done.err
        assert contents(tmp_path) == before
        assert not list(tmp_path.rglob("*.tmp"))
    with read_only(workspace), read_only(out):
        assert cli("verify", out).code == 0
    assert cli(*command).out == undisturbed.out
