"""What is measured in each group: rates, mean errors and AUCs, from the counts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairpipe.fairness.stats.estimates import (
    Estimates,
    Floats,
    auc_estimates,
    divide,
    mean_estimates,
    rate_estimates,
)
from fairpipe.fairness.stats.permutation import Sample, auc_of, mean_of
from fairpipe.fairness.tabular.counts import Counts, Partition
from fairpipe.fairness.tabular.tally import NO_VALUE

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

_SHUFFLE_BINS = 32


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
    estimates: Estimates
    cells: Floats
    """The denominators, by group and stratum."""
    at_mix: Callable[[Floats], Estimates]
    """The estimates under any other mix of strata."""
    least: Floats
    most: Floats
    """The range of each group's value, were its blanks and its empty strata filled in any way."""
    sample: Callable[[], Sample]
    values: Floats | None = None
    """What the sample's outcomes are worth, if the quantity is their mean."""
    crude: Floats | None = None
    """The value with strata ignored, when there are strata."""
    uncovered: float = 0.0
    """The share of rows in strata that some compared group is absent from."""
    deviation: Floats | None = None
    slack: float = 0.0
    """The most that binning the scores can have moved a value."""

    @property
    def n(self) -> Floats:
        """Each group's denominator."""
        n: Floats = self.cells.sum(axis=1)
        return n


