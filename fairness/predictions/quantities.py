"""What is measured in each group: rates, mean errors and AUCs, from the counts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from fairpipe.fairness.predictions.counting.counts import Counts, Partition
from fairpipe.fairness.predictions.counting.tally import NO_VALUE
from fairpipe.fairness.stats.estimates import (
    Estimates,
    Floats,
    auc_estimates,
    divide,
    gathered,
    mean_estimates,
    rate_estimates,
)
from fairpipe.fairness.stats.permutation import Sample, auc_of, mean_of

PER_CLASS = ("selection_rate", "tpr", "fpr", "precision")
RATES = (*PER_CLASS, "accuracy")
LACKS = {
    "selection_rate": "no decisions",
    "tpr": "no positives",
    "fpr": "no negatives",
    "precision": "no selected row with a label",
    "accuracy": "no row with both a label and a decision",
    "auc": "no positives or no negatives",
    "calibration_error": "no row with both a label and a score",
    "mae": "no row with both a label and a prediction",
}
"""What a group has when a quantity's denominator is empty."""
DENOMINATORS = {
    "tpr": "rows with a positive true outcome",
    "fpr": "rows with a negative true outcome",
    "precision": "selected rows with a true outcome",
    "selection_rate": "rows",
}

_SHUFFLE_BINS = 32
_MOST_PAIRS = 1000


def rate_cells(name: str, y: Any, p: Any, positive: int = 1) -> tuple[Any, Any]:
    """The cells that are in a rate's denominator, or may be if `p` is blank, and those that count for it."""
    actual, chosen = y == positive, p == positive
    return {
        "selection_rate": (np.ones(len(y), dtype=bool), chosen),
        "tpr": (actual, chosen),
        "fpr": ((y >= 0) & ~actual, chosen),
        "precision": ((y >= 0) & (chosen | (p < 0)), actual),
        "accuracy": (y >= 0, y == p),
    }[name]


