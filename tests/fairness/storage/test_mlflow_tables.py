"""Rows that fairpipe writes itself must be those that MLflow's client would have."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.storage.tracking.client import ThroughClient, tracking_client
from fairpipe.fairness.storage.tracking.entries import AuditedData, MetricPoint, RunEntry, SavedModel
from fairpipe.fairness.storage.tracking.tables import workspace_tables

RUN = RunEntry(
    name='Žena\'s "run"; --',
    tags={"fairpipe.verdict": "fail", "note": "two\nlines"},
    metrics=[MetricPoint("gap", 0.3, 2000, 1), MetricPoint("gap", 0.1, 3000, 0), MetricPoint("n", 7, 1000)],
    params={"sensitive": '["race"]'},
    files={"report.json": b"{}"},
    data=AuditedData("loans.csv", "abc"),
    model=SavedModel(b"skops", ["a.Type"]),
)


def logged_twice(tracker):
    experiment_id = tracker.add_experiment("loans 100%", {"kind": "runs"})
    for _ in range(2):
        tracker.set_tag(run_id := tracker.add_run(experiment_id, RUN), "own", run_id)
    return run_id


def read_back(run_id, workspace):
    """All that MLflow's client and its database hold, but for ids, times and the workspace's place."""
    with tracking_client() as (client, _):
        run = client.get_run(run_id)
        model = client.get_logged_model(run.outputs.model_outputs[0].model_id)
        history = sorted(
            (one.step, one.timestamp, one.value) for one in client.get_metric_history(run_id, "gap")
        )
        found = client.search_runs(
            [run.info.experiment_id], "metrics.gap > 0.2 and datasets.name = 'loans.csv'"
        )
        assert (run.data.metrics, history, len(found)) == (
            {"gap": 0.3, "n": 7},
            [(0, 3000, 0.1), (1, 2000, 0.3)],
            2,
        )
        assert (run.info.run_name, run.info.status, model.status) == (RUN.name, "FINISHED", "READY")
        assert Path(client.download_artifacts(run_id, "report.json")).read_bytes() == b"{}"
    with closing(sqlite3.connect(workspace / "mlflow.db")) as database:
        rows = [row for row in database.iterdump() if row.startswith("INSERT") and "'Default'" not in row]
    files = [str(file) for file in (workspace / "mlflow-artifacts").rglob("*") if file.is_file()]
    own = rf"[0-9a-f]{{32}}|\b\d{{13}}\b|{re.escape(workspace.name)}"
    return sorted(re.sub(own, "_", line) for line in [*rows, *files])


@pytest.mark.slow
def test_the_tables_get_the_rows_and_files_that_mlflows_client_writes(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRPIPE_HOME", str(ours := tmp_path / "a folder" / "by-fairpipe"))
    with workspace_tables() as tables:
        assert tables, "MLflow has a new migration. Set REVISION to it, and see that this test passes."
        run_id = logged_twice(tables)
    written = read_back(run_id, ours)
    monkeypatch.setenv("FAIRPIPE_HOME", str(theirs := tmp_path / "a folder" / "by-mlflow"))
    with tracking_client() as (client, root):
        run_id = logged_twice(ThroughClient(client, root))
    assert written == read_back(run_id, theirs)


def test_a_run_that_is_cut_short_leaves_no_row():
    with pytest.raises(KeyboardInterrupt), workspace_tables() as tables:  # noqa: PT012
        logged_twice(tables)
        raise KeyboardInterrupt
    with workspace_tables() as tables:
        assert tables.experiment("loans 100%") is None


def test_names_that_mlflow_refuses_or_keeps_for_itself():
    with workspace_tables() as tables:
        with pytest.raises(StorageError, match="1 to 500 characters"):
            tables.add_experiment(" ", {})
        assert tables.add_experiment("Default", {}) == "0"


def test_files_that_are_kept_elsewhere_are_left_to_mlflows_client():
    with workspace_tables() as tables:
        tables.add_experiment("loans", {})
        tables.database.execute(
            "UPDATE experiments SET artifact_location = 's3://bucket' WHERE name = 'loans'"
        )
    with workspace_tables() as tables:
        assert tables is None
