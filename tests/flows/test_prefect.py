"""The flows under Prefect. Servers are slow to start, so these tests share one workspace and few servers."""

import asyncio
import json
import logging
import os
import socket
import time
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest

from fairpipe import flows
from fairpipe.fairness.core.errors import ConfigError, DataValidationError
from fairpipe.fairness.core.metric_registry import one_rule
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.data.opening import load_data
from fairpipe.fairness.report.model import Report
from fairpipe.flows.servers.connection import connected, send_queued, temporary_server
from fairpipe.integration import execute_workflow
from fairpipe.tasks.verdict import gate
from tests.flows.support import (
    MODEL,
    MODEL_STAGES,
    PREDICTIONS,
    SECRET,
    finish,
    loans,
    manifest,
    query,
    start,
    task_states,
    write_audit,
)

ALWAYS_RUN = {"gate": "GateFailed", "publish": "Completed"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("prefect runs") / ".fairpipe"


@pytest.fixture(autouse=True)
def workspace(home, monkeypatch):
    monkeypatch.setenv("FAIRPIPE_HOME", str(home))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(scope="module")
def first_runs(home):
    """Four commands started at once in a fresh workspace, with no server running."""
    configs = {
        "model": MODEL,
        "fail": PREDICTIONS,
        "pass": {**PREDICTIONS, "validation_threshold": 0.9},
        "undefined": {**PREDICTIONS, "sensitive": ["x"]},
    }
    runs = {}
    for name, config in configs.items():
        path = write_audit(home.parent / name, config)
        runs[name] = SimpleNamespace(config=path, out=path.parent / "out")
    processes = [
        start("audit", "--config", run.config, "--output-dir", run.out, "--format", "json", home=home)
        for run in runs.values()
    ]
    for run, process in zip(runs.values(), processes, strict=True):
        run.result = finish(process)
    return runs


@pytest.fixture(scope="module")
def server(home, first_runs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRPIPE_HOME", str(home))
        patch.setenv("PREFECT_HOME", str(home / "prefect"))
        patch.delenv("PREFECT_API_URL", raising=False)
        with connected():
            yield temporary_server.get()


def wait_until_recorded(server, home):
    """The server stays up between these tests, and stores task runs once a second."""
    send_queued()
    deadline, ended = time.monotonic() + 60, "select id from task_run where end_time is not null"
    while {str(one) for one in server.task_runs} - {one for (one,) in query(home, ended)}:
        assert time.monotonic() < deadline, "task runs were lost"
        time.sleep(0.05)


@pytest.fixture
def audit(home, server, tmp_path):
    """Call the model audit as a script would. Gives its report and the states of its task runs."""

    def run(config, **parameters):
        report = flows.model_audit(config, output_dir=tmp_path / "out", **parameters)
        wait_until_recorded(server, home)
        return report, task_states(home, manifest(tmp_path / "out")["prefect_run"])

    return run


def last_flow_state(home):
    return query(home, "select state_type, state_name from flow_run order by created desc limit 1")[0]


def test_four_audits_at_once_in_a_fresh_workspace_all_succeed_with_clean_stderr(first_runs):
    outcomes = {name: (run.result.returncode, run.result.stderr) for name, run in first_runs.items()}
    assert outcomes == {"model": (1, ""), "fail": (1, ""), "pass": (0, ""), "undefined": (4, "")}
    for run in first_runs.values():
        assert run.result.stdout == (run.out / "report.json").read_text()
        assert manifest(run.out)["mlflow_run"]


def test_every_task_run_is_in_the_database_afterwards(home, first_runs):
    states = {name: task_states(home, manifest(run.out)["prefect_run"]) for name, run in first_runs.items()}
    assert states.pop("model") == dict.fromkeys(MODEL_STAGES, "Completed") | ALWAYS_RUN
    for found in states.values():
        assert set(found) == {"count", "bootstrap-metrics", "gate", "publish"}
        assert found["publish"] == "Completed"


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("pass", ("COMPLETED", "Completed")),
        ("fail", ("FAILED", "GateFailed")),
        ("undefined", ("FAILED", "GateUndefined")),
    ],
)
def test_the_verdict_is_the_flow_runs_state_and_the_report_its_artifact(home, first_runs, name, state):
    out = first_runs[name].out
    run_id = manifest(out)["prefect_run"]
    assert query(home, "select state_type, state_name from flow_run where id = ?", run_id) == [state]
    [(kind, data)] = query(home, "select type, data from artifact where flow_run_id = ?", run_id)
    assert (kind, json.loads(data)) == ("markdown", (out / "report.md").read_text())


