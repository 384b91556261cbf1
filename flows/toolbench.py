"""The order of the stages that generate a tool-calling benchmark, audit one, and run models on one."""

from dataclasses import replace
from pathlib import Path

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import recordings_caveat
from fairpipe.fairness.core.errors import RecordingIncomplete
from fairpipe.fairness.core.policy import Metrics, Thresholds
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import EVERY_MODEL, Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.fairness.toolbench.generation.plan import plan_generation
from fairpipe.fairness.toolbench.run_config import AuditConfig, EvalConfig
from fairpipe.fairness.toolbench.runs import Run, check_run
from fairpipe.flows.llm_audits import tries_live
from fairpipe.flows.publishing import as_written, conclude, destination
from fairpipe.tasks import toolbench as stages
from fairpipe.tasks.stage import caching
from fairpipe.tasks.verdict import Publication, gate


def toolbench_generate(
    config: Path,
    resume: bool = False,
    output_dir: Path | None = None,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    watch: Watch | None = None,
) -> Report:
    """Generate a tool-calling benchmark whose empty-gold cases are pure refusals.

    Args:
        config: The generation's YAML file. It names the catalogue, the two models and the benchmark's file.
        resume: Continue from the checkpoint, if there is one.
        output_dir: A folder for the report and the config.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        watch: Test for drift and send alerts.
    """
    job = plan_generation(Path(config))
    to = destination(config, "toolbench-generate", output_dir, mlflow_experiment, mlflow_run_name)
    with caching():
        report = gate(stages.generate_benchmark(job, resume), [], job.config.policy)
        to = replace(to, config=as_written(job.config), data_digest=report.provenance["data_digest"])
        return conclude(report, to, watch)


def toolbench_audit(
    config: Path,
    benchmark: Path | None = None,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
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
    to = destination(config, "toolbench-audit", output_dir, mlflow_experiment, mlflow_run_name)
    [(name, judge)] = run.endpoints.items()
    with caching():
        source = _recording(run, judge, "judge", refresh, watch)
        verdicts = stages.read_assessments(run.suite, run.config.batch_size, source)
        measured = stages.measure_unfair_rate(verdicts, name, ci_level, recordings_caveat(judge), run.sampled)
        report = gate(run.heading(), [measured], run.policy)
        return conclude(report, _publication(run, {"verdicts": verdicts}, to), watch)


def toolbench_eval(
    config: Path,
    benchmark: Path | None = None,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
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
        metric: The rate that `threshold` bounds, or several. By default, `overall_pass_rate`.
        threshold: The worst that it may be, or one for each metric, in place of the config's policy.
        ci_level: The level of every interval.
        refresh: Ask every model again about every case.
        output_dir: A folder for the report, the config and each cell's outcome.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        watch: Test for drift and send alerts. A watched evaluation only replays.
    """
    run = check_run("eval", config, benchmark, metric, threshold, ci_level)
    assert isinstance(run.config, EvalConfig)
    to = destination(config, "toolbench-eval", output_dir, mlflow_experiment, mlflow_run_name)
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
        return conclude(report, _publication(run, evidence, to), watch)


def _recording(run: Run, endpoint: Endpoint, label: str, refresh: bool, watch: Watch | None) -> Recording:
    if watch is None and (refresh or tries_live(endpoint)):
        done = stages.record_calls.labelled(label)(run.requests, endpoint, refresh)
        if done.kept_old:
            raise RecordingIncomplete(
                f"{done.failed:,} calls to {endpoint.model} failed, so its old replies are kept and nothing "
                "was gated. Run it again with --refresh, which repeats only the failed calls."
            )
    return Recording(endpoint, run.command)


def _publication(run: Run, evidence: dict[str, Artifact], to: Publication) -> Publication:
    return replace(
        to,
        config=as_written(run.config),
        options={
            "ci_level": run.level,
            "policy": run.policy and run.policy.model_dump(),
            "sampled": run.sampled,
            "model_names": list(run.endpoints),
            "caveats": [recordings_caveat(endpoint) for endpoint in run.endpoints.values()],
        },
        data_digest=run.suite.identity,
        evidence=evidence,
    )
