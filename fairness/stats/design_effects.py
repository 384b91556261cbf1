"""How many independent rows each group is worth, when rows come in units or with survey weights.

Every estimate is a weighted mean of residuals, to first order. Its linearised variance over the row-wise one
is its design effect. The row-wise methods are then given that many times fewer rows, as Korn and Graubard do.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairpipe.fairness.stats.estimates import (
    Estimates,
    Floats,
    Ints,
    Mask,
    divide,
    mean_estimates,
    rate_estimates,
)
from fairpipe.fairness.stats.intervals import chance_contrasts, plainest_gap
from fairpipe.fairness.stats.linearised import ErrorTerms, runs
from fairpipe.fairness.stats.units import Units

MOST_CORRELATED = 512
"""Of more groups that share units, each is given twice its variance, which covers any correlation."""
_FEW_EVENTS = 10
_ALL = 1 - 1e-9

Extremes = Callable[[Floats, Any], Floats]
"""From some groups' sizes and places, a low and a high value that each could easily have missed."""


def student(z: float, freedom: Floats) -> Floats:
    """Student's t at the tail of the normal `z`, by Wallace's upper bound. It spares `validate` SciPy."""
    return np.sqrt(freedom * np.expm1(np.minimum(z * z / (freedom - 0.5), 100)))


def standing_out(contrast: Callable[[float], float]) -> float:
    """The `z` at which something is just `z` standard errors from 0, as those for intervals of `z` grow."""
    low, high = 0.0, 8.0
    while high - low > 0.002:
        middle = (low + high) / 2
        low, high = (middle, high) if contrast(middle) >= middle else (low, middle)
    return low


def redrawn(family: Callable[[float], list[Estimates]], rng: np.random.Generator, draws: int) -> Floats:
    """The largest gap in standard errors: as observed, then in draws of equal groups of the same worth.

    `family` gives the estimates for intervals of `z` standard errors. Rows in units cannot be shuffled.
    """
    observed = standing_out(lambda z: max(map(plainest_gap, family(z))))
    equal = [one.levelled() for one in family(max(0.01, observed))]
    by_chance = chance_contrasts(equal, rng, draws)
    events = (one.trials * np.minimum(one.centre, 1 - one.centre) for one in equal if one.trials is not None)
    if any(own.min() < _FEW_EVENTS for own in events):
        # Draws of a few whole events cannot stray as far as units of unequal size do.
        smooth = np.sort(chance_contrasts([replace(one, trials=None) for one in equal], rng, draws))
        order = np.argsort(by_chance, kind="stable")
        by_chance[order] = np.maximum(by_chance[order], smooth)
    return np.append(observed, by_chance)


class Holdings:
    """The units' holdings in a table of groups by parts, such as a control's strata."""

    def __init__(self, units: Units, group: Ints, part: Ints, shape: tuple[int, int]) -> None:
        self.shape, self.place = shape, group * shape[1] + part
        patterns, strata = int(units.pattern.max()) + 1, int(units.stratum.max()) + 1
        key = (group[units.cell].astype(np.int64) * strata + units.stratum) * patterns + units.pattern
        order = np.argsort(key * shape[1] + part[units.cell], kind="stable")
        self._cell, self._amount = units.cell[order], units.amount[order]
        self._first = runs(key[order], part[self._cell])
        self.slots = units[order[self._first]]
        """One holding for each pattern in each group and part, sorted by group, stratum and pattern."""
        self.group = group[self.slots.cell]
        self.starts = np.searchsorted(self.group, np.arange(shape[0] + 1))
        self._members = runs(self.group, self.slots.pattern)
        self.apart = strata == 1 and np.bincount(self.slots.pattern[self._members]).max() == 1
        """Whether the groups' errors are independent."""

    def sums(self, values: Floats | Mask) -> Floats:
        """For each slot, the sum of its cells' values."""
        return np.add.reduceat(self._amount * values[self._cell], self._first)

    def count(self, cells: Mask) -> Floats:
        """How many units each group has in these cells."""
        present = np.add.reduceat(self.sums(cells), self._members) > 0
        return np.rint(
            np.bincount(self.group[self._members], self.slots.times[self._members] * present, self.shape[0])
        )


class Effects(NamedTuple):
    """What the design does to some groups' estimates."""

    rows: Floats
    """How many rows of a single part would be as good as the group's, were they independent."""
    spread: Floats
    """The variance of one row."""
    variance: Floats
    """Linearised, with no correction."""
    robust: Floats
    """The design effect, corrected for each unit's pull on the mean that it is set against."""
    most: Floats
    """How large it can be taken to be, however few the degrees of freedom."""
    freedom: Floats
    correlation: Floats | None

    def at(self, z: float) -> Floats:
        """The design effect that lets `z` stand for Student's t. A unit is worth at least one row."""
        unsure = self.robust * (student(z, self.freedom) / z) ** 2
        return np.maximum(1, np.minimum(unsure, self.most))


