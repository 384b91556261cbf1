import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairpipe.fairness.core.environment import switch_off_telemetry
from fairpipe.fairness.core.policy import Policy, Rule
from fairpipe.fairness.core.results import MetricResult, Notice
from fairpipe.fairness.models.model_files import load_model
from fairpipe.fairness.predictions.analyzer import FairnessAnalyzer
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage import stack
from fairpipe.fairness.storage.evidence import Publication
from fairpipe.fairness.storage.tracking.keys import report_metrics, slug
from fairpipe.fairness.storage.tracking.views import verdict_markdown
from fairpipe.integration import log_fairness_metrics
from fairpipe.tasks.stage import orchestrator
from fairpipe.tasks.verdict import publish
from tests import serverless
from tests.flows.support import (
    MODEL,
    ODD_GROUPS,
    PREDICTIONS,
    SECRET,
    environment,
    loans,
    manifest,
    write_audit,
)

GAP = "demographic_parity_difference"
LOGIN = b64encode(b"fairpipe:hunter2").decode()


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    switch_off_telemetry()
    import mlflow

    monkeypatch.chdir(tmp_path)
    return mlflow


@given(st.text(), st.text())
def test_a_slug_is_a_valid_key_part_and_tells_labels_apart(one, other):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,48}", slug(one))
    assert (slug(one) == slug(other)) == (one == other)


def test_slugs_are_stable():
    assert [slug(label) for label in ("African-American", "=1+1")] == ["African-American", "1_1-bac90eef"]


def test_an_audit_is_a_run_with_its_config_numbers_verdict_report_and_model(
    mlflow, tmp_path, workspace, monkeypatch
):
    config = write_audit(tmp_path, {**MODEL, "sensitive": ["group", "sex"]})
    options = {"mlflow_experiment": "loans / Q1", "mlflow_run_name": "nightly", "min_group_size": 5}
    report = serverless.model_audit(config, output_dir=tmp_path / "out", **options)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace / 'mlflow.db'}")
    client = mlflow.MlflowClient()
    run = client.get_run(manifest(tmp_path / "out")["mlflow_run"])

    assert (run.info.run_name, run.info.status) == ("nightly", "FINISHED")
    assert client.get_experiment(run.info.experiment_id).name == "loans / Q1"
    assert run.data.tags["fairpipe.verdict"] == "fail"
    assert run.data.tags["fairpipe.data_digest"] == report.provenance["data_digest"]
    assert (run.data.params["training.target_column"], run.data.params["train_size"]) == ("y", "0.8")
    gap = next(r for r in report.metrics if (r.model, r.metric, r.attribute) == ("mitigated", GAP, "group"))
    logged = [run.data.metrics[f"mitigated.{GAP}.group{suffix}"] for suffix in ("", ".ci_low", ".ci_high")]
    assert logged == [gap.value, *gap.ci]
    assert {f"baseline.{GAP}.group--sex", "baseline.accuracy"} <= set(run.data.metrics)

    files = Path(client.download_artifacts(run.info.run_id, ""))
    assert files.is_relative_to(workspace)
    assert (files / "report.json").read_text() == report.to_json()
    for group in ODD_GROUPS:
        assert json.loads((files / "labels.json").read_text())[slug(group)] == group
        assert f"mitigated.group.group.{slug(group)}.selection_rate" in run.data.metrics

    table = client.load_table(run.info.experiment_id, "groups.json", [run.info.run_id])
    assert json.loads(run.data.tags["mlflow.loggedArtifacts"]) == [{"path": "groups.json", "type": "table"}]
    assert list(table["group"]) == [row.group for row in report.groups]
    assert list(table["tpr_ci_high"]) == pytest.approx([row.tpr_ci[1] for row in report.groups])
    (used,) = run.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("loans.csv", report.provenance["data_digest"][:36])
    assert "Verdict: FAIL" in run.data.tags["mlflow.note.content"]
    assert SECRET not in str(run.to_dictionary())

    uri = f"models:/{run.outputs.model_outputs[0].model_id}"
    expected = load_model(tmp_path / "out" / "model.skops").predict(loans())
    np.testing.assert_array_equal(mlflow.sklearn.load_model(uri).predict(loans()), expected)
    np.testing.assert_array_equal(mlflow.pyfunc.load_model(uri).predict(loans()), expected)
    assert not list(workspace.rglob("*.pkl"))


