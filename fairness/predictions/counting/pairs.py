"""The joint counts of two models' decisions on the same rows."""

from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from fairpipe.fairness.predictions.counting.counts import Counts

_MITIGATED = "p_mitigated"


@dataclass(frozen=True)
class Pairs:
    """Each model's counts over the same cells of group, stratum, label and both decisions."""

    baseline: Counts
    mitigated: Counts

    def to_arrow(self) -> pa.Table:
        return self.baseline.to_arrow().append_column(_MITIGATED, pa.array(self.mitigated.p))

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        baseline = Counts.from_arrow(table)
        return cls(baseline, replace(baseline, p=table[_MITIGATED].to_numpy()))