class Quantities:
    """The quantities of one partition. Strata are weighted by their pooled size in the `compared` groups."""

    def __init__(self, counts: Counts, partition: Partition, compared: Any) -> None:
        self._counts, self._group, self._compared = counts, partition.codes, compared
        # Figures over all rows compare nobody, so they need no strata.
        self._stratified = counts.layout.control is not None and partition.attribute is not None
        self._stratum = counts.stratum if self._stratified else np.zeros_like(counts.stratum)
        self._shape = (len(partition.names), counts.layout.strata if self._stratified else 1)
        self._cell = self._group * self._shape[1] + self._stratum
        self._made: dict[str, list[Quantity]] = {}

    def __getitem__(self, name: str) -> list[Quantity]:
        """The quantity; one for each class, if it depends on which class is positive."""
        if name not in self._made:
            classes = self._counts.layout.classes
            if name in PER_CLASS and classes:
                self._made[name] = [self.rate(name, code, label) for code, label in enumerate(classes)]
            elif name in RATES:
                self._made[name] = [self.rate(name)]
            else:
                self._made[name] = [self._auc() if name == "auc" else self._mean(name)]
        return self._made[name]

    def _sum(self, where: Any, amounts: Any = None) -> Floats:
        amounts = self._counts.n if amounts is None else amounts
        sums = np.bincount(self._cell[where], amounts[where], self._shape[0] * self._shape[1])
        return sums.astype(float).reshape(self._shape)

    def _mix(self, n: Floats, common: bool = True) -> Floats:
        """The pooled mix of strata; if `common`, of those in which every compared group has rows."""
        compared = n[self._compared] if self._compared.any() else n
        pooled = compared.sum(axis=0)
        shared = pooled * (compared > 0).all(axis=0) if common else pooled
        weights = shared if shared.any() else pooled if pooled.any() else np.ones(len(pooled))
        mix: Floats = weights / weights.sum()
        return mix

    def _within_strata(self, quantity: Quantity, n: Floats, sums: Floats) -> Quantity:
        if not self._stratified:
            return quantity
        uncovered = float(self._mix(n, common=False)[~(n[self._compared] > 0).all(axis=0)].sum())
        return replace(quantity, crude=divide(sums.sum(axis=1), n.sum(axis=1)), uncovered=uncovered)

    def rate(self, name: str, positive: int = 1, label: str | None = None) -> Quantity:
        y, p = self._counts.y, self._counts.p
        actual, other = y == positive, (y >= 0) & (y != positive)
        base, success = rate_cells(name, y, p, positive)
        x, n = self._sum(base & success & (p >= 0)), self._sum(base & (p >= 0))
        # A blank decision can count for or against a rate. In precision, its label says which.
        may_miss = self._sum(base & (p < 0) & (other if name == "precision" else True))
        may_hit = self._sum(base & (p < 0) & (actual if name == "precision" else True))
        mix, whole = self._mix(n), self._mix(n + np.maximum(may_miss, may_hit), common=False)
        values = np.array([0.0, 1.0])
        quantity = Quantity(
            name,
            label,
            rate_estimates(x, n, mix),
            n,
            partial(rate_estimates, x, n),
            least=divide(x, n + may_miss, 0.0) @ whole,
            most=divide(x + may_hit, n + may_hit, 1.0) @ whole,
            sample=lambda: Sample(np.stack([n - x, x], axis=-1), mean_of(values, mix)),
            values=values,
        )
        return self._within_strata(quantity, n, x)

    def _mean(self, name: str) -> Quantity:
        counts = self._counts
        labelled, scored = counts.y >= 0, counts.rank != NO_VALUE
        used, blank = labelled & scored, labelled & ~scored
        each = counts.total / counts.n - (0 if name == "mae" else counts.y)
        n, sums = self._sum(used), self._sum(used, each * counts.n)
        squares = self._sum(used, counts.n * (each - divide(sums, n, 0.0).ravel()[self._cell]) ** 2)
        order = np.argsort(each[used])
        ordered, reached = each[used][order], np.cumsum(counts.n[used][order])

        def extremes(sizes: Floats) -> tuple[Floats, Floats]:
            if name != "mae" or not len(ordered):
                return -np.ones(len(sizes)), np.ones(len(sizes))
            # The error that one group in ten of this size would contain; more, if its errors run larger.
            place = np.searchsorted(reached, reached[-1] * (1 - 0.1 / np.maximum(1, sizes)))
            scale = np.maximum(1, divide(sums.sum(axis=1) * n.sum(), sizes * sums.sum(), 1.0))
            return np.zeros(len(sizes)), scale * ordered[np.minimum(place, len(ordered) - 1)]

        def at_mix(mix: Floats) -> Estimates:
            return replace(mean_estimates(n, sums, squares, mix, extremes), least=0 if name == "mae" else -1)

        mix, missed = self._mix(n), self._sum(blank)
        whole = self._mix(n + missed, common=False)
        if name == "mae":
            unbounded = ((missed > 0) | (n == 0))[:, whole > 0].any(axis=1)
            least = divide(sums, n + missed, 0.0) @ whole
            most = np.where(unbounded, np.inf, divide(sums, n, 0.0) @ whole)
        else:
            least = divide(sums - self._sum(blank & (counts.y == 1)), n + missed, -1.0) @ whole
            most = divide(sums + self._sum(blank & (counts.y == 0)), n + missed, 1.0) @ whole
        bins = _coarse_bins(np.round(each[used], 12) if name != "mae" else counts.rank[used], counts.n[used])
        values = divide(np.bincount(bins, (each * counts.n)[used]), np.bincount(bins, counts.n[used]), 0.0)
        between = (n * (divide(sums, n, 0.0) - divide(sums.sum(1), n.sum(1), 0.0)[:, None]) ** 2).sum(axis=1)
        quantity = Quantity(
            name,
            None,
            at_mix(mix),
            n,
            at_mix,
            least,
            most,
            sample=lambda: Sample(
                self._table(used, self._stratum, self._shape[1], bins), mean_of(values, mix)
            ),
            values=values,
            deviation=np.sqrt(divide(squares.sum(axis=1) + between, np.maximum(0, n.sum(axis=1) - 1), 0.0)),
        )
        return self._within_strata(quantity, n, sums)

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
            estimates,
            self._sum(used) * (pairs(used) > 0)[:, None],
            lambda mix: estimates,
            least=auc * seen,
            most=1 - (1 - auc) * seen,
            sample=lambda: Sample(
                self._table(used, counts.y, 2, _coarse_bins(counts.rank[used], counts.n[used])), auc_of
            ),
            slack=0.0 if counts.layout.exact_scores else float(tied[self._compared].max(initial=0)),
        )

    def _table(self, used: Any, stratum: Any, strata: int, bins: Any) -> Floats:
        table = np.zeros((self._shape[0], strata, int(bins.max(initial=0)) + 1))
        np.add.at(table, (self._group[used], stratum[used], bins), self._counts.n[used])
        return table


def _coarse_bins(values: Any, n: Floats) -> Any:
    """Ordered bins for shuffling: the values themselves if they are few, or else bins of about equal size."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= _SHUFFLE_BINS:
        return codes
    sizes = np.bincount(codes, n)
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.unique((middles * _SHUFFLE_BINS).astype(int), return_inverse=True)[1][codes]
