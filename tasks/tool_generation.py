"""The task that generates a tool-calling benchmark."""

from fairpipe.fairness.report.model import Report
from fairpipe.fairness.toolbench.generation import generate
from fairpipe.fairness.toolbench.generation_plan import Job
from fairpipe.tasks.stage import Done, step


@step
def generate_benchmark(job: Job, resume: bool) -> Done[Report]:
    """Synthesize, check and review each row. The recording and the checkpoint are this task's cache."""
    report = generate(job, resume)
    written = report.sections[0].rows[0]
    return Done(report, f"{written['rows']} of {written['slots']} rows are in {job.config.output}.")