class Residuals:
    """One quantity's residuals, as the units hold them."""

    def __init__(
        self,
        holdings: Holdings,
        rows: Floats,
        mass: Floats,
        residual: Floats,
        extremes: Extremes | None = None,
    ) -> None:
        """All three are by cell, with no rows or mass outside the denominator. A mean has `extremes`."""
        self._holdings, self._extremes = holdings, extremes
        self._used, self._residual = mass > 0, residual * (mass > 0)
        size = holdings.shape[0] * holdings.shape[1]
        sums = (np.bincount(holdings.place, x, size) for x in (rows, mass, mass * residual**2))
        self._rows, self._mass, self._squares = (one.reshape(holdings.shape) for one in sums)
        # Weights that go with the outcome can do worse than units whose rows are all alike.
        self._leeway = 1 if np.array_equal(rows, mass) else 2
        self._effects: dict[tuple[bytes, bytes], Effects] = {}

    @cached_property
    def units(self) -> Floats:
        """How many units each group has in the denominator."""
        return self._holdings.count(self._used)

    @cached_property
    def _slots(self) -> tuple[Ints, Floats, Floats]:
        """Each slot's part, its share of that part, and what it adds to the part's mean residual."""
        held = self._holdings
        place = held.place[held.slots.cell]
        share, error = (
            divide(held.sums(x), self._mass.ravel()[place], 0.0) for x in (self._used, self._residual)
        )
        return place % held.shape[1], share, error

    def effects(self, mix: Floats, groups: Any) -> Effects:
        """For these groups' means at this mix of parts."""
        places = np.arange(self._holdings.shape[0])[groups]
        mix = np.broadcast_to(mix, self._holdings.shape[1])
        if (key := (mix.tobytes(), places.tobytes())) not in self._effects:
            self._effects[key] = self._linearise(mix, places)
        return self._effects[key]

    def _linearise(self, mix: Floats, places: Ints) -> Effects:
        held, (part, share, error), size = self._holdings, self._slots, len(places)
        lengths = np.diff(held.starts)[places]
        group = np.repeat(np.arange(size), lengths)
        at = np.arange(len(group)) + (held.starts[places] - np.cumsum(lengths) + lengths)[group]
        group, at = (one[share[at] * mix[part[at]] > 0] for one in (group, at))
        weight, share, error = mix[part[at]], share[at], error[at]
        first = runs(group, held.slots.pattern[at])
        own, group = held.slots[at[first]], group[first]

        def by_unit(amounts: Floats) -> Floats:
            return np.add.reduceat(weight * amounts, first)

        def squared(amounts: Floats) -> Floats:
            return np.bincount(group, own.times * by_unit(amounts) ** 2, size).astype(float)

        terms = ErrorTerms(group, by_unit(error), own.pattern, own.times, own.stratum, own.peers)
        # Bell and McCaffrey's correction. A unit that is a whole part has no residual: see `robust`.
        corrected = terms._replace(term=by_unit(error / np.sqrt(np.where(share < _ALL, 1 - share, np.inf))))
        rows = self._rows[places]
        inverse = divide(1, rows, 0.0) @ mix**2
        plain = divide(self._squares[places], self._mass[places] * np.maximum(0, rows - 1), 0.0) @ mix**2
        variance, worst = corrected.variance(size), divide(squared(share), inverse, 1.0)
        robust = divide(variance, plain) + divide(squared(share * (share >= _ALL)), inverse, 0.0)
        # At worst each unit's rows are all alike. Where nothing varies, nothing shows that they are not.
        robust = np.where(plain > 0, robust, worst)
        freedom = corrected.freedom(size, even=divide(((rows > 0) @ mix) ** 2, squared(share), 1.0))
        most, correlation = self._leeway * np.maximum(robust, worst), None
        if size > MOST_CORRELATED and not held.apart:
            robust, most = 2 * robust, 2 * most
        elif size > 1 and not held.apart:
            correlation = divide(corrected.covariance(size), np.sqrt(np.outer(variance, variance)), 0.0)
        return Effects(
            divide(1, inverse, 0.0),
            divide(plain, inverse, 0.0),
            terms.variance(size),
            robust,
            most,
            freedom,
            correlation,
        )

    def widened(self, plain: Estimates, mix: Floats, groups: Any, z: float) -> Estimates:
        """The groups' row-wise estimates, as the design leaves them for intervals of `z` standard errors."""
        found = self.effects(mix, groups)
        effect, value = found.at(z), np.where(np.isnan(plain.value), plain.centre, plain.value)
        if self._extremes:
            n = found.rows / effect
            size, sums, squares = (one[:, None] for one in (n, n * value, n * found.spread))
            wide = mean_estimates(size, sums, squares, np.ones(1), self._extremes(n, groups))
        else:
            assert plain.trials is not None
            wide = rate_estimates(value * plain.trials / effect, plain.trials / effect)
        wide = replace(
            wide, value=plain.value, least=plain.least, variance=np.maximum(wide.variance, plain.variance)
        )
        if found.correlation is None:
            return wide
        # Sharing units narrows a gap only as far as that is sure, and never below what its rows would give.
        sure = np.sqrt(np.minimum(1, found.robust / found.at(0.01)) * found.freedom / (found.freedom + 2))
        gain = wide.variance - plain.variance
        most = divide(gain + gain[:, None], 2 * np.sqrt(np.outer(wide.variance, wide.variance)), 0.0)
        correlation = np.minimum(found.correlation, found.correlation * np.outer(sure, sure))
        return replace(wide, correlation=np.clip(correlation, -1, most))
