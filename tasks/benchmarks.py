"""The stages that run bias benchmarks on language models."""

from collections.abc import Sequence

from fairpipe.fairness.lm.benchmark.findings import findings
from fairpipe.fairness.lm.benchmark.scores import Job, score_job
from fairpipe.fairness.storage.store import Artifact, Output, Store
from fairpipe.tasks.metrics import measured
from fairpipe.tasks.stage import Done, stage, step


@step
def score_items(job: Job, store: Store, refresh: bool) -> Done[Artifact]:
    """Score the items that the store lacks. It keeps them by the chunk, which is too small for a task."""
    items, scored = score_job(job, store, refresh)
    message = f"{scored:,} items scored, {len(job.examples) - scored:,} from the cache."
    return Done(items, message, "Completed" if scored else "Cached")


@stage
def measure_benchmarks(scored: Sequence[Artifact], first: str | None) -> Output:
    """Compute each result, and compare every later model with the first."""
    return measured(findings([(items.read(), items.details()) for items in scored], first))
