"""Counts laid out over consecutive windows."""

from dataclasses import dataclass
from datetime import date

from fairpipe.fairness.predictions.counting.counts import Counts


@dataclass(frozen=True)
class Timeline:
    """Every window from the first that has rows to the last."""

    counts: Counts
    """Its `window` is each cell's place in `starts`, or -1 for rows with no usable time."""
    starts: tuple[date, ...]
    per_year: int
    last_open: bool = False
    """Whether the last window has yet to end."""
