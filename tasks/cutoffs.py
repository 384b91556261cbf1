"""The stage that tries a model's scores at other cut-offs."""

from collections.abc import Mapping

from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact, Output
from fairpipe.tasks.stage import stage


@stage
def sweep_cutoffs(counts: Mapping[str, Artifact], metrics: list[str], settings: Measurement) -> Output:
    """Compute the gaps that each model would have if it selected more rows, or fewer."""
    from fairpipe.fairness.predictions.cutoff_curve import curve

    section = curve({name: Counts.from_arrow(one.read()) for name, one in counts.items()}, metrics, settings)
    if section is None:
        return Output(summary="No score to cut.")
    return Output(summary=f"Computed {len(section.rows)} gaps.", findings=Report(sections=(section,)))
