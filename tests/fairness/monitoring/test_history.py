import os
import signal
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from fairpipe.fairness.core.errors import DataError, StorageError
from fairpipe.fairness.monitoring.history.database import history_file
from fairpipe.fairness.monitoring.history.store import REQUEST, History, RecordingRequest
from tests.fairness.report.samples import gap, gated

FAILED, PASSED = gated(gap(0.3, 0.5)), gated(gap(0.49, 0.5, (0.0, 0.03)))


def test_runs_are_kept_in_order_with_their_reports_and_gaps():
    history = History("loans")
    history.add("a", PASSED, prefect_run="a", mlflow_run="m")
    history.add("b", FAILED)
    history.add_failure("c", "crashed", "Killed.\x1b[2J\nTwice.")
    History("other").add("a", FAILED)
    assert [(run.key, run.status, run.has_report) for run in history.runs()] == [
        ("c", "crashed", False),
        ("b", "fail", True),
        ("a", "pass", True),
    ]
    assert (history.report("a"), history.report("c"), history.last_finished().key) == (PASSED, None, "b")
    assert history.run("c").reason.isprintable()
    (found,) = history.gaps("b")
    assert (found.value, found.low, found.high, found.most) == pytest.approx((0.2, 0.15, 0.25, 0.05))
    assert [one.value for one in history.series(found, 10)] == [pytest.approx(0.01), pytest.approx(0.2), None]
    assert stat.S_IMODE(history_file().stat().st_mode) == 0o600


def test_a_run_that_is_added_again_is_still_one_run():
    history = History("loans")
    history.add("a", PASSED, mlflow_run="m")
    history.add_failure("a", "error", "The output folder is full.")
    assert [(run.status, run.mlflow_run) for run in history.runs()] == [("error", "m")]
    assert history.gaps("a") == []


@pytest.mark.parametrize("flaw", [{"caveat": "Test doubles."}, {"degenerate": "Nobody is selected."}])
def test_a_number_that_is_no_evidence_is_not_kept_as_a_gap(flaw):
    History("loans").add("a", gated(gap(0.5, 0.5, (0.0, 0.01), **flaw)))
    (found,) = History("loans").gaps("a")
    assert (found.value, found.low, found.high) == (None, None, None)


def test_writers_at_once_lose_nothing_though_none_finds_a_database():
    def write(number):
        for run in range(5):
            (history := History(f"audit-{number % 2}")).add(f"{number}-{run}", FAILED)
            with history.turn():
                counted = history.note("count", RecordingRequest)
                history.keep("count", RecordingRequest(due=counted.due + 1 if counted else 1))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write, range(6)))
    for history in map(History, ("audit-0", "audit-1")):
        assert history.count() == history.note("count", RecordingRequest).due == 15


@pytest.mark.slow
def test_a_kill_within_a_write_leaves_none_of_it():
    History("loans").add("whole", PASSED)
    # The report is over SQLite's cache, so part of the run is in the file when the kill comes.
    script = """if True:
        import os
        from fairpipe.fairness.monitoring.history import store as history
        history.gated_gaps = lambda report: os.kill(os.getpid(), 9)
        history.History("loans").add("torn", history.Report(title=os.urandom(3_000_000).hex()))
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert history_file().with_name("runs.db-journal").exists()
    assert [run.key for run in History("loans").runs()] == ["whole"]
    History("loans").add("next", FAILED)


def test_version_1_is_taken_over_once_and_left_as_it_is(workspace):
    (folder := workspace / "history").mkdir(parents=True)
    (folder / "loans.json").write_text(FAILED.to_json())
    os.utime(folder / "loans.json", (1e9, 1e9))
    (folder / "chat.requested").write_text("1700000000")
    (folder / "torn.json").write_text("{")
    history = History("loans")
    assert [(run.status, run.ended.timestamp()) for run in history.runs()] == [("fail", 1e9)]
    assert history.last_run() == FAILED
    assert History("chat").note(REQUEST, RecordingRequest).due == 1_700_000_000
    with pytest.raises(DataError, match="damaged"):
        History("torn").last_run()
    history.remember(PASSED)
    assert (history.last_run(), history.count()) == (PASSED, 1)
    assert (folder / "loans.json").read_text() == FAILED.to_json()


def test_a_newer_or_damaged_history_is_refused_and_not_replaced():
    History("loans").add("a", PASSED)
    with closing(sqlite3.connect(history_file())) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(StorageError, match="newer fairpipe"):
        History("loans").runs()
    history_file().write_text(text := "no database " * 100)
    with pytest.raises(StorageError, match="restore it"):
        History("loans").add("b", PASSED)
    assert history_file().read_text() == text
