"""The order of the stages that audit a dataset or a scorer."""

from dataclasses import replace
from pathlib import Path

from fairpipe.fairness.core.locations import Location
from fairpipe.fairness.core.policy import Metrics, Thresholds
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.diagnostics.axis_audit import LLMScores
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.flows.diagnosis_request import check_diagnosis
from fairpipe.flows.publishing import conclude
from fairpipe.tasks.diagnostics import compute, load_evidence
from fairpipe.tasks.stage import caching
from fairpipe.tasks.verdict import gate


def diagnose(
    config: Path,
    data: Location | None = None,
    output_dir: Path | None = None,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
    random_state: int = 42,
    refresh: bool = False,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    watch: Watch | None = None,
    reading: Reading | None = None,
) -> Report:
    """Audit a benchmark dataset or a scorer, and gate the result.

    Args:
        config: The YAML spec, with a `target_kind`.
        data: The table: a path, or a URL of Parquet. By default, the spec's `data`.
        output_dir: A folder for the report and the spec.
        metric: The component that `threshold` bounds, or several. By default, each that is requested.
        threshold: The most that it may be, or one for each metric. It takes the place of the spec's policy.
        random_state: The seed of a scorer audit's intervals and tests.
        refresh: Recompute every stage, cached or not.
        mlflow_experiment: The MLflow experiment. By default, it is named after the spec.
        mlflow_run_name: The name of the MLflow run.
        watch: Test for drift against earlier runs, and send alerts.
        reading: How the table is read. Each key that it gives takes the place of the spec's.
    """
    with caching(refresh=refresh):
        request = check_diagnosis(
            config,
            data,
            output_dir,
            metric,
            threshold,
            random_state,
            mlflow_experiment,
            mlflow_run_name,
            reading,
        )
        source, stages, kept = request.source, [], {}
        for place, plan in enumerate(request.plans, 1):
            evidence: Artifact | LLMScores
            if isinstance(source, LLMScores):
                evidence = source
            else:
                load = load_evidence.labelled(plan.name)
                stages.append(evidence := load(source, plan.name, plan.axis.views(), plan.axis.where))
            # What a backend says, and whether it is there at all, is in no cache key.
            with caching(refresh=refresh or bool(plan.axis.backends)):
                stages.append(computed := compute.labelled(plan.name)(evidence, plan))
            if computed.details():
                kept[f"axis-{place}"] = computed
        publication = replace(request.publication, evidence=kept)
        return conclude(gate(request.heading, stages, request.policy), publication, watch)