def test_log_fairness_metrics_logs_to_the_active_run_only(mlflow, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'own.db'}")
    results = {
        GAP: MetricResult(metric=GAP, value=0.2, ci=(0.1, 0.3), caveat="Made up."),
        f"{GAP}[race & sex]": MetricResult(metric=GAP, status="undefined", reason="few", explanation="Few."),
        "loss": 0.5,
        "idle": MetricResult(metric=GAP, value=0.0, degenerate="Nobody is selected."),
    }
    assert log_fairness_metrics(results) is False
    with mlflow.start_run() as active:
        assert log_fairness_metrics(results, artifact_name="report.md", artifact_content="# Report") is True
    run = mlflow.get_run(active.info.run_id)
    assert run.data.metrics == {
        f"fairness_{GAP}": 0.2,
        f"fairness_{GAP}.ci_low": 0.1,
        f"fairness_{GAP}.ci_high": 0.3,
        "fairness_loss": 0.5,
        "fairness_idle": 0.0,
    }
    assert run.data.tags["fairness_idle.degenerate"] == "Nobody is selected."
    assert run.data.tags[f"fairness_{GAP}.caveat"] == "Made up."
    assert run.data.tags[f"fairness_{GAP}.race--sex.status"] == "undefined"
    assert mlflow.artifacts.load_text(f"{run.info.artifact_uri}/report.md") == "# Report"


def test_each_class_of_a_group_has_keys_of_its_own():
    decisions = ["hire"] * 20 + ["hold"] * 12 + ["refuse"] * 8
    logged = report_metrics(FairnessAnalyzer().report(None, decisions * 2, ["a"] * 40 + ["b"] * 40))
    rates = {key.split(".")[-2]: v for key, v in logged.items() if re.search(r"\.a\..*selection_rate$", key)}
    assert rates == {"hire": 0.5, "hold": 0.3, "refuse": 0.2}


class FlowRun:
    """Keeps what a flow run is sent, up to a size."""

    run_id, name = "flow-run", "loans, today"

    def __init__(self, limit=1e9):
        self.limit, self.artifacts = limit, {}

    def run(self, task, arguments):
        return task.execute(arguments).value

    def attach(self, key, markdown):
        if len(markdown) > self.limit:
            raise RuntimeError("413")
        self.artifacts[key] = markdown

    def rename(self, name):
        self.name = name

    def link(self, key, url, text):
        self.attach(key, url)

    def publish(self, report, **to):
        token = orchestrator.set(self)
        try:
            return publish(report, Publication("My_audit", {}, **to))
        finally:
            orchestrator.reset(token)


def failing(attributes=1):
    results = [MetricResult(metric=GAP, attribute=f"a{n}", value=0.5) for n in range(attributes)]
    return Report(metrics=results).gated(Policy(rules=[Rule(metric=GAP, max=0.1)]))


def test_runs_of_a_deleted_experiment_go_on_in_a_new_one(mlflow, tmp_path, workspace):
    config = write_audit(tmp_path, PREDICTIONS, name="lending")
    serverless.prediction_audit(config)
    client = mlflow.MlflowClient(f"sqlite:///{workspace / 'mlflow.db'}")
    client.delete_experiment(client.get_experiment_by_name("lending").experiment_id)
    for _ in range(2):
        serverless.prediction_audit(config)
    assert len(client.search_runs([client.get_experiment_by_name("lending-2").experiment_id])) == 2
    assert client.get_experiment_by_name("lending").lifecycle_stage == "deleted"


