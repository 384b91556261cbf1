"""What is measured in each group: rates, mean errors and AUCs, from the counts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fairpipe.fairness.predictions.counting.counts import Counts, Partition
from fairpipe.fairness.predictions.counting.tally import NO_VALUE
from fairpipe.fairness.stats.estimates import (
    Estimates,
    Floats,
    Ints,
    Mask,
    auc_estimates,
    divide,
    gathered,
    mean_estimates,
    rate_estimates,
)
from fairpipe.fairness.stats.permutation import OutcomeCounts, auc_of, mean_of

_SHUFFLE_BINS = 32
_MOST_PAIRS = 1000
_WRONG = -2
"""A decision that is no class at all."""


class QuantityKind(NamedTuple):
    """What a quantity is, and how a report speaks of it."""

    lack: str
    """What a group has when the denominator is empty."""
    denominator: str = "rows with a true outcome"
    cells: Callable[[Ints, Ints, int], tuple[Mask, Mask]] | None = None
    """For a rate of decisions: from labels (-1 if blank), decisions and the positive class, the cells
    that are in its denominator, and those that count for it."""
    per_class: bool = False
    """Whether it depends on which class is positive."""
    decision: int | None = None
    """The decision, 1 or 0, of all the rows in its denominator, if they share one."""


_rate = partial(QuantityKind, per_class=True)

QUANTITIES = {
    "selection_rate": _rate("no decisions", "rows", lambda y, p, one: (np.ones(len(y), bool), p == one)),
    "tpr": _rate("no positives", "rows with a positive true outcome", lambda y, p, one: (y == one, p == one)),
    "fpr": _rate(
        "no negatives",
        "rows with a negative true outcome",
        lambda y, p, one: ((y >= 0) & (y != one), p == one),
    ),
    "precision": _rate(
        "no selected row with a label",
        "selected rows with a true outcome",
        lambda y, p, one: ((y >= 0) & (p == one), y == one),
        decision=1,
    ),
    "accuracy": QuantityKind(
        "no row with both a label and a decision", cells=lambda y, p, _: (y >= 0, y == p)
    ),
    "auc": QuantityKind("no positives or no negatives"),
    "calibration_error": QuantityKind("no row with both a label and a score"),
    "mae": QuantityKind("no row with both a label and a prediction"),
}
DECISION_RATES = {name: kind.cells for name, kind in QUANTITIES.items() if kind.cells}


@dataclass(frozen=True)
class Quantity:
    """One quantity in every group of a partition."""

    name: str
    label: str | None
    """The class that is set against the rest, when there are more than two."""
    cells: Floats
    """The denominators, by group and stratum."""
    compared: Mask
    at_mix: Callable[[Floats, Any], Estimates]
    """The estimates of some groups under a mix of strata."""
    possible: Floats
    least: Floats
    most: Floats
    """By group and stratum: the denominator with its blanks, and the value's range once they are filled."""
    outcomes: Callable[[], OutcomeCounts]
    values: Floats | None = None
    """What the outcomes are worth, if the quantity is their mean."""
    crude: Floats | None = None
    """The value with strata ignored, when there are strata."""
    deviation: Floats | None = None
    slack: float = 0.0
    """The most that binning the scores can have moved a value."""
    positive: int = 1

    @property
    def n(self) -> Floats:
        """Each group's denominator."""
        n: Floats = self.cells.sum(axis=1)
        return n

    @cached_property
    def mix(self) -> Floats:
        return _pooled(self.cells, self.compared, among=2)

    @cached_property
    def estimates(self) -> Estimates:
        """A compared group stands on the strata that it has. Another has no value unless it has them all."""
        return self.standardised(self.mix, self.compared)

    @cached_property
    def ragged(self) -> bool:
        """Whether pairs of groups differ in the strata that they share."""
        return self.crude is not None and not self.cells[self.compared][:, self.mix > 0].all()

    @property
    def uncovered(self) -> float:
        """The share of rows in strata that some compared group is absent from."""
        if self.crude is None:
            return 0.0
        return float(_pooled(self.cells, self.compared)[~self.cells[self.compared].all(axis=0)].sum())

    def standardised(self, mix: Floats, partly: Mask) -> Estimates:
        """Every group at `mix`. The groups in `partly` leave out the strata that they lack."""
        present = (self.cells > 0) | ~partly[:, None] | (mix == 0)
        present[present @ mix == 0] = True
        if present.all():
            return self.at_mix(mix, slice(None))
        patterns, inverse = np.unique(present, axis=0, return_inverse=True)
        rows = np.split(order := np.argsort(inverse, kind="stable"), np.cumsum(np.bincount(inverse))[:-1])
        mixes = patterns * mix / (patterns @ mix)[:, None]
        return gathered([self.at_mix(*own) for own in zip(mixes, rows, strict=True)], order)

    def ranges(self, among: Mask) -> Iterator[tuple[Floats, Floats]]:
        """The least and the most of groups that are set side by side, were all that is missing filled in.

        A pair answers for the strata that it shares, and for those in which one of the two meets nobody.
        """
        places, mix = np.flatnonzero(among), _pooled(self.possible, self.compared)
        present = self.possible > 0
        sets = [(places, mix)]
        if self.ragged and len(places) ** 2 <= 2 * _MOST_PAIRS:
            lonely, sets = present[places].sum(axis=0) == 1, []
            for pair in map(list, combinations(places, 2)):
                shared = present[pair].all(axis=0)
                used = shared | (lonely & present[pair].any(axis=0)) if shared @ mix else True
                sets.append((np.array(pair), mix * used))
        for own, weights in sets:
            used = weights > 0
            least, most = (
                end[own][:, used] @ weights[used] / weights.sum() for end in (self.least, self.most)
            )
            yield least, most

    @cached_property
    def pairs(self) -> tuple[Ints, Floats]:
        """The compared groups that share a stratum, two by two, and the mix of the strata that they share."""
        places = np.flatnonzero(self.compared)
        places = places[np.argsort(-self.n[places], kind="stable")]
        # Of very many groups, each is set against the largest few. `ranges` covers the other pairs.
        largest = max(1, 2 * _MOST_PAIRS // len(places))
        pairs = np.array([(a, b) for at, a in enumerate(places[:largest]) for b in places[at + 1 :]])
        mixes = self.mix * self.cells[pairs].all(axis=1)
        shared = mixes.sum(axis=1)
        return pairs[shared > 0], mixes[shared > 0] / shared[shared > 0, None]


def _pooled(n: Floats, compared: Mask, among: int = 1) -> Floats:
    """The compared groups' mix of strata, over those in which at least `among` of them have rows."""
    own = n[compared] if compared.any() else n
    pooled = own.sum(axis=0)
    shared = pooled * ((own > 0).sum(axis=0) >= among)
    weights = shared if shared.any() else pooled if pooled.any() else np.ones(len(pooled))
    mix: Floats = weights / weights.sum()
    return mix


class Quantities:
    """The quantities of one partition. Strata are weighted by their pooled size in the `compared` groups."""

    def __init__(self, counts: Counts, partition: Partition, compared: Mask) -> None:
        self._counts, self._group, self._compared = counts, partition.codes, compared
        # Figures over all rows compare nobody, so they need no strata.
        self._stratified = counts.layout.control is not None and partition.attribute is not None
        self._stratum = counts.stratum if self._stratified else np.zeros_like(counts.stratum)
        self._shape = (len(partition.names), counts.layout.strata if self._stratified else 1)
        self._cell = self._group * self._shape[1] + self._stratum
        self._made: dict[tuple[str, int], Quantity] = {}

    def __getitem__(self, name: str) -> list[Quantity]:
        """The quantity; one for each class, if it depends on which class is positive."""
        classes = self._counts.layout.classes if QUANTITIES[name].per_class else ()
        return [self.one(name, code) for code in range(len(classes))] or [self.one(name)]

    def one(self, name: str, positive: int = 1) -> Quantity:
        if (name, positive) not in self._made:
            if name in DECISION_RATES:
                self._made[name, positive] = self._rate(name, positive)
            else:
                self._made[name, positive] = self._auc() if name == "auc" else self._mean(name)
        return self._made[name, positive]

    def like(self, other: Quantity, mix: Floats | None = None) -> Estimates:
        """The estimates of another table's quantity in this one, at that table's mix or at `mix`."""
        own = self.one(other.name, other.positive)
        return own.standardised(other.mix if mix is None else mix, np.ones(self._shape[0], bool))

    def _sum(self, where: Mask, amounts: Floats | None = None) -> Floats:
        amounts = self._counts.n if amounts is None else amounts
        sums = np.bincount(self._cell[where], amounts[where], self._shape[0] * self._shape[1])
        return sums.astype(float).reshape(self._shape)

    def _crude(self, n: Floats, sums: Floats) -> Floats | None:
        return divide(sums.sum(axis=1), n.sum(axis=1)) if self._stratified else None

    def _rate(self, name: str, positive: int) -> Quantity:
        y, p, classes = self._counts.y, self._counts.p, self._counts.layout.classes
        base, success = DECISION_RATES[name](y, p, positive)
        x, n = self._sum(base & success & (p >= 0)), self._sum(base & (p >= 0))
        may_miss, may_hit = self._undecided(name, positive)
        values = np.array([0.0, 1.0])
        return Quantity(
            name,
            classes[positive] if classes and QUANTITIES[name].per_class else None,
            n,
            self._compared,
            lambda mix, rows: rate_estimates(x[rows], n[rows], mix),
            possible=n + np.maximum(may_miss, may_hit),
            least=divide(x, n + may_miss, 0.0),
            most=divide(x + may_hit, n + may_hit, 1.0),
            outcomes=lambda: OutcomeCounts(
                np.stack([n - x, x], axis=-1), mean_of(values, _pooled(n, self._compared, among=2))
            ),
            values=values,
            crude=self._crude(n, x),
            positive=positive,
        )

    def _undecided(self, name: str, positive: int) -> Floats:
        """The rows with a blank decision that could count against a rate, and those that could for it."""
        y, blank, rows = self._counts.y, self._counts.p < 0, np.zeros((2, *self._shape))
        if not blank.any():
            return rows
        decisions = y, np.full_like(y, positive), np.full_like(y, _WRONG)
        base, success = np.array([DECISION_RATES[name](y, p, positive) for p in decisions]).swapaxes(0, 1)
        for side, where in enumerate([(base & ~success).any(axis=0), (base & success).any(axis=0)]):
            rows[side] = self._sum(where & blank)
            if name != "selection_rate":
                # With those that lack a label too, at the rate of the labelled rows.
                rows[side] += self._sum(blank & (y < 0)) * divide(self._sum(where), self._sum(y >= 0), 1.0)
        return rows

    def _mean(self, name: str) -> Quantity:
        counts = self._counts
        labelled, scored = counts.y >= 0, counts.rank != NO_VALUE
        used, blank = labelled & scored, labelled & ~scored
        each = counts.total / counts.n - (0 if name == "mae" else counts.y)
        n, sums = self._sum(used), self._sum(used, each * counts.n)
        squares = self._sum(used, counts.n * (each - divide(sums, n, 0.0).ravel()[self._cell]) ** 2)
        order = np.argsort(each[used])
        ordered, reached = each[used][order], np.cumsum(counts.n[used][order])

        sizes = n.sum(axis=1)
        low, high = -np.ones(len(sizes)), np.ones(len(sizes))
        if name == "mae" and len(ordered):
            # The error that one group in ten of this size would contain; more, if its errors run larger.
            place = np.searchsorted(reached, reached[-1] * (1 - 0.1 / np.maximum(1, sizes)))
            scale = np.maximum(1, divide(sums.sum(axis=1) * n.sum(), sizes * sums.sum(), 1.0))
            low, high = np.zeros(len(sizes)), scale * ordered[np.minimum(place, len(ordered) - 1)]

        def at_mix(mix: Floats, rows: Any) -> Estimates:
            found = mean_estimates(n[rows], sums[rows], squares[rows], mix, np.c_[low, high][rows])
            return replace(found, least=0 if name == "mae" else -1)

        mix, missed = _pooled(n, self._compared, among=2), self._sum(blank)
        if name == "mae":
            least = divide(sums, n + missed, 0.0)
            most = np.where(missed > 0, np.inf, divide(sums, n, np.inf))
        else:
            least = divide(sums - self._sum(blank & (counts.y == 1)), n + missed, -1.0)
            most = divide(sums + self._sum(blank & (counts.y == 0)), n + missed, 1.0)
        bins = coarse_bins(np.round(each[used], 12) if name != "mae" else counts.rank[used], counts.n[used])
        values = divide(np.bincount(bins, (each * counts.n)[used]), np.bincount(bins, counts.n[used]), 0.0)
        between = (n * (divide(sums, n, 0.0) - divide(sums.sum(1), n.sum(1), 0.0)[:, None]) ** 2).sum(axis=1)
        return Quantity(
            name,
            None,
            n,
            self._compared,
            at_mix,
            n + missed,
            least,
            most,
            outcomes=lambda: OutcomeCounts(
                self._table(used, self._stratum, self._shape[1], bins), mean_of(values, mix)
            ),
            values=values,
            crude=self._crude(n, sums),
            deviation=np.sqrt(divide(squares.sum(axis=1) + between, np.maximum(0, n.sum(axis=1) - 1), 0.0)),
        )

    def _auc(self) -> Quantity:
        counts = self._counts
        used = (counts.y >= 0) & (counts.rank != NO_VALUE)
        estimates, tied = auc_estimates(
            self._group[used], counts.rank[used], counts.y[used] == 1, counts.n[used], self._shape[0]
        )

        def pairs(where: Mask) -> Floats:
            ones, zeros = (self._sum(where & (counts.y == label)).sum(axis=1) for label in (1, 0))
            return np.asarray(ones * zeros)

        seen, auc = divide(pairs(used), pairs(counts.y >= 0), 0.0), np.nan_to_num(estimates.value)
        return Quantity(
            "auc",
            None,
            self._sum(used) * (pairs(used) > 0)[:, None],
            self._compared,
            lambda mix, rows: estimates[rows],
            possible=self._sum(counts.y >= 0),
            least=(auc * seen)[:, None],
            most=(1 - (1 - auc) * seen)[:, None],
            outcomes=lambda: OutcomeCounts(
                self._table(used, counts.y, 2, coarse_bins(counts.rank[used], counts.n[used])), auc_of
            ),
            slack=0.0 if counts.layout.exact_scores else float(tied[self._compared].max(initial=0)),
        )

    def _table(self, used: Mask, stratum: Ints, strata: int, bins: Ints) -> Floats:
        table = np.zeros((self._shape[0], strata, int(bins.max(initial=0)) + 1))
        np.add.at(table, (self._group[used], stratum[used], bins), self._counts.n[used])
        return table


def coarse_bins(values: Floats | Ints, n: Floats, most: int = _SHUFFLE_BINS) -> Ints:
    """Ordered bins: the values themselves if they are few, or else bins of about equal size."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return codes
    sizes = np.bincount(codes, n)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.unique((middles * most).astype(int), return_inverse=True)[1][codes]
