"""The joint counts of two models' decisions on the same rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.config import Grouping
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.predictions.columns import ROW, SCORE, Y_PRED
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.tally import NO_VALUE
from fairpipe.fairness.training.held_out import count_decided

_MITIGATED = "p_mitigated"


@dataclass(frozen=True)
class Pairs:
    """Each model's counts over the same cells of group, stratum, label and both decisions."""

    baseline: Counts
    mitigated: Counts

    @classmethod
    def count(
        cls, baseline: pa.Table, mitigated: pa.Table, grouping: Grouping, lower_is_better: bool = False
    ) -> Self:
        """From two models' held-out predictions, whose groups are already filtered and binned."""
        if not baseline[ROW].equals(mitigated[ROW]):
            raise DataError("the two models decided on different rows. Predict both from the same split.")
        # Counting keeps rows with different scores apart, so the second decision travels as the score.
        both = baseline.select([name for name in baseline.column_names if name != SCORE]).append_column(
            SCORE, mitigated[Y_PRED].cast(pa.float64())
        )
        cells = count_decided(both, grouping, lower_is_better)
        first = replace(
            cells.noting(scored=False, constant_scores=False),
            rank=np.full_like(cells.rank, NO_VALUE),
            total=np.zeros_like(cells.total),
        )
        return cls(first, replace(first, p=(cells.total > 0).astype(first.p.dtype)))

    def to_arrow(self) -> pa.Table:
        return self.baseline.to_arrow().append_column(_MITIGATED, pa.array(self.mitigated.p))

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        baseline = Counts.from_arrow(table)
        return cls(baseline, replace(baseline, p=table[_MITIGATED].to_numpy()))
