from fairpipe.fairness.core.metric_registry import one_rule
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.storage.evidence import Publication
from fairpipe.tasks.verdict import publish

GAP = "demographic_parity_difference"


def gated(value, model):
    result = MetricResult(metric=GAP, attribute="race", model=model, value=value, neutral=0)
    return Report(metrics=(result,)).gated(one_rule(GAP, 0.05), model)


def test_candidates_are_nested_runs_with_keys_of_their_own_and_changes_are_the_audits(workspace):
    rows = (
        {"metric": GAP, "attribute": "race & sex", "change": -0.2, "change_ci": (-0.3, -0.1)},
        {"metric": "accuracy", "attribute": None, "change": 0.0, "change_ci": (-0.01, 0.01)},
        {"metric": "demographic_parity_ratio", "attribute": "race", "change": None, "change_ci": None},
    )
    rows = tuple({"baseline": 0.24, "mitigated": 0.04, **row} for row in rows)
    report = gated(0.04, "mitigated").extended(sections=[Section(key="changes", title="Changes", rows=rows)])
    trials = {"tuned": gated(0.03, "tuned"), "as it is": gated(0.2, "mitigated")}
    publish(report, Publication("loans", {}, mlflow_experiment="loans", trials=trials))

    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{workspace / 'mlflow.db'}")
    runs = client.search_runs([client.get_experiment_by_name("loans").experiment_id])
    (audit,) = [run for run in runs if "fairpipe.verdict" in run.data.tags]
    assert audit.data.metrics == {
        f"mitigated.{GAP}.race": 0.04,
        f"change.{GAP}.race--sex": -0.2,
        f"change.{GAP}.race--sex.ci_low": -0.3,
        f"change.{GAP}.race--sex.ci_high": -0.1,
        "change.accuracy": 0.0,
        "change.accuracy.ci_low": -0.01,
        "change.accuracy.ci_high": 0.01,
    }
    assert {
        run.info.run_name: (run.info.status, run.data.tags["fairpipe.validation_verdict"], run.data.metrics)
        for run in runs
        if run.data.tags.get("mlflow.parentRunId") == audit.info.run_id
    } == {
        "tuned": ("FINISHED", "pass", {f"validation.{GAP}.race": 0.03}),
        "as it is": ("FINISHED", "fail", {f"validation.{GAP}.race": 0.2}),
    }
