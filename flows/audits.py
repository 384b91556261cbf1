"""The order of each audit's stages. These are plain functions; `fairpipe.flows` has them as Prefect flows."""

from dataclasses import replace
from pathlib import Path

from fairpipe.fairness.core.locations import Location
from fairpipe.fairness.core.pipeline_config import PipelineConfig
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.flows.cluster import spread_over
from fairpipe.flows.existing_model import count_with_model
from fairpipe.flows.model_stages import run_model_stages
from fairpipe.flows.publishing import conclude
from fairpipe.flows.request import check_request
from fairpipe.tasks.metrics import bootstrap_metrics, count
from fairpipe.tasks.stage import caching
from fairpipe.tasks.verdict import gate


def model_audit(
    config: Path | PipelineConfig,
    data: Location | None = None,
    profile: str | None = None,
    output_dir: Path | None = None,
    min_group_size: int = 30,
    train_size: float = 0.8,
    random_state: int = 42,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    refresh: bool = False,
    notices: list[Notice] | None = None,
    watch: Watch | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    missing: dict[str, list[str | int | float]] | None = None,
    lower_is_better: bool = False,
) -> Report:
    """Train a baseline and a reweighted model, measure both on held-out rows, and gate the second.

    Args:
        config: The audit's YAML file, with a `training` section.
        data: The table: a path, or a URL of Parquet. By default, the config's `data`.
        profile: The profile of the config to use.
        output_dir: A folder for the report, the config and the model.
        min_group_size: Smaller groups are reported, but not compared.
        train_size: The share of rows to train on.
        random_state: The seed of the split, the models and the intervals.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        refresh: Recompute every stage, cached or not.
        notices: Further warnings to put in the report.
        watch: Test for drift against earlier runs, and send alerts.
        sheet: The sheet of a workbook, in place of the config's.
        encoding: The encoding of a text file, in place of the config's.
        missing: Column to the codes in it that mean "no value", besides the config's.
        lower_is_better: Say that a decision of 1, or a high score, is a harm.
    """
    with caching(refresh=refresh):
        request = check_request(
            "model",
            config,
            data,
            profile=profile,
            output_dir=output_dir,
            mlflow_experiment=mlflow_experiment,
            mlflow_run_name=mlflow_run_name,
            sheet=sheet,
            encoding=encoding,
            missing=missing,
            lower_is_better=lower_is_better,
            min_group_size=min_group_size,
            train_size=train_size,
            random_state=random_state,
        )
        return run_model_stages(request, notices, watch).report


def prediction_audit(
    config: Path | PipelineConfig,
    data: Location | None = None,
    profile: str | None = None,
    output_dir: Path | None = None,
    min_group_size: int = 30,
    random_state: int = 42,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    refresh: bool = False,
    notices: list[Notice] | None = None,
    watch: Watch | None = None,
    dask: str | None = None,
    model: str | Path | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    missing: dict[str, list[str | int | float]] | None = None,
    lower_is_better: bool = False,
) -> Report:
    """Measure and gate existing predictions, or an existing model's. The table is streamed.

    Args:
        config: The audit's YAML file, with a `predictions` section.
        data: The table: a path, or a URL of Parquet. By default, the config's `data`.
        profile: The profile of the config to use.
        output_dir: A folder for the report and the config.
        min_group_size: Smaller groups are reported, but not compared.
        random_state: The seed of the intervals.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        refresh: Recompute every stage, cached or not.
        notices: Further warnings to put in the report.
        watch: Test for drift against earlier runs, and send alerts.
        dask: The address of a Dask scheduler, whose workers count the partitions of a Parquet table.
        model: A skops file or an MLflow model to decide on the rows. The config may then have `training`.
        sheet: The sheet of a workbook, in place of the config's.
        encoding: The encoding of a text file, in place of the config's.
        missing: Column to the codes in it that mean "no value", besides the config's.
        lower_is_better: Say that a decision of 1, or a high score, is a harm.
    """
    with caching(refresh=refresh):
        request = check_request(
            "prediction",
            config,
            data,
            profile=profile,
            output_dir=output_dir,
            mlflow_experiment=mlflow_experiment,
            mlflow_run_name=mlflow_run_name,
            dask=dask,
            model=model,
            sheet=sheet,
            encoding=encoding,
            missing=missing,
            lower_is_better=lower_is_better,
            min_group_size=min_group_size,
            random_state=random_state,
        )
        config = request.config
        assert config.predictions
        heading = request.heading
        if config.predictions.model:
            heading, counts = count_with_model(request)
        else:
            with spread_over(dask, request.data.table):
                outcome = config.positive_label, config.lower_is_better
                counts = count(request.data, config.predictions, config.grouping(), *outcome)
        metrics = bootstrap_metrics(counts, request.measurement)
        report = gate(heading.extended(warnings=notices or ()), [metrics], config.gate_policy())
        return conclude(report, replace(request.publication, evidence={"counts": counts}), watch)
