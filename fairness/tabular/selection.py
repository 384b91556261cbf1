"""From scores to decisions: a cut-off, the top k, or above the median."""

import math
from dataclasses import dataclass
from functools import partial, reduce

from fairpipe.fairness.config import Predictions
from fairpipe.fairness.errors import DataError
from fairpipe.fairness.results import Notice
from fairpipe.fairness.tables.reader import Table
from fairpipe.fairness.tabular.batches import finite, row_counts
from fairpipe.fairness.tabular.tally import Tally, kth_largest, tally_between


@dataclass(frozen=True)
class Selection:
    """Whoever scores `cutoff` or more is selected; or where lower is better, whoever scores less."""

    cutoff: float
    description: str
    top_k: int | None = None
    last: float = math.nan
    """The score of the last of the top k."""

    def notices(self, selected: int) -> list[Notice]:
        if self.top_k is None or selected == self.top_k:
            return []
        message = (
            f"{selected:,} rows are selected, not {self.top_k:,}: several tie at the score {self.last:g}, "
            "and the order of the rows must not decide between them."
        )
        return [Notice(code="top_k_ties", message=message)]


def select(table: Table, predictions: Predictions, lower_is_better: bool = False) -> Selection | None:
    """The cut-off that the options stand for, over all the rows of the table."""
    score, weight, top_k = predictions.score, predictions.weight, predictions.top_k
    if predictions.cutoff is not None:
        side = "<" if lower_is_better else ">="
        return Selection(predictions.cutoff, f"{score} {side} {predictions.cutoff:.15g}")
    if score is None or (top_k is None and not predictions.above_median):
        return None

    columns = list(dict.fromkeys(filter(None, [score, weight])))

    def between(low: int, high: int) -> Tally:
        parts = table.scan(partial(_between, columns, score, weight, low, high), numeric=columns)
        return reduce(Tally.merge, parts)

    def place(n: int) -> int:
        # Being above the lower of two middle scores is the same as being above their mean.
        from_best = top_k or n // 2 + 1
        return n + 1 - from_best if lower_is_better and from_best <= n else from_best

    found = kth_largest(between, place)
    if math.isnan(found):
        problem = f"fewer than {top_k:,} scores. Lower --top-k." if top_k else "no scores. Check the column."
        raise DataError(f"{score!r} has {problem}")
    if lower_is_better and top_k:
        described = f"the lowest {top_k:,} by {score} ({score} <= {found:.15g})"
        return Selection(math.nextafter(found, math.inf), described, top_k, found)
    if lower_is_better:
        return Selection(found, f"{score} below the median ({score} < {found:.15g})")
    if top_k:
        return Selection(found, f"the top {top_k:,} by {score} ({score} >= {found:.15g})", top_k, found)
    return Selection(math.nextafter(found, math.inf), f"{score} above the median ({score} > {found:.15g})")


def _between(columns: list[str], score: str, weight: str | None, low: int, high: int, part: Table) -> Tally:
    batches = part.batches(columns, numeric=columns)
    return tally_between(((finite(batch, score), row_counts(batch, weight)) for batch in batches), low, high)
