"""The order of the stages that audit a tool-calling benchmark, and that run models on one."""

from pathlib import Path
from typing import Any

from fairpipe.fairness.errors import ConfigError
from fairpipe.fairness.llm.config import Endpoint
from fairpipe.fairness.llm.live import live_allowed
from fairpipe.fairness.llm.recording_reports import recordings_caveat
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.folder import check_folder
from fairpipe.fairness.report.model import EVERY_MODEL, Report
from fairpipe.fairness.store import Artifact
from fairpipe.fairness.toolbench.run_config import AuditConfig, EvalConfig
from fairpipe.fairness.toolbench.runs import Run, check_run
from fairpipe.flows.launch import launch
from fairpipe.flows.monitoring import conclude
from fairpipe.flows.request import as_written
from fairpipe.tasks import tool_audits as stages
from fairpipe.tasks.llm import Recording
from fairpipe.tasks.stage import caching
from fairpipe.tasks.verdict import Publication, gate


def toolbench_audit(
    config: Path,
    benchmark: Path | None = None,
    metric: str | None = None,
    threshold: float | None = None,
    ci_level: float = 0.95,
    refresh: bool = False,
    output_dir: Path | None = None,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    watch: Watch | None = None,
) -> Report:
    """Have a model judge a benchmark's empty-gold cases, and gate the share that is unfair.

    Args:
        config: The audit's YAML file.
        benchmark: Our benchmark file, or a BFCL file or folder, in place of the config's.
        metric: The metric that `threshold` bounds. There is only `unfair_rate`.
        threshold: The most that it may be, in place of the config's policy. With neither, 0.02.
        ci_level: The level of every interval.
        refresh: Ask the judge again about every case.
        output_dir: A folder for the report, the config and the verdicts.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        watch: Test for drift and send alerts. A watched audit only replays.
    """
    run = check_run("audit", config, benchmark, metric, threshold, ci_level)
    assert isinstance(run.config, AuditConfig)
    [(name, judge)] = run.endpoints.items()
    with caching():
        source = _recording(run, judge, "judge", refresh, watch)
        verdicts = stages.read_assessments(run.suite, run.config.batch_size, source)
        measured = stages.measure_unfair_rate(verdicts, name, ci_level, recordings_caveat(judge))
        report = gate(run.heading(), [measured], run.policy)
        to = _publication(run, {"verdicts": verdicts}, output_dir, mlflow_experiment, mlflow_run_name)
        return conclude(report, to, watch)


def toolbench_eval(
    config: Path,
    benchmark: Path | None = None,
    metric: str | None = None,
    threshold: float | None = None,
    ci_level: float = 0.95,
    refresh: bool = False,
    output_dir: Path | None = None,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    watch: Watch | None = None,
) -> Report:
    """Run models on a tool-calling benchmark, and gate the rates of each.

    Args:
        config: The evaluation's YAML file.
        benchmark: Our benchmark file, or a BFCL file or folder, in place of the config's.
        metric: The rate that `threshold` bounds. By default, `overall_pass_rate`.
        threshold: The worst that it may be, in place of the config's policy.
        ci_level: The level of every interval.
        refresh: Ask every model again about every case.
        output_dir: A folder for the report, the config and each cell's outcome.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        watch: Test for drift and send alerts. A watched evaluation only replays.
    """
    run = check_run("eval", config, benchmark, metric, threshold, ci_level)
    assert isinstance(run.config, EvalConfig)
    decide = run.policy.decide if run.policy else "point"
    evidence, measured = {}, []
    with caching():
        for place, (name, model) in enumerate(run.endpoints.items(), 1):
            source = _recording(run, model, name, refresh, watch)
            cells = stages.score_cells.labelled(name)(run.suite, run.config.scoring(), source)
            caveat = recordings_caveat(model)
            measured.append(stages.measure_rates.labelled(name)(cells, name, ci_level, decide, caveat))
            evidence[f"cells-{place}"] = cells
        report = gate(run.heading(), measured, run.policy, EVERY_MODEL)
        to = _publication(run, evidence, output_dir, mlflow_experiment, mlflow_run_name)
        return conclude(report, to, watch)


def launch_tool_audit(
    command: str,
    config: Path,
    checked: dict[str, Any],
    others: dict[str, Any],
    out: Path | None,
    *,
    server: bool,
    dry_run: bool,
) -> Report:
    """Run `audit` or `eval` for the command line. The input is checked before any server starts."""
    run = check_run(command, config, **checked)
    inputs = [path.resolve() for path in (config, run.config.benchmark) if path]
    if out and out.exists() and any(map(out.resolve().is_relative_to, inputs)):
        raise ConfigError(f"--out would replace {out}, which is an input. Choose another file.")
    if dry_run:
        return run.dry_run(others["refresh"])
    for folder in filter(None, (others["output_dir"], out.parent if out and not out.exists() else None)):
        check_folder(folder)
    body = toolbench_audit if command == "audit" else toolbench_eval
    return launch(body, {"config": config, **checked, **others}, server=server)


def _recording(run: Run, endpoint: Endpoint, label: str, refresh: bool, watch: Watch | None) -> Recording:
    # With no recording named there is nothing to miss, and the refusal to call is the better message.
    if watch is None and (refresh or live_allowed() or endpoint.cache_dir is None):
        stages.record_calls.labelled(label)(run.requests, endpoint, refresh)
    return Recording(endpoint, run.command)


def _publication(
    run: Run,
    evidence: dict[str, Artifact],
    output_dir: Path | None,
    experiment: str | None,
    run_name: str | None,
) -> Publication:
    return Publication(
        name=run.name,
        config=as_written(run.config),
        options={
            "ci_level": run.level,
            "policy": run.policy and run.policy.model_dump(),
            "model_names": list(run.endpoints),
            "caveats": [recordings_caveat(endpoint) for endpoint in run.endpoints.values()],
        },
        data_digest=run.suite.identity,
        output_dir=output_dir,
        mlflow_experiment=experiment or run.name,
        mlflow_run_name=run_name,
        evidence=evidence,
    )
