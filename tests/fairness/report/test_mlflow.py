import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairpipe.fairness.report.mlflow_keys import slug
from fairpipe.fairness.results import MetricResult
from fairpipe.fairness.tabular.training import load_model
from fairpipe.flows import audits
from fairpipe.integration import log_fairness_metrics
from tests.flows.support import MODEL, ODD_GROUPS, loans, manifest, write_audit

GAP = "demographic_parity_difference"


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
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
    report = audits.model_audit(config, output_dir=tmp_path / "out", **options)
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
    }
    assert run.data.tags[f"fairness_{GAP}.caveat"] == "Made up."
    assert run.data.tags[f"fairness_{GAP}.race--sex.status"] == "undefined"
    assert mlflow.artifacts.load_text(f"{run.info.artifact_uri}/report.md") == "# Report"
