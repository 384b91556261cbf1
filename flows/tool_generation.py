"""The order of the stages that generate a tool-calling benchmark."""

from pathlib import Path

from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.folder import check_folder
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.toolbench.checkpoint import Checkpoint
from fairpipe.fairness.toolbench.generation_plan import Job, plan_generation
from fairpipe.flows.monitoring import conclude
from fairpipe.flows.request import as_written
from fairpipe.tasks.stage import caching
from fairpipe.tasks.tool_generation import generate_benchmark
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
    job = check_generation(Path(config), resume, output_dir)
    with caching():
        report = gate(generate_benchmark(job, resume), [], job.config.policy)
        to = Publication(
            name=job.source.stem,
            config=as_written(job.config),
            data_digest=report.provenance["data_digest"],
            output_dir=output_dir,
            mlflow_experiment=mlflow_experiment or job.source.stem,
            mlflow_run_name=mlflow_run_name,
        )
        return conclude(report, to, watch)


def check_generation(config: Path, resume: bool, output_dir: Path | None, out: Path | None = None) -> Job:
    """Refuse what must not start, before any server does and before any call is paid for."""
    job = plan_generation(config, out)
    Checkpoint(job, resume)
    for folder in (output_dir, out.parent if out and not out.exists() else None):
        if folder:
            check_folder(folder)
    return job
