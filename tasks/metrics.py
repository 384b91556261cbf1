"""The stages that turn predictions into counts, and counts into metrics with their intervals."""

import pyarrow as pa

from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.core.settings import Names
from fairpipe.fairness.predictions.counting import stream as counting
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact, Output
from fairpipe.tasks.dataset import Dataset
from fairpipe.tasks.stage import stage


@stage
def count(
    data: Dataset,
    predictions: Predictions,
    grouping: Grouping,
    positive_label: Names | None,
    lower_is_better: bool = False,
) -> Output:
    """Reduce a table of predictions to counts, in one streaming pass."""
    with data.reading() as table:
        return counted(
            counting.count(table, predictions, grouping, positive_label, lower_is_better=lower_is_better)
        )


@stage
def bootstrap_metrics(counts: Artifact, settings: Measurement, model: str | None = None) -> Output:
    """Compute every metric, with its interval, from the counts alone."""
    from fairpipe.fairness.predictions.measure import measure

    return measured(measure(Counts.from_arrow(counts.read()), settings, model))


def measured(report: Report) -> Output:
    """A stage's output that is its share of the report, with the results as its table."""
    fields = {"metric", "attribute", "model", "status", "value", "ci", "p_value"}
    table = pa.Table.from_pylist([result.model_dump(include=fields) for result in report.metrics])
    ready = sum(result.status == "ready" for result in report.metrics)
    return Output(table, f"{ready} of {len(report.metrics)} metrics have a value.", report)


def counted(counts: Counts) -> Output:
    return Output(counts.to_arrow(), f"Counted {counts.n.sum():,.0f} rows.")
