"""`fairpipe benchmark`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli import common


def benchmark(
    model: Annotated[
        list[str] | None,
        Option(help="A Hugging Face checkpoint or a folder. Repeat it to compare others with the first."),
    ] = None,
    metric: Annotated[
        list[str] | None, Option(help="A metric's id or class, such as crows_pairs_score. Repeatable.")
    ] = None,
    dataset: Annotated[
        list[str] | None, Option(help="A loader such as CrowSPairs, a word set or a table file. Repeatable.")
    ] = None,
    root: Annotated[
        Path | None, Option(help="The folder with the loaders' files, in place of a download.")
    ] = None,
    n_max: Annotated[int | None, Option(min=1, help="Keep the first rows of each dataset.")] = None,
    threshold: Annotated[
        list[str] | None,
        Option(
            help="The furthest from neutral, in place of the policy: one for all metrics, or one for each."
        ),
    ] = None,
    columns: common.Columns = None,
    sheet: common.Sheet = None,
    encoding: common.Encoding = None,
    missing: common.Missing = None,
    config: Annotated[
        Path | None, Option(help="A YAML file of models, metrics and datasets with their options.")
    ] = None,
    output_dir: common.OutputDir = None,
    mlflow_experiment: common.Experiment = None,
    mlflow_run_name: common.RunName = None,
    no_server: common.NoServer = False,
    refresh: common.Refresh = False,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Run bias benchmarks on language models, and compare them."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.lm.benchmark.config import from_options
    from fairpipe.flows import launch

    reading = common.reading(columns, sheet, encoding, missing)
    report = launch.benchmark(
        {"--out": out},
        server=not no_server,
        config=from_options(config, model or (), metric or (), dataset or (), root, reading),
        n_max=n_max,
        threshold=threshold,
        output_dir=output_dir,
        mlflow_experiment=mlflow_experiment,
        mlflow_run_name=mlflow_run_name,
        refresh=refresh,
    )
    common.emit(report, format, out)
