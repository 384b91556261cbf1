"""Keeping single rows out of the counts that an output folder hands over."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.tally import NO_VALUE
from fairpipe.fairness.storage.evidence import MOST_SCORES, with_details


def evidence_table(table: pa.Table, details: Mapping[str, Any]) -> pa.Table:
    """A stage's table with its details in it. Counts with many scores keep only whether a cell had one."""
    counts = Counts.from_arrow(table) if b"fairpipe.counts" in (table.schema.metadata or {}) else None
    if counts is None or len(np.unique(counts.rank)) <= MOST_SCORES:
        return with_details(table, details)
    left = counts.folded(counts.p, counts.rank == NO_VALUE)
    return with_details(left.to_arrow(), {**details, "scores_withheld": True})