def test_no_row_reaches_prefect_and_nothing_else_is_left_in_the_working_folder(home, first_runs):
    files = [path for path in (home / "prefect").rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
    assert {path.name for path in home.parent.iterdir()} == {".fairpipe", *first_runs}


def test_a_second_run_is_cached_but_for_the_gate_and_publishing(audit, first_runs):
    report, states = audit(first_runs["model"].config)
    assert states == dict.fromkeys(MODEL_STAGES, "Cached") | ALWAYS_RUN
    assert report.to_json() == first_runs["model"].result.stdout


def test_a_new_threshold_reruns_only_the_gate_and_publishing(audit, tmp_path):
    report, states = audit(write_audit(tmp_path, {**MODEL, "validation_threshold": 0.9}))
    assert states == dict.fromkeys(MODEL_STAGES, "Cached") | {"gate": "Completed", "publish": "Completed"}
    assert report.gate.passed


def test_an_edit_even_to_an_unused_column_reruns_everything(audit, tmp_path):
    edited = loans()
    edited.loc[0, "p"] ^= 1
    _, states = audit(write_audit(tmp_path, MODEL, edited))
    assert states == dict.fromkeys(MODEL_STAGES, "Completed") | ALWAYS_RUN


def test_a_deleted_or_truncated_artifact_is_recomputed(audit, home, first_runs):
    for path in (home / "artifacts").glob("reweight-*"):
        path.unlink()
    for path in (home / "artifacts").glob("prepare-features-*"):
        path.write_bytes(path.read_bytes()[:100])
    report, states = audit(first_runs["model"].config)
    assert {name for name in MODEL_STAGES if states[name] != "Cached"} == {"prepare-features", "reweight"}
    assert report.to_json() == first_runs["model"].result.stdout


def test_refresh_recomputes_and_the_same_seed_gives_the_same_report(audit, first_runs):
    report, states = audit(first_runs["model"].config, refresh=True)
    assert "Cached" not in states.values()
    assert report.to_json() == first_runs["model"].result.stdout


def test_raw_compas_with_no_features(audit, compas, tmp_path):
    for transformer in ("InstanceReweighting", "KamiranCaldersReweighing"):
        config = {
            "sensitive": ["race"],
            "pipeline": [{"transformer": transformer}],
            "training": {"target_column": "two_year_recid"},
        }
        report, _ = audit(write_audit(tmp_path, config), data=compas)
        leaks = " ".join(notice.message for notice in report.warnings if notice.code == "target_leakage")
        assert all(f"'{name}'" in leaks for name in ("is_recid", "event", "end"))
        baseline, mitigated = (
            {r.metric: r.value for r in report.metrics if r.model == model and r.status == "ready"}
            for model in ("baseline", "mitigated")
        )
        assert 0.62 < baseline["accuracy"] < 0.76
        assert 0.62 < mitigated["accuracy"] < 0.76
        assert baseline["demographic_parity_difference"] != mitigated["demographic_parity_difference"]

    same = execute_workflow(config, load_data(compas)).report
    assert [result.to_dict() for result in same.metrics] == [result.to_dict() for result in report.metrics]
    assert 0.62 < execute_workflow(config, pd.read_csv(compas)).final_metrics["accuracy"].value < 0.76


@pytest.mark.parametrize(
    ("result", "decide", "state"),
    [
        ({"caveat": "Made up."}, "point", "GateIllustrative"),
        ({"ci": (0, 0.2)}, "interval", "GateInconclusive"),
    ],
)
def test_each_other_verdict_has_its_own_state(home, server, result, decide, state):
    from fairpipe.flows.engine import audit_flow

    def judge():
        measured = MetricResult(metric="demographic_parity_difference", value=0.01, **result)
        return gate(Report(metrics=(measured,)), [], one_rule(measured.metric, 0.05, decide))

    assert audit_flow(judge).with_options(name="renamed")().gate.passed is None
    assert last_flow_state(home) == ("FAILED", state)


def test_bad_data_is_a_plain_failure_with_no_output(home, server, tmp_path):
    with pytest.raises(DataValidationError):
        flows.model_audit(write_audit(tmp_path, MODEL, loans().assign(y=1)), output_dir=tmp_path / "out")
    assert last_flow_state(home) == ("FAILED", "Failed")
    assert not (tmp_path / "out").exists()


def test_a_dataframe_is_refused_before_prefect_can_store_it(home, server, tmp_path):
    before = query(home, "select count(*) from flow_run")
    with pytest.raises(ConfigError, match="execute_workflow"):
        flows.model_audit(write_audit(tmp_path, MODEL), loans())
    assert query(home, "select count(*) from flow_run") == before


def test_a_flow_runs_under_an_event_loop_as_in_a_notebook(home, server, first_runs):
    async def cell():
        report = flows.prediction_audit(str(first_runs["fail"].config))
        wait_until_recorded(server, home)
        return report

    assert asyncio.run(cell()).exit_code == 1


def test_a_deployment_can_find_each_flow_and_its_typed_parameters(server):
    from prefect.flows import load_flow_from_entrypoint

    for name in flows.__all__:
        flow = getattr(flows, name)
        assert load_flow_from_entrypoint(f"{flow.__module__}.{flow.__name__}") is flow
        needs_no_config = name in ("benchmark", "validate")
        assert set(flow.parameters.required) - {"watch"} == (set() if needs_no_config else {"config"})
        assert all(
            schema.keys() & {"type", "anyOf", "$ref"} for schema in flow.parameters.properties.values()
        )
        assert all("description" in schema for schema in flow.parameters.properties.values())


def test_a_named_server_takes_over(home, server, first_runs, tmp_path):
    from prefect.settings import get_current_settings

    named = {"PREFECT_API_URL": get_current_settings().api.url, "PREFECT_API_AUTH_STRING": server.password}
    arguments = "--config", first_runs["fail"].config, "--output-dir", tmp_path / "out"
    result = finish(start("audit", *arguments, home=tmp_path / "other", env=named))
    assert (result.returncode, result.stderr) == (1, "")
    assert query(home, "select 1 from flow_run where id = ?", manifest(tmp_path / "out")["prefect_run"])
    assert not list(tmp_path.rglob("prefect.db"))


def test_an_unreachable_server_is_a_clear_error(tmp_path):
    config = write_audit(tmp_path, PREDICTIONS)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://user:hunter2@127.0.0.1:{not_listening.getsockname()[1]}/api"
        result = finish(start("audit", "--config", config, home=tmp_path / "h", env={"PREFECT_API_URL": url}))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "PREFECT_API_URL" in result.stderr
    assert "hunter2" not in result.stderr


def test_after_kill_9_no_server_is_left_and_the_next_run_gives_the_same_result(audit, home, tmp_path):
    frame = loans(700)
    config = write_audit(tmp_path, MODEL, frame)
    before = set((home / "artifacts").glob("reweight-*"))
    with start("audit", "--config", config, home=home) as process:
        while not set((home / "artifacts").glob("reweight-*")) - before:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        children = psutil.Process(process.pid).children(recursive=True)
        assert any("fairpipe.flows.servers.temporary" in child.cmdline() for child in children)
        os.kill(process.pid, 9)

    def alive(child):
        try:
            return child.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 60
    while any(map(alive, children)):
        assert time.monotonic() < deadline, "the server outlived its audit"
        time.sleep(0.1)
    assert last_flow_state(home) == ("CRASHED", "Crashed")

    report, states = audit(config)
    assert (states["reweight"], states["bootstrap-metrics-mitigated"]) == ("Cached", "Completed")
    uninterrupted = execute_workflow(MODEL, frame).report
    assert [r.to_dict() for r in report.metrics] == [r.to_dict() for r in uninterrupted.metrics]


@pytest.mark.parametrize("data", [f"s3://user:{SECRET}@bucket/loans", pd.DataFrame({"name": [SECRET]})])
def test_refused_parameters_are_not_logged(data, caplog, monkeypatch):
    flow = flows.prediction_audit  # Importing Prefect replaces the root logger's handlers.
    monkeypatch.setattr(logging.getLogger("prefect.flows"), "handlers", [caplog.handler])
    with pytest.raises(ConfigError):
        flow("audit.yml", data)
    assert SECRET not in caplog.text
