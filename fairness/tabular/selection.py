"""From scores to decisions: a cut-off, the top k, or above the median."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairpipe.fairness.config import Predictions
from fairpipe.fairness.errors import DataError
from fairpipe.fairness.results import Notice
from fairpipe.fairness.tables.reader import Table
from fairpipe.fairness.tabular.tally import Floats, floats, kth_largest


@dataclass(frozen=True)
class Selection:
    """Whoever scores `cutoff` or more is selected."""

    cutoff: float
    description: str
    top_k: int | None = None

    def notices(self, selected: int) -> list[Notice]:
        if self.top_k is None or selected == self.top_k:
            return []
        message = (
            f"{selected:,} rows are selected, not {self.top_k:,}: several tie at the score {self.cutoff:g}, "
            "and the order of the rows must not decide between them."
        )
        return [Notice(code="top_k_ties", message=message)]


def finite(batch: pa.RecordBatch, column: str) -> Floats:
    """A numeric column, with NaN for blanks."""
    values = floats(batch.column(column))
    if np.isinf(values).any():
        raise DataError(f"{column!r} holds infinite values. Replace them with numbers, or leave them blank.")
    return values


def row_counts(batch: pa.RecordBatch, column: str | None) -> Floats | None:
    """How many people each row stands for. Intervals rest on it, so it must be a count."""
    if column is None:
        return None
    values = floats(batch.column(column))
    if not np.all((values >= 0) & (values <= 1e12) & (values == np.floor(values))):
        raise DataError(
            f"--weight names {column!r}, which has blank, negative, fractional or huge values. "
            "It must count people in whole numbers; survey weights would give false intervals."
        )
    return values


def find_selection(table: Table, predictions: Predictions) -> Selection | None:
    """The cut-off that the options stand for, over all the rows of the table."""
    score, weight, top_k = predictions.score, predictions.weight, predictions.top_k
    if predictions.cutoff is not None:
        return Selection(predictions.cutoff, f"{score} >= {predictions.cutoff:.15g}")
    if score is None or (top_k is None and not predictions.above_median):
        return None

    def passes() -> Iterator[tuple[Floats, Floats | None]]:
        columns = list(dict.fromkeys(filter(None, [score, weight])))
        for batch in table.batches(columns, numeric=columns):
            yield finite(batch, score), row_counts(batch, weight)

    # Being above the lower of two middle scores is the same as being above their mean.
    found = kth_largest(passes, lambda n: top_k or n // 2 + 1)
    if math.isnan(found):
        problem = f"fewer than {top_k:,} scores. Lower --top-k." if top_k else "no scores. Check the column."
        raise DataError(f"{score!r} has {problem}")
    if top_k:
        return Selection(found, f"the top {top_k:,} by {score} ({score} >= {found:.15g})", top_k)
    return Selection(math.nextafter(found, math.inf), f"{score} above the median ({score} > {found:.15g})")
