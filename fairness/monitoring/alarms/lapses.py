"""What has gone wrong lately, and which a long run of good windows would hide."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np

from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.stats.estimates import Floats, Ints, Mask, crosstab, divide

_BEYOND_CHANCE = 20
"""So many rows that should have been there, and are not."""
_SURGE = 0.2
"""A rise in the share of blanks."""


def _decisions(counts: Counts, window: Ints, windows: int) -> Floats:
    kinds = max(2, len(counts.layout.classes))
    return crosstab(window, np.maximum(0, counts.p), (windows, kinds), counts.n * (counts.p >= 0))


def telling(counts: Counts, window: Ints, windows: int) -> Mask:
    """The windows whose decisions vary, or are too few to be expected to."""
    if not counts.layout.decided:
        return np.ones(windows, bool)
    table = _decisions(counts, window, windows)
    so_far, rows, own = (
        np.cumsum(table, axis=0),
        table.sum(axis=1),
        (np.arange(windows), table.argmax(axis=1)),
    )
    others = 1 - divide(so_far[own], so_far.sum(axis=1), 1.0)
    return np.asarray((table[own] < rows) | (rows * others < 3))


def lapses(counts: Counts, window: Ints, starts: Sequence[date], attribute: str | None) -> Iterator[Doubt]:
    """Decisions that have become constant, and a surge of blank decisions or of unknown groups."""
    if counts.layout.decided:
        table = _decisions(counts, window, len(starts))
        latest = table[window[counts.p >= 0].max(initial=0)].argmax()
        others = table.sum(axis=1) - table[:, latest]
        since = np.flatnonzero(others).max(initial=-1) + 1
        if table[since:].sum() * divide(others.sum(), table[:since].sum(), 0.0) >= _BEYOND_CHANCE:
            message = f"Since {starts[since]} the model has given everybody the same decision."
            yield Doubt(code="constant_decisions", message=message)
    blanks = [("blank_predictions", "prediction", counts.p < 0)]
    for name, codes in zip(counts.layout.attributes, counts.groups, strict=True):
        if attribute and (attribute == name or attribute not in counts.layout.attributes):
            blanks.append(("unknown_groups", name, codes < 0))
    for code, what, blank in blanks:
        rows, lacking = (np.bincount(window, counts.n * own)[::-1].cumsum() for own in (1, blank))
        beyond = lacking - rows * (_SURGE + lacking[-1] / rows[-1])
        if beyond.max() >= _BEYOND_CHANCE:
            at = int(beyond.argmax())
            message = (
                f"Since {starts[len(rows) - 1 - at]}, {lacking[at] / rows[at]:.0%} of the rows have no "
                f"{what}. Fill them in."
            )
            yield Doubt(code=code, message=message)
