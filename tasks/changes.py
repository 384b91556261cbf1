"""The stages that set the mitigated model beside the baseline, on the same rows."""

from fairpipe.fairness.core.config import Grouping, Measurement
from fairpipe.fairness.predictions.counting.pairs import Pairs
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact, Output
from fairpipe.fairness.training.held_out import count_jointly
from fairpipe.tasks.stage import stage


@stage
def count_pairs(baseline: Artifact, mitigated: Artifact, grouping: Grouping, lower_is_better: bool) -> Output:
    """Reduce two models' predictions on the same rows to their joint counts."""
    pairs = count_jointly(baseline.read(), mitigated.read(), grouping, lower_is_better)
    n, differ = pairs.baseline.n, pairs.baseline.p != pairs.mitigated.p
    return Output(pairs.to_arrow(), f"The models differ on {n[differ].sum():,.0f} of {n.sum():,.0f} rows.")


@stage
def bootstrap_changes(pairs: Artifact, settings: Measurement) -> Output:
    """Compute each metric's change, with its paired interval, from the joint counts alone."""
    from fairpipe.fairness.predictions.changes import changes

    section = changes(Pairs.from_arrow(pairs.read()), settings)
    bounded = sum(row["change_ci"] is not None for row in section.rows)
    summary = f"{bounded} of {len(section.rows)} changes have an interval."
    return Output(summary=summary, findings=Report(sections=(section,)))
