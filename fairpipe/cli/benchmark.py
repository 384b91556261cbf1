"""`fairpipe benchmark`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli import common
from fairpipe.cli.audit import Experiment, NoServer, RunName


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
        float | None, Option(help="The furthest that a metric may be from neutral, in place of the policy.")
    ] = None,
    config: Annotated[
        Path | None, Option(help="A YAML file of models, metrics and datasets with their options.")
    ] = None,
    output_dir: Annotated[
        Path | None, Option(help="A folder for the report, the config and the scores.")
    ] = None,
    mlflow_experiment: Experiment = None,
    mlflow_run_name: RunName = None,
    no_server: NoServer = False,
    refresh: Annotated[bool, Option("--refresh", help="Score every item again, cached or not.")] = False,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Run bias benchmarks on language models, and compare them."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.lm.benchmark.config import from_options
    from fairpipe.flows.benchmarking import launch_benchmark

    report = launch_benchmark(
        from_options(config, model or (), metric or (), dataset or (), root),
        out,
        server=not no_server,
        n_max=n_max,
        threshold=threshold,
        output_dir=output_dir,
        mlflow_experiment=mlflow_experiment,
        mlflow_run_name=mlflow_run_name,
        refresh=refresh,
    )
    common.emit(report, format, out)
