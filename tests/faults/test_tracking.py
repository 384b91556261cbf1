"""The workspace, and what an audit leaves in MLflow and Prefect. `up` is in tests/deployments."""

import json
import os
import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.deployments.up import age_mlflow
from tests.flows.support import MODEL, PREDICTIONS, finish, manifest, start, task_states, write_audit


@pytest.fixture
def audit(cli, tmp_path):
    def run(config=PREDICTIONS):
        path = write_audit(tmp_path / "project", config)
        result = cli("audit", "--config", path, "--no-server", "--format", "json")
        assert result.code == 1, result.err
        result.warnings = {one["code"]: one["message"] for one in json.loads(result.out)["warnings"]}
        return result

    return run


def rows(database, sql):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql).fetchall()


def open_to_others(*paths):
    return [path.name for path in paths if path.stat().st_mode & 0o077]


def test_a_folder_made_for_the_workspace_is_closed_to_others(audit, workspace):
    workspace.mkdir()
    workspace.chmod(0o755)
    audit()
    assert open_to_others(workspace, workspace / "mlflow.db") == []


def test_a_folder_with_other_uses_stays_open_and_what_the_workspace_keeps_there_does_not(audit, workspace):
    (workspace / "mlflow-artifacts").mkdir(parents=True)
    (workspace / "notes.txt").touch()
    for folder in (workspace, workspace / "mlflow-artifacts"):
        folder.chmod(0o755)
    audit()
    own = [workspace / name for name in ("artifacts", "mlflow-artifacts", "mlflow.db")]
    assert open_to_others(workspace, *own) == [workspace.name]


def test_an_earlier_mlflows_database_is_backed_up_and_migrated(audit, workspace, monkeypatch):
    database, version = workspace / "mlflow.db", "select version_num from alembic_version"
    audit()
    current = age_mlflow(f"sqlite:///{database}")
    earlier = rows(database, version)

    def half_done(url):
        rows(url.removeprefix("sqlite:///"), "delete from runs")
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr("fairpipe.fairness.storage.tracking.database._migrate", half_done)
        assert "is unchanged" in audit().warnings["mlflow_failed"]

    result, backup = audit(), workspace / f"mlflow.db.before-{current}"
    assert "mlflow_failed" not in result.warnings
    assert (rows(database, version), rows(backup, version)) == ([(current,)], earlier)
    assert [rows(one, "select count(*) from runs") for one in (database, backup)] == [[(2,)], [(1,)]]
    assert open_to_others(backup) == []

    rows(database, "update alembic_version set version_num = 'unknown'")
    assert "a later MLflow" in audit().warnings["mlflow_failed"]


def test_mlflow_gets_paths_as_seen_from_the_config(audit, cli, workspace, tmp_path):
    audit(MODEL)
    (model,) = (workspace / "mlflow-artifacts").rglob("model.skops")
    (tmp_path / "model.skops").write_bytes(model.read_bytes())
    config = tmp_path / "project" / "audit.yml"
    cli("audit", "--config", config, "--model", tmp_path / "model.skops", "--no-server")

    params = rows(workspace / "mlflow.db", "select key, value from params")
    assert [value for key, value in params if key == "data"] == ["loans.csv"] * 2
    assert ("predictions.model", "../model.skops") in params
    tables = "params", "tags", "datasets"
    logged = [str(rows(workspace / "mlflow.db", f"select * from {table}")).encode() for table in tables]
    logged += [path.read_bytes() for path in (workspace / "mlflow-artifacts").rglob("*") if path.is_file()]
    assert not [text[:200] for text in logged if os.fsencode(tmp_path) in text]


def test_braces_in_a_name_are_no_template_under_prefect(workspace, tmp_path):
    names = "gender {v2}", "{0} {{ x }} %s }"
    (tmp_path / "people.csv").write_text("group\n" + "a\nb\n" * 50)
    axis = {
        "representation": {"group": "group"},
        "reference": {"probabilities": ["a", "b"], "source": "s", "purpose": "proxy", "population": "p"},
    }
    spec = {"target_kind": "benchmark_dataset", "data": "people.csv", "axes": dict.fromkeys(names, axis)}
    (config := tmp_path / "Spec {v2}.yml").write_text(json.dumps(spec))
    done = finish(start("diagnose", "--config", config, "--output-dir", "out", home=workspace))
    assert (done.returncode, done.stderr) == (0, "")
    states = task_states(workspace, manifest(tmp_path / "out")["prefect_run"])
    assert [states[f"compute-{name}"] for name in names] == ["Completed"] * 2


def test_the_temporary_server_wants_its_password(workspace):
    from fairpipe.flows.servers.connection import TemporaryServer

    workspace.mkdir()
    (home := workspace / "prefect").mkdir()
    server = TemporaryServer(home)
    try:
        server.wait_until_ready()
        with httpx.Client(base_url=server.api, trust_env=False, timeout=120) as api:
            logins = None, ("fairpipe", ""), tuple(server.password.split(":"))
            assert [api.post("/flows/count", auth=auth).status_code for auth in logins] == [401, 401, 200]
    finally:
        server.stop()
