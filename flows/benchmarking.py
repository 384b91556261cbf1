"""The order of the stages that run bias benchmarks on language models."""

from dataclasses import replace
from pathlib import Path

from fairpipe.fairness.core.policy import Thresholds
from fairpipe.fairness.lm.benchmark.config import BenchmarkConfig, load_benchmark_config
from fairpipe.fairness.lm.benchmark.plan import plan
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import EVERY_MODEL, Report
from fairpipe.flows.publishing import as_written, conclude, destination
from fairpipe.tasks import benchmarks as stages
from fairpipe.tasks.stage import caching
from fairpipe.tasks.verdict import gate


def benchmark(
    config: Path | BenchmarkConfig,
    n_max: int | None = None,
    threshold: Thresholds | None = None,
    output_dir: Path | None = None,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    refresh: bool = False,
    watch: Watch | None = None,
) -> Report:
    """Run bias metrics on language models, compare the models, and gate each one's distance from neutral.

    Args:
        config: The benchmark's YAML file, or its content.
        n_max: Keep the first rows of each dataset, in place of the config's limits.
        threshold: The furthest that any metric may be from neutral, or one for each metric, in place of
            the config's policy.
        output_dir: A folder for the report, the config and each item's scores.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        refresh: Score every item again, cached or not.
        watch: Test for drift and send alerts. A watched benchmark only replays a hosted model.
    """
    run = plan(load_benchmark_config(config), n_max, threshold, replay_only=watch is not None)
    to = destination(config, "benchmark", output_dir, mlflow_experiment, mlflow_run_name)
    with caching(refresh=refresh) as store:
        scored = [stages.score_items.labelled(job.label)(job, store, refresh) for job in run.jobs]
        report = gate(run.heading, [stages.measure_benchmarks(scored, run.first)], run.policy, EVERY_MODEL)
        to = replace(
            to,
            config=as_written(run.config),
            options={"n_max": n_max, **run.options()},
            data_digest=run.heading.provenance["data_digest"],
            evidence={f"items-{place}": items for place, items in enumerate(scored, 1)},
        )
        return conclude(report, to, watch)