def test_a_run_has_one_name_with_its_verdict_and_drift(mlflow, workspace):
    flow_run, moved = FlowRun(), Notice(code="drift", message="It moved.")
    flow_run.publish(failing().extended(warnings=[moved]), mlflow_experiment="loans")
    [run] = mlflow.MlflowClient(f"sqlite:///{workspace / 'mlflow.db'}").search_runs(["1"])
    assert run.info.run_name == flow_run.name == "loans, today: FAIL, drift"


def test_a_long_verdict_fits_in_a_tag():
    leaks = [Notice(code="target_leakage", message=f"Column {n} leaks.") for n in range(500)]
    assert 4000 < len(verdict_markdown(failing(5).extended(warnings=leaks))) <= 8000


def test_a_report_that_prefect_refuses_keeps_its_verdict(caplog):
    report, small, closed = failing(200), FlowRun(limit=6000), FlowRun(limit=0)
    assert small.publish(report) == closed.publish(report) == report
    assert "Verdict: FAIL" in small.artifacts["my-audit-report"]
    assert "Prefect did not take the report" in caplog.text


def fetch(port, path):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Basic {LOGIN}"})
        return connection.getresponse().read()


@pytest.fixture
def server(mlflow, workspace, tmp_path):
    """The port of a server on the workspace's database, which already has a run logged without it."""
    flow_run = FlowRun()
    flow_run.publish(failing(), mlflow_experiment="old", output_dir=tmp_path / "before")
    assert list(flow_run.artifacts) == ["my-audit-report"]
    listener = socket.create_server(("127.0.0.1", 0))
    port, number = listener.getsockname()[1], listener.fileno()
    command = [sys.executable, "-m", "fairpipe.flows.servers.mlflow_server", str(number)]
    env = environment(
        workspace, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", FAIRPIPE_MLFLOW_PASSWORD="hunter2"
    )
    with listener, subprocess.Popen(command, env=env, pass_fds=[number], start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 180
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(OSError):
                    fetch(port, "/health")
                    break
                time.sleep(0.2)
            yield port
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_the_running_stack_gets_the_run_and_prefect_its_link(server, tmp_path, monkeypatch):
    address = f"http://127.0.0.1:{server}"

    def logged(experiment):
        flow_run, out = FlowRun(), tmp_path / "out"
        assert not flow_run.publish(failing(), mlflow_experiment=experiment, output_dir=out).warnings
        return manifest(out)["mlflow_run"], flow_run.artifacts.get("my-audit-mlflow")

    with stack.claimed(), stack.announced(stack.Stack(None, address)):
        (old, old_link), (new, new_link) = logged("old"), logged("new")
    assert old_link == f"{address}/#/experiments/1/runs/{old}?workflowType=machine_learning"
    assert new_link == f"{address}/#/experiments/2/runs/{new}?workflowType=machine_learning"
    direct, no_link = logged("new")
    assert no_link is None
    for run in (manifest(tmp_path / "before")["mlflow_run"], old, new, direct):
        assert fetch(server, f"/get-artifact?run_id={run}&path=report.json").decode() == failing().to_json()

    monkeypatch.setenv("MLFLOW_TRACKING_URI", address.replace("//", "//fairpipe:hunter2@") + "/")
    run, link = logged("new")
    assert link == f"{address}/#/experiments/2/runs/{run}?workflowType=machine_learning"
    monkeypatch.setenv("FAIRPIPE_MLFLOW_UI_URL", "https://user:hunter2@ui.example/mlflow/?token=hunter2")
    run, link = logged("new")
    assert link == f"https://ui.example/mlflow/#/experiments/2/runs/{run}?workflowType=machine_learning"
    monkeypatch.setenv("FAIRPIPE_MLFLOW_UI_URL", "ui.example:5000")
    assert logged("new")[1] is None
