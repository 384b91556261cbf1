"""`fairpipe diagnose`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli import common


def diagnose(
    config: Annotated[
        Path, Option("--config", "--spec", envvar="FAIRPIPE_CONFIG_PATH", help="The YAML spec.")
    ],
    data: common.Data = None,
    columns: common.Columns = None,
    sheet: common.Sheet = None,
    encoding: common.Encoding = None,
    missing: common.Missing = None,
    metric: Annotated[
        list[str] | None,
        Option(help="The component that --threshold bounds. Repeatable.", show_default="each"),
    ] = None,
    threshold: Annotated[
        list[str] | None, Option(help="The most that it may be, such as 0.05 or 5%. One for each --metric.")
    ] = None,
    output_dir: common.OutputDir = None,
    random_state: common.RandomState = 42,
    mlflow_experiment: common.Experiment = None,
    mlflow_run_name: common.RunName = None,
    no_server: common.NoServer = False,
    refresh: common.Refresh = False,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Audit a benchmark dataset or a scorer, as a Prefect flow."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.core.locations import locate
    from fairpipe.fairness.core.reading import Reading
    from fairpipe.fairness.core.settings import build
    from fairpipe.flows import launch

    report = launch.diagnose(
        {"--out": out},
        server=not no_server,
        config=config,
        data=None if data is None else locate(data),
        output_dir=output_dir,
        metric=metric,
        threshold=threshold,
        random_state=random_state,
        refresh=refresh,
        mlflow_experiment=mlflow_experiment,
        mlflow_run_name=mlflow_run_name,
        reading=build(Reading, common.reading(columns, sheet, encoding, missing), ""),
    )
    common.emit(report, format, out)
