"""`fairpipe audit`."""

from typing import Annotated

from typer import Option

from fairpipe.cli import common

_TRAIN_SIZE = 0.8

Dask = Annotated[
    str | None,
    Option("--dask", metavar="ADDRESS", help="Count Parquet predictions on this Dask scheduler's workers."),
]
Model = Annotated[
    str | None,
    Option(
        "--model", metavar="PATH_OR_URI", help="Audit this skops file or MLflow model, and train nothing."
    ),
]


def audit(
    config: common.ConfigPath,
    data: common.Data = None,
    sheet: common.Sheet = None,
    encoding: common.Encoding = None,
    missing: common.Missing = None,
    lower_is_better: common.LowerIsBetter = False,
    profile: common.Profile = None,
    model: Model = None,
    output_dir: common.OutputDir = None,
    min_group_size: common.MinGroupSize = 30,
    train_size: Annotated[float, Option("--train-size", help="The share of rows to train on.")] = _TRAIN_SIZE,
    random_state: common.RandomState = 42,
    mlflow_experiment: common.Experiment = None,
    mlflow_run_name: common.RunName = None,
    no_server: common.NoServer = False,
    refresh: common.Refresh = False,
    dask: Dask = None,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Audit a model that fairpipe trains, an existing model, or existing predictions, as a Prefect flow."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.core.locations import locate
    from fairpipe.fairness.core.results import Notice
    from fairpipe.flows import launch

    report = launch.audit(
        {"--out": out},
        server=not no_server,
        config=config,
        data=None if data is None else locate(data),
        profile=profile,
        output_dir=output_dir,
        min_group_size=min_group_size,
        train_size=train_size,
        random_state=random_state,
        mlflow_experiment=mlflow_experiment,
        mlflow_run_name=mlflow_run_name,
        refresh=refresh,
        dask=dask,
        model=model,
        lower_is_better=lower_is_better,
        **common.reading(None, sheet, encoding, missing),
    )
    if train_size != _TRAIN_SIZE and report.provenance["audit"] != "model":
        idle = Notice(code="unused_key", message="--train-size has no effect where nothing is trained.")
        report = report.extended(warnings=[idle])
    common.emit(report, format, out)
