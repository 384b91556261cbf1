"""`record` and `toolbench generate` are killed, or find the disk full, at each of their writes."""

import errno
import itertools
import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from fairpipe.fairness.client.calls import record, replay
from fairpipe.fairness.client.recordings.table import read_rows
from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.errors import StorageError
from tests.llm_doubles import design
from tests.toolbench_doubles import obliging, task_of

TOOLS = Path(__file__).parents[1] / "contract/samples/toolbench-1/tools.json"
NO_SPACE = os.strerror(errno.ENOSPC)
LITTER = (".tmp", ".lock")
"""Hidden drafts and locks, which a kill may leave and nothing reads."""


class Disk:
    """Calls `at_write(path)` halfway through each write to a folder, and before each rename and removal."""

    def __init__(self, monkeypatch, folder):
        self.at_write = lambda path: None
        opening = Path.open

        def watched(path, mode="r", *args, **options):
            file = opening(path, mode, *args, **options)
            if mode[0] in "wa" and path.is_relative_to(folder):
                write = file.write

                def in_halves(data):
                    write(data[: len(data) // 2])
                    file.flush()
                    self.at_write(path)
                    write(data[len(data) // 2 :])

                file.write = in_halves
            return file

        def announced(action, but):
            def act(path, *args, **options):
                if path.is_relative_to(folder) and path.exists() and not path.name.endswith(but):
                    self.at_write(path)
                return action(path, *args, **options)

            return act

        monkeypatch.setattr(Path, "open", watched)
        monkeypatch.setattr(Path, "replace", announced(Path.replace, but=()))
        monkeypatch.setattr(Path, "unlink", announced(Path.unlink, but=LITTER))


class Run:
    """A command that pays for four replies, one at a time."""

    def __init__(self, kind, folder, stub, cli):
        self.kind, self.folder, self.stub, self.cli = kind, folder, stub, cli
        model = stub.settings("openai", cache_dir="recording", concurrency=1, max_retries=0)
        if kind == "generate":
            stub.respond = lambda call: json.dumps(obliging(task_of(call)))
            config = {"catalogue": str(TOOLS), "output": "b.json", "exclude": "search_help", "case_count": 2}
            config |= {"generator": model, "reviewer": model}
            self.words = ["toolbench", "generate", "--resume"]
        else:
            stub.respond = lambda call: "Old."
            config = model | {"evaluators": "refusal_rate_disparity", "counterfactual": design(2, names=0)}
            self.words = ["record"]
        folder.mkdir()
        (folder / "run.yml").write_text(json.dumps(config))
        if kind == "refresh":
            self()
            self.words.append("--refresh")
        if kind != "generate":
            stub.respond = lambda call: f"New: {call.prompt}"
        self.start = self.copy("start")
        stub.calls.clear()

    def __call__(self):
        return self.cli(*self.words, "--config", self.folder / "run.yml", "--no-server")

    def copy(self, name):
        return shutil.copytree(self.folder, self.folder.with_name(name))

    def restore(self, copy):
        shutil.rmtree(self.folder)
        shutil.copytree(copy, self.folder)
        self.stub.calls.clear()

    def left(self):
        """The replies, the benchmark and the kinds of file."""
        files = [path for path in self.folder.rglob("*.*") if not path.name.endswith(LITTER)]
        return (
            {row["prompt"]: row["text"] for row in read_rows(self.folder / "recording")},
            [path.read_bytes() for path in self.folder.glob("b.json")],
            sorted(path.suffix for path in files),
        )


@pytest.fixture(params=["record", "refresh", "generate"])
def run(request, tmp_path, stub, cli, monkeypatch):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **options: None)
    return Run(request.param, tmp_path / "project", stub, cli)


def is_journal(path):
    return path.name.startswith(".journal")


def test_a_kill_costs_only_the_reply_being_written(run, stub, monkeypatch):
    # A kill runs no cleanup, so what it leaves is a copy of the folder at that moment.
    disk, kills = Disk(monkeypatch, run.folder), []

    def note(path):
        appending = is_journal(path) and not path.read_bytes().endswith(b"}")
        kills.append((run.copy(f"kill-{len(kills)}"), len(stub.calls) - appending))

    disk.at_write = note
    assert (run().code, len(stub.calls)) == (0, 4)
    disk.at_write, expected = lambda path: None, run.left()
    assert (len(expected[0]), {kept for _, kept in kills}) == (4, {0, 1, 2, 3, 4})
    for copy, kept in kills:
        run.restore(copy)
        if run.kind == "refresh":
            assert len({text[:3] for text in run.left()[0].values()}) == 1, copy.name
        done = run()
        assert (done.code, len(stub.calls)) == (0, 4 - kept), (copy.name, done.err)
        assert run.left() == expected, copy.name


@pytest.mark.parametrize(
    ("run", "stays_full"), [("record", True), ("refresh", False), ("generate", True)], indirect=["run"]
)
def test_a_full_disk_is_an_error_and_costs_only_the_reply_being_written(run, stub, monkeypatch, stays_full):
    disk = Disk(monkeypatch, run.folder)
    run()
    expected = run.left()
    for first in itertools.count():
        run.restore(run.start)
        writes, refused = itertools.count(), []

        def fill(path, first=first, writes=writes, refused=refused):
            if next(writes) == first or (refused and stays_full):
                refused.append(path)
                raise OSError(errno.ENOSPC, NO_SPACE)

        disk.at_write = fill
        stopped = run()
        if not refused:
            break
        assert (stopped.code, NO_SPACE in stopped.err) == (2, True), (refused, stopped.err)
        disk.at_write = lambda path: None
        assert (run().code, run.left()) == (0, expected), refused
        assert len(stub.calls) <= 4 + (stays_full and is_journal(refused[0])), refused
    assert first > 8


def test_replies_that_the_journal_could_not_take_still_reach_the_recording(tmp_path, stub, monkeypatch):
    endpoint, requests = stub.endpoint("openai", cache_dir=tmp_path), [Request(word) for word in "abcd"]
    under_way = threading.Barrier(4, timeout=30)
    stub.respond = lambda call: (under_way.wait(), call.prompt)[1]

    def fill(path):
        if is_journal(path):
            raise OSError(errno.ENOSPC, NO_SPACE)

    Disk(monkeypatch, tmp_path).at_write = fill
    with pytest.raises(StorageError, match=NO_SPACE):
        record(endpoint, requests)
    assert [reply.text for reply in replay(endpoint, requests)] == list("abcd")
