"""A monitor is an MLflow experiment with a step for each window, and a deployment."""

import json

import yaml

from fairpipe.fairness.monitoring.declarations import load_audits
from fairpipe.flows.deployments import _kind_of
from tests.fairness.monitoring.running import CONFIG, feed


def written(folder):
    feed(20, shift_on=12).to_csv(folder / "log.csv", index=False)
    (config := folder / "watch.yml").write_text(yaml.safe_dump(CONFIG | {"data": "log.csv"}))
    return config


def test_each_window_is_a_step(cli, tmp_path, workspace):
    from mlflow import MlflowClient

    report = json.loads(cli("monitor", "--config", written(tmp_path), "--no-server", "--format", "json").out)
    client = MlflowClient(f"sqlite:///{workspace / 'mlflow.db'}")
    [run] = client.search_runs([client.get_experiment_by_name("watch").experiment_id])

    def steps(key):
        return {one.step: one.value for one in client.get_metric_history(run.info.run_id, f"window.{key}")}

    windows, [alarm] = report["windows"], report["alarms"]
    assert steps("demographic_parity_difference.sex") == {
        step: window["metrics"][0]["value"] for step, window in enumerate(windows)
    }
    assert steps("alarms") == {step: one["start"] >= alarm["window"] for step, one in enumerate(windows)}


def test_a_deployed_config_with_a_time_is_a_monitor(tmp_path):
    (path := tmp_path / "audits.yml").write_text(f"audits: {{loans: {{config: {written(tmp_path).name}}}}}")
    assert [_kind_of(audit).name for audit in load_audits(path).values()] == ["monitor"]
