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
    blank = counts.p < 0
    yield from _surge(
        "blank_predictions", "prediction", _since(counts, window), _since(counts, window, blank), starts
    )
    for (name, groups), codes in zip(counts.layout.attributes.items(), counts.groups, strict=True):
        if attribute and (attribute == name or attribute not in counts.layout.attributes):
            rows, blanks = (_since(counts, window, own, codes) for own in (True, blank))
            yield from _surge("blank_predictions", "prediction", rows[:, 1:], blanks[:, 1:], starts, groups)
            everyone, unknown = rows.sum(axis=1, keepdims=True), rows[:, :1]
            yield from _surge("unknown_groups", name, everyone, unknown, starts)
            # A small group's rows can all lose their group, and be few among everybody's.
            due = everyone * rows[0] / everyone[0]
            lost = np.minimum(due[:, 1:] - rows[:, 1:], unknown - due[:, :1])
            yield from _surge("unknown_groups", name, due[:, 1:], lost, starts, groups)


def _since(counts: Counts, window: Ints, among: Mask | bool = True, codes: Ints | None = None) -> Floats:
    """The rows from each window on: in one column, or by group with the unknown first."""
    column = np.zeros_like(window) if codes is None else codes + 1
    table = crosstab(window, column, (window.max() + 1, column.max() + 1), counts.n * among)
    return np.cumsum(table[::-1], axis=0)[::-1]


def _surge(
    code: str, what: str, rows: Floats, lacking: Floats, starts: Sequence[date], groups: Sequence[str] = ()
) -> Iterator[Doubt]:
    """The latest windows lack far more than all do, in some column of `_since`."""
    beyond = lacking - rows * (_SURGE + divide(lacking[0], rows[0], 0.0))
    if beyond.max(initial=0) >= _BEYOND_CHANCE:
        at = since, group = divmod(int(beyond.argmax()), beyond.shape[1])
        whose = f" of {groups[group]!r}" if groups else ""
        message = f"Since {starts[since]}, {lacking[at] / rows[at]:.0%} of the rows{whose} have no {what}."
        yield Doubt(code=code, message=f"{message} Fill them in.")
