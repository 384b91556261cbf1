"""`fairpipe toolbench`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from fairpipe.cli import common

app = typer.Typer(help="Generate, audit and run tool-calling benchmarks.", no_args_is_help=True)

BenchmarkPath = Annotated[
    Path | None, Option(help="Our benchmark file, or a BFCL file or folder.", show_default="the config's")
]


@app.command()
def generate(
    config: common.ConfigPath,
    resume: Annotated[
        bool, Option("--resume", help="Continue from the checkpoint, if there is one.")
    ] = False,
    output_dir: common.OutputDir = None,
    mlflow_experiment: common.Experiment = None,
    mlflow_run_name: common.RunName = None,
    no_server: common.NoServer = False,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Generate a benchmark from a tool catalogue. New model calls need FAIRPIPE_LLM_ALLOW_LIVE=1."""
    common.start_logging(quiet, verbose)
    from fairpipe.flows import launch

    report = launch.toolbench_generate(
        {"--out": out},
        server=not no_server,
        config=config,
        resume=resume,
        output_dir=output_dir,
        mlflow_experiment=mlflow_experiment,
        mlflow_run_name=mlflow_run_name,
    )
    common.emit(report, format, out)


def _add(command: str, description: str, default_metric: str) -> None:
    """The two commands have the same options."""

    @app.command(command, help=description)
    def run(
        config: common.ConfigPath,
        benchmark: BenchmarkPath = None,
        metric: Annotated[
            list[str] | None,
            Option(help="The rate that --threshold bounds. Repeatable.", show_default=default_metric),
        ] = None,
        threshold: Annotated[
            list[str] | None,
            Option(help="The worst that each --metric may be, such as 2%, in place of the policy."),
        ] = None,
        dry_run: common.DryRun = False,
        refresh: common.Rerecord = False,
        output_dir: common.OutputDir = None,
        ci_level: common.Level = 0.95,
        mlflow_experiment: common.Experiment = None,
        mlflow_run_name: common.RunName = None,
        no_server: common.NoServer = False,
        format: common.Format = None,
        out: common.Out = None,
        quiet: common.Quiet = False,
        verbose: common.Verbose = False,
    ) -> None:
        common.start_logging(quiet, verbose)
        from fairpipe.flows import launch

        report = launch.toolbench_run(
            command,
            {"--out": out},
            server=not no_server,
            dry_run=dry_run,
            config=config,
            benchmark=benchmark,
            metric=metric,
            threshold=threshold,
            ci_level=ci_level,
            refresh=refresh,
            output_dir=output_dir,
            mlflow_experiment=mlflow_experiment,
            mlflow_run_name=mlflow_run_name,
        )
        common.emit(report, format, out)


_add(
    "audit",
    "Judge the cases that expect no call, and gate the unfair rate: by default, at 2%.",
    "unfair_rate",
)
_add(
    "eval",
    "Run models on a benchmark, and report how often they pass, abstain and fire.",
    "overall_pass_rate",
)