@dataclass(frozen=True)
class Quantity:
    """One quantity in every group of a partition."""

    name: str
    label: str | None
    """The class that is set against the rest, when there are more than two."""
    cells: Floats
    """The denominators, by group and stratum."""
    compared: Any
    at_mix: Callable[[Floats, Any], Estimates]
    """The estimates of some groups under a mix of strata."""
    possible: Floats
    least: Floats
    most: Floats
    """By group and stratum: the denominator with its blanks, and the value's range once they are filled."""
    sample: Callable[[], Sample]
    values: Floats | None = None
    """What the sample's outcomes are worth, if the quantity is their mean."""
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

    def standardised(self, mix: Floats, partly: Any) -> Estimates:
        """Every group at `mix`. The groups in `partly` leave out the strata that they lack."""
        present = (self.cells > 0) | ~partly[:, None] | (mix == 0)
        present[present @ mix == 0] = True
        if present.all():
            return self.at_mix(mix, slice(None))
        patterns, inverse = np.unique(present, axis=0, return_inverse=True)
        rows = np.split(order := np.argsort(inverse, kind="stable"), np.cumsum(np.bincount(inverse))[:-1])
        mixes = patterns * mix / (patterns @ mix)[:, None]
        return gathered([self.at_mix(*own) for own in zip(mixes, rows, strict=True)], order)

    def ranges(self, among: Any) -> Iterator[tuple[Floats, Floats]]:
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
    def pairs(self) -> tuple[Any, Floats]:
        """The compared groups that share a stratum, two by two, and the mix of the strata that they share."""
        places = np.flatnonzero(self.compared)
        places = places[np.argsort(-self.n[places], kind="stable")]
        # Of very many groups, each is set against the largest few. `ranges` covers the other pairs.
        largest = max(1, 2 * _MOST_PAIRS // len(places))
        pairs = np.array([(a, b) for at, a in enumerate(places[:largest]) for b in places[at + 1 :]])
        mixes = self.mix * self.cells[pairs].all(axis=1)
        shared = mixes.sum(axis=1)
        return pairs[shared > 0], mixes[shared > 0] / shared[shared > 0, None]


def _pooled(n: Floats, compared: Any, among: int = 1) -> Floats:
    """The compared groups' mix of strata, over those in which at least `among` of them have rows."""
    own = n[compared] if compared.any() else n
    pooled = own.sum(axis=0)
    shared = pooled * ((own > 0).sum(axis=0) >= among)
    weights = shared if shared.any() else pooled if pooled.any() else np.ones(len(pooled))
    mix: Floats = weights / weights.sum()
    return mix


class Quantities:
    """The quantities of one partition. Strata are weighted by their pooled size in the `compared` groups."""

    def __init__(self, counts: Counts, partition: Partition, compared: Any) -> None:
        self._counts, self._group, self._compared = counts, partition.codes, compared
        # Figures over all rows compare nobody, so they need no strata.
        self._stratified = counts.layout.control is not None and partition.attribute is not None
        self._stratum = counts.stratum if self._stratified else np.zeros_like(counts.stratum)
        self._shape = (len(partition.names), counts.layout.strata if self._stratified else 1)
        self._cell = self._group * self._shape[1] + self._stratum
        self._made: dict[tuple[str, int], Quantity] = {}

    def __getitem__(self, name: str) -> list[Quantity]:
        """The quantity; one for each class, if it depends on which class is positive."""
        classes = self._counts.layout.classes if name in PER_CLASS else ()
        return [self.one(name, code) for code in range(len(classes))] or [self.one(name)]

    def one(self, name: str, positive: int = 1) -> Quantity:
        if (name, positive) not in self._made:
            self._made[name, positive] = (
                self._rate(name, positive)
                if name in RATES
                else self._auc()
                if name == "auc"
                else self._mean(name)
            )
        return self._made[name, positive]

    def like(self, other: Quantity, mix: Floats | None = None) -> Estimates:
        """The estimates of another table's quantity in this one, at that table's mix or at `mix`."""
        own = self.one(other.name, other.positive)
        return own.standardised(other.mix if mix is None else mix, np.ones(self._shape[0], bool))

    def _sum(self, where: Any, amounts: Any = None) -> Floats:
        amounts = self._counts.n if amounts is None else amounts
        sums = np.bincount(self._cell[where], amounts[where], self._shape[0] * self._shape[1])
        return sums.astype(float).reshape(self._shape)

    def _crude(self, n: Floats, sums: Floats) -> Floats | None:
        return divide(sums.sum(axis=1), n.sum(axis=1)) if self._stratified else None

    def _rate(self, name: str, positive: int) -> Quantity:
        y, p, classes = self._counts.y, self._counts.p, self._counts.layout.classes
        actual, other = y == positive, (y >= 0) & (y != positive)
        base, success = rate_cells(name, y, p, positive)
        x, n = self._sum(base & success & (p >= 0)), self._sum(base & (p >= 0))

        def undecided(where: Any) -> Floats:
            """With those that lack a label too, at the rate of the labelled rows."""
            rows = self._sum(where & (p < 0))
            if name != "selection_rate" and (neither := (y < 0) & (p < 0)).any():
                rows += self._sum(neither) * divide(self._sum(where), self._sum(y >= 0), 1.0)
            return rows

        # A blank decision can count for or against a rate. In precision, its label says which.
        may_miss, may_hit = map(undecided, (other, actual)) if name == "precision" else [undecided(base)] * 2
        values = np.array([0.0, 1.0])
        return Quantity(
            name,
            classes[positive] if classes and name in PER_CLASS else None,
            n,
            self._compared,
            lambda mix, rows: rate_estimates(x[rows], n[rows], mix),
            possible=n + np.maximum(may_miss, may_hit),
            least=divide(x, n + may_miss, 0.0),
            most=divide(x + may_hit, n + may_hit, 1.0),
            sample=lambda: Sample(
                np.stack([n - x, x], axis=-1), mean_of(values, _pooled(n, self._compared, among=2))
            ),
            values=values,
            crude=self._crude(n, x),
            positive=positive,
        )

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
            found = mean_estimates(n[rows], sums[rows], squares[rows], mix, lambda _: (low[rows], high[rows]))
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
            sample=lambda: Sample(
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

        def pairs(where: Any) -> Floats:
            product: Floats = self._sum(where & (counts.y == 1)).sum(1) * self._sum(
                where & (counts.y == 0)
            ).sum(1)
            return product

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
            sample=lambda: Sample(
                self._table(used, counts.y, 2, coarse_bins(counts.rank[used], counts.n[used])), auc_of
            ),
            slack=0.0 if counts.layout.exact_scores else float(tied[self._compared].max(initial=0)),
        )

    def _table(self, used: Any, stratum: Any, strata: int, bins: Any) -> Floats:
        table = np.zeros((self._shape[0], strata, int(bins.max(initial=0)) + 1))
        np.add.at(table, (self._group[used], stratum[used], bins), self._counts.n[used])
        return table


def coarse_bins(values: Any, n: Floats, most: int = _SHUFFLE_BINS) -> Any:
    """Ordered bins: the values themselves if they are few, or else bins of about equal size."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= most:
        return codes
    sizes = np.bincount(codes, n)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.unique((middles * most).astype(int), return_inverse=True)[1][codes]
