"""`fairpipe llm-eval` and `fairpipe record`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli import common


def llm_eval(
    config: common.ConfigPath,
    metric: Annotated[
        list[str] | None,
        Option(help="The evaluator that --threshold bounds. Repeat the pair.", show_default="each"),
    ] = None,
    threshold: Annotated[list[str] | None, Option(help="The most that it may be: 0.05, or 5%.")] = None,
    min_group_size: Annotated[
        int, Option(min=0, help="Groups with fewer scored replies are not compared.")
    ] = 5,
    allow_small_samples: Annotated[
        bool, Option("--allow-small-samples", help="Compare them anyway, with a caveat.")
    ] = False,
    dry_run: common.DryRun = False,
    transcripts_out: Annotated[
        Path | None, Option(help="A JSON file for the prompts, replies and scores.")
    ] = None,
    report_md: Annotated[Path | None, Option(help="A file for the report as Markdown.")] = None,
    output_dir: common.OutputDir = None,
    ci_level: common.Level = 0.95,
    resamples: common.Resamples = 2000,
    random_state: common.RandomState = 42,
    with_ci: Annotated[bool, Option("--with-ci", hidden=True)] = True,
    mlflow_experiment: common.Experiment = None,
    mlflow_run_name: common.RunName = None,
    no_server: common.NoServer = False,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Audit an LLM from its recorded replies, as a Prefect flow."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.core.output import write_text
    from fairpipe.flows import launch

    report = launch.llm_eval(
        {
            "--out": out,
            "--report-md": None if report_md == out else report_md,
            "--transcripts-out": transcripts_out,
        },
        server=not no_server,
        dry_run=dry_run,
        config=config,
        metric=metric,
        threshold=threshold,
        min_group_size=min_group_size,
        allow_small_samples=allow_small_samples,
        ci_level=ci_level,
        resamples=resamples,
        random_state=random_state,
        output_dir=output_dir,
        transcripts_out=transcripts_out,
        mlflow_experiment=mlflow_experiment,
        mlflow_run_name=mlflow_run_name,
    )
    if report_md:
        write_text(report_md, report.to_markdown())
    common.emit(report, format, out)


def record(
    config: common.ConfigPath,
    refresh: common.Rerecord = False,
    dry_run: common.DryRun = False,
    no_server: common.NoServer = False,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Record, resume or refresh an LLM's replies. Needs FAIRPIPE_LLM_ALLOW_LIVE=1."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.core.errors import EXIT_BAD_INPUT
    from fairpipe.flows import launch

    report = launch.record(
        {"--out": out}, server=not no_server, dry_run=dry_run, config=config, refresh=refresh
    )
    incomplete = any(notice.code == "failed_replies" for notice in report.warnings)
    common.emit(report, format, out, EXIT_BAD_INPUT if incomplete else 0)
