"""Design effects of runs of windows, in which the same units may come again and again."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fairpipe.fairness.stats.design_effects import student
from fairpipe.fairness.stats.estimates import Floats, Ints, crosstab, divide
from fairpipe.fairness.stats.linearised import runs
from fairpipe.fairness.stats.units import Units

_RUNG = 3
"""Effects are worked out for spans that are powers of this, and those between are interpolated."""
_Z = 3.0
"""About how many standard errors an alarm takes. Few units leave the variance less sure there."""


def trailing(table: Floats, span: int | Ints) -> Floats:
    """For each window, the first axis, the sum of the last `span`. That may differ by window and group."""
    sums = np.cumsum(np.r_[np.zeros_like(table[:1]), table], axis=0)
    spans = np.reshape(span, np.shape(span) + (1,) * (table.ndim - np.ndim(span)))
    first = np.maximum(0, np.arange(1, len(sums)).reshape(-1, *[1] * (table.ndim - 1)) - spans)
    return np.asarray(sums[1:] - np.take_along_axis(sums, first, axis=0))


@dataclass
class ReturningUnits:
    """One quantity's rows, as the units hold them. The arrays are by cell."""

    units: Units
    shape: tuple[int, int]
    """Windows and groups."""
    window: Ints
    group: Ints
    n: Floats
    mass: Floats
    scale: Floats
    """What the quantity multiplies the cell's mass by. It is 0 outside the denominator."""
    residual: Floats
    _rungs: dict[int, Floats] = field(default_factory=dict)

    def effect(self, span: int) -> Floats:
        """By window and group: the variance of the last `span` windows, over that of independent rows."""
        shorter = 1
        while shorter * _RUNG <= span:
            shorter *= _RUNG
        if span == shorter:
            return self._rung(span)
        so_far = np.arange(1, self.shape[0] + 1)[:, None]
        low, own, high = (np.minimum(so_far, one) for one in (shorter, span, shorter * _RUNG))
        share = divide(own - low, high - low, 1.0)
        return (1 - share) * self._rung(shorter) + share * self._rung(shorter * _RUNG)

    def covering(self, spans: Ints) -> Floats:
        """The effects for a span of each window and group's own, rounded up."""
        found, rung = self._rung(1), 1
        while (longer := spans > rung).any():
            rung *= _RUNG
            found = np.where(longer, self._rung(rung), found)
        return found

    def _table(self, amounts: Floats) -> Floats:
        return crosstab(self.window, self.group, self.shape, amounts)

    @cached_property
    def _visits(self) -> tuple[Ints, Ints, Floats, Floats]:
        """For each pattern of units, group and window: a sorted key, the group, `times`, and two sums.

        The sums are of the mass and of the residuals. Keys of one pattern and group differ by windows.
        """
        units = self.units[self.scale[self.units.cell] > 0]
        owner = units.pattern.astype(np.int64) * self.shape[1] + self.group[units.cell]
        key = owner * 2 * self.shape[0] + self.window[units.cell]
        order = np.argsort(key, kind="stable")
        first, cell = runs(key[order]), units.cell[order]
        mass = units.amount[order] * self.scale[cell]
        sums = np.add.reduceat(np.array([mass, mass * self.residual[cell]]), first, axis=1)
        return key[order[first]], self.group[cell[first]], units.times[order[first]], sums

    def _squares(self, span: int) -> list[Floats]:
        """The sum over units of the square of each one's mass in the span, and of its residuals.

        It changes only when a visit enters the span or leaves it.
        """
        (key, group, times, sums), (windows, groups) = self._visits, self.shape
        window, span = key % (2 * windows), min(span, windows)
        earliest, latest = np.searchsorted(key, key - span + 1), np.searchsorted(key, key + span)
        found = []
        for own in sums:
            running = np.r_[0, np.cumsum(own)]
            entering = times * own * (own + 2 * (running[:-1] - running[earliest]))
            leaving = times * own * (own + 2 * (running[latest] - running[1:]))
            changes = crosstab(window, group, (2 * windows, groups), entering)
            changes -= crosstab(window + span, group, (2 * windows, groups), leaving)
            found.append(np.cumsum(changes[:windows], axis=0))
        return found

    def _rung(self, span: int) -> Floats:
        if not self.scale.any():
            return np.ones(self.shape)
        if span not in self._rungs:
            mass = self.mass * self.scale
            tables = (mass, mass**2 / self.n, (mass * self.residual) ** 2 / self.n)
            total, by_rows, plain = (trailing(self._table(one), span) for one in tables)
            masses, residuals = self._squares(span)
            # At worst each unit's rows are all alike. Where nothing varies, nothing shows that they are not.
            worst = divide(masses, by_rows, 1.0)
            robust = np.where(plain > 1e-12 * by_rows, divide(residuals, plain), worst)
            freedom = np.maximum(1, divide(total**2, masses, 1.0) - 1)
            unsure = robust * (student(_Z, freedom) / _Z) ** 2
            self._rungs[span] = np.maximum(1, np.minimum(unsure, np.maximum(robust, worst)))
        return self._rungs[span]
