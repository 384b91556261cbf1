"""What blank labels and unknown groups could hide: each is put back, and the metric measured again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fairpipe.fairness.errors import listed
from fairpipe.fairness.results import Doubt, Interval
from fairpipe.fairness.stats.estimates import Floats, divide, z_value
from fairpipe.fairness.tabular.batches import Ints
from fairpipe.fairness.tabular.compared_groups import ComparedGroups, distance, widest
from fairpipe.fairness.tabular.counts import Counts
from fairpipe.fairness.tabular.quantities import coarse_bins
from fairpipe.fairness.tabular.registry import Metric
from fairpipe.fairness.tabular.tally import NO_VALUE, cell_ids, fold

SELECTIVE = "selective_labels"
_MOST_COPIES = 2_000_000
_EVIDENT = 4
"""In standard errors."""
_Range = tuple[Floats, Floats]


def _span(metric: Metric, groups: ComparedGroups, ranges: list[_Range], also: Any = ()) -> Interval:
    """The metric's least and most, were each group's quantities anywhere in these ranges.

    `also` are the places of groups that take part although they are not compared.
    """
    if metric.form == "overall":
        return float(np.mean([low[0] for low, _ in ranges])), float(np.mean([high[0] for _, high in ranges]))
    own = dict(zip(map(id, groups.family(metric)), ranges, strict=True))
    best = worst = 0.0
    for quantity, places, member in groups.members(metric):
        # A pair within its own strata moves as its groups do.
        shift = np.r_[member.value - quantity.estimates.value[places], np.zeros(len(also))]
        least, most = (end[np.r_[places, also].astype(int)] + shift for end in own[id(quantity)])
        worst = max(worst, widest(metric, least, most))
        best = max(best, float(distance(metric, np.nanmin(most), np.nanmax(least))))
    return (1 - worst, 1 - best) if metric.form == "ratio" else (best, worst)


class BlankLabels:
    """The rows that have a decision and no true outcome."""

    def __init__(self, groups: ComparedGroups) -> None:
        self.groups, counts = groups, groups.counts
        self._kinds = len(counts.layout.classes) or 2
        self._cell = groups.partition.codes, np.maximum(0, counts.p)

        def table(where: Any) -> Floats:
            sums = np.zeros((len(groups.names), self._kinds))
            np.add.at(sums, (self._cell[0][where], self._cell[1][where]), counts.n[where])
            return sums

        used = (counts.p >= 0) & (counts.layout.labelled and counts.layout.decided)
        self.blank, self.labelled = table(used & (counts.y < 0)), table(used & (counts.y >= 0))
        self.unseen = self.blank * (self.labelled == 0)
        """The rows of each group and decision that has no label at all."""

    @cached_property
    def _excess(self) -> Floats:
        """The blanks of a cell beyond what its group's other decision, or other groups', would explain.

        Something singled these rows out, so they need not be like the cell's labelled rows.
        """
        rows = self.blank + self.labelled
        blank, seen = (one * self.groups.compared[:, None] for one in (self.blank, rows))
        others = [
            divide(blank.sum(axis, keepdims=True) - blank, seen.sum(axis, keepdims=True) - seen, 1.0)
            for axis in (0, 1)
        ]
        usual = np.maximum(*others)
        excess = self.blank - rows * usual
        return np.where(
            (excess > _EVIDENT * np.sqrt(rows * usual * (1 - usual))) & (self.labelled > 0), excess, 0
        )

    def _filled(self, rows: Floats, y: Ints) -> ComparedGroups:
        """The groups with `y` in so many `rows` of each cell, and other blanks at the rate of their cell.

        Each decision is thinned to the labelled share of its group's least labelled one. That gives the same
        rates as filling, with an interval that rests on real labels alone.
        """
        counts = self.groups.counts
        stands_for = divide(self.labelled + self.blank - rows, self.labelled, 1.0)
        given = (counts.y < 0) & (counts.p >= 0) & (rows[self._cell] > 0)
        weight = np.where(counts.p >= 0, stands_for[self._cell], 1)
        weight[given] = divide(rows, self.blank)[self._cell][given]
        weight /= stands_for.max(axis=1)[self._cell[0]]
        y = np.where(given, y, counts.y)
        return self.groups.of(replace(counts, y=y, n=counts.n * weight, total=counts.total * weight))

    @cached_property
    def _typical(self) -> ComparedGroups:
        return self._filled(np.zeros_like(self.blank), self.groups.counts.y)

    def _extremes(self, rows: Floats) -> list[ComparedGroups]:
        """Every decision of these rows right; then every one wrong, in favour of each class."""
        p = self.groups.counts.p
        kinds = range(self._kinds if self._kinds > 2 else 1)
        wrong = (np.where(p == k, (k + 1) % self._kinds, k) for k in kinds)
        return [self._filled(rows, y) for y in (p, *wrong)]

    @cached_property
    def _unseen_filled(self) -> list[ComparedGroups]:
        return self._extremes(self.unseen)

    @cached_property
    def _excess_filled(self) -> list[ComparedGroups]:
        return self._extremes(self.unseen + self._excess)

    def _reach(self, metric: Metric, fillings: list[ComparedGroups]) -> Interval:
        ranges = []
        for quantity in self.groups.family(metric):
            values = np.array([filled.quantities.like(quantity).value for filled in fillings])
            ranges.append((np.fmin.reduce(values), np.fmax.reduce(values)))
        return _span(metric, self.groups, ranges)

    def _needed(self, metric: Metric, rows: Floats) -> Floats:
        """Those of `rows` that the metric would read."""
        reads = self.groups.compared[:, None] * (metric.quantities != ("selection_rate",))
        if metric.quantities == ("precision",) and self._kinds == 2:
            reads = reads * np.array([0, 1])
        needed: Floats = rows * reads
        return needed

    def _rows(self, decision: int) -> str:
        classes = self.groups.counts.layout.classes
        return (
            f"rows of class {classes[decision]!r}"
            if classes
            else f"{('rejected', 'selected')[decision]} rows"
        )

    def _of(self, where: Any) -> str:
        return f" of {listed(self.groups.names[where])}" if self.groups.attribute else ""

    def selective(self, metric: Metric) -> str | None:
        """The sentence that names the cells which the metric needs, and which have no label."""
        if not (unseen := self._needed(metric, self.unseen)).any():
            return None
        decision = int(unseen.sum(axis=0).argmax())
        holds = "Parity of selection (demographic_parity_difference) needs no outcomes, and still holds."
        if self._kinds == 2 and not self.unseen[self.groups.compared, 1].any():
            holds = (
                "Precision (predictive_parity_difference) and parity of selection "
                "(demographic_parity_difference) do not need them, and still hold."
            )
        return (
            f"None of the {unseen[:, decision].sum():,.0f} {self._rows(decision)}"
            f"{self._of(unseen[:, decision] > 0)} has a true outcome, so nobody knows how many of those "
            f"decisions were wrong. Find the outcomes of a random sample of them. {holds}"
        )

    def _lack(self, blank: Floats) -> str:
        """The cell that `blank` takes the largest share of."""
        rows = self.blank + self.labelled
        at = np.unravel_index(divide(blank, rows, 0.0).argmax(), blank.shape)
        whose = self._rows(int(at[1])) + self._of([at[0]])
        return f"{self.blank[at]:,.0f} of the {rows[at]:,.0f} {whose} have no true outcome"

    def doubts(self, metric: Metric, value: float) -> Iterator[Doubt]:
        if message := self.selective(metric):
            span = self._reach(metric, self._unseen_filled)
            yield Doubt(code=SELECTIVE, message=message, span=span, undefines=True)
        remedy = "Find the outcomes of more of them, picked at random."
        blank = self._needed(metric, self.blank - self.unseen)
        # Precision reads one decision, so filling at that decision's own rate leaves it as it is.
        if blank.any() and metric.quantities != ("precision",):
            filled, interval = self._typical.estimate(metric)
            message = f"{self._lack(blank)}. If the blanks are like the rest, it is {filled:.4f}. {remedy}"
            yield Doubt(code="blank_labels", message=message, span=(min(value, filled), max(value, filled)))
            message = (
                f"{self._lack(blank)}. The rest are too few to tell what the blanks would show. {remedy}"
            )
            yield Doubt(code="blank_labels", message=message, span=interval, beyond="far")
        if (excess := self._needed(metric, self._excess)).any():
            span = self._reach(metric, self._excess_filled)
            message = (
                f"{self._lack(excess)}, far more than elsewhere. Those blanks could make it {span[1]:.4f}. "
                f"{remedy}"
            )
            yield Doubt(code="blank_labels", message=message, span=span)


class UnknownGroups:
    """The rows whose group is blank, or a word for not known."""

    def __init__(self, groups: ComparedGroups) -> None:
        self.groups = groups
        self._unknown = ~groups.known[groups.partition.codes]

    @cached_property
    def _joined(self) -> ComparedGroups:
        """Every group with a copy of all the unknown rows that could be its own."""
        groups, partition = self.groups, self.groups.partition
        block = _coarse(groups.counts[self._unknown], partition.places, len(groups.names))
        _, first = np.unique(partition.codes, return_index=True)
        own = np.array([groups.counts.groups[place][first[groups.known]] for place in partition.places])
        cell, group = _compatible(np.array([block.groups[place] for place in partition.places]), own)
        codes = np.r_[partition.codes[~self._unknown], group]
        return groups.of(groups.counts[~self._unknown] + block[cell], codes)

    def doubts(self, metric: Metric) -> Iterator[Doubt]:
        groups = self.groups
        if not self._unknown.any():
            return
        small = np.flatnonzero(groups.known & ~groups.compared & (self._joined.sizes >= groups.floor))
        z, ranges = z_value(groups.settings.ci_level, len(small)), []
        for quantity in groups.family(metric):
            joined, alone = self._joined.quantities.like(quantity), quantity.estimates.value
            least, most = np.fmin(alone, joined.value), np.fmax(alone, joined.value)
            # A small group is mostly the block, whose own noise must not count as a gap.
            ends = (np.where(self._split, joined.value, end)[small] for end in joined.interval(z))
            most[small], least[small] = ends
            ranges.append((least, most))
        span = _span(metric, groups, ranges, small)
        rows, attribute = groups.rows[~groups.known].sum(), groups.attribute
        message = (
            f"The {attribute} of {rows:,.0f} rows is not known. If they all belong to one group, it is "
            f"{span[metric.form != 'ratio']:.4f}. Find out their {attribute}, and audit again."
        )
        yield Doubt(code="unknown_groups", message=message, span=span)

    @cached_property
    def _split(self) -> Any:
        """The groups that have none of the block's decisions, as if those rows had lost their group."""
        counts = self.groups.counts
        alike = np.isin(counts.p, counts.p[self._unknown & (counts.p >= 0)])
        return (self.groups.per_group(counts.n * alike) == 0) & counts.layout.decided


def _coarse(block: Counts, places: tuple[int, ...], copies: int) -> Counts:
    """The block with its scores in few enough bins to be copied. Their sums stay exact."""
    keys = [*(block.groups[place] for place in places), block.stratum, block.y, block.p]
    bins = max(1, _MOST_COPIES // (copies * len(fold(keys, None, None)[1])))
    scored = block.rank != NO_VALUE
    key = np.full(len(scored), -1)
    key[scored] = coarse_bins(block.rank[scored], block.n[scored], bins)
    _, first, inverse = np.unique(cell_ids([*keys, key])[0], return_index=True, return_inverse=True)
    return replace(block[first], n=np.bincount(inverse, block.n), total=np.bincount(inverse, block.total))


def _compatible(cells: Ints, groups: Ints) -> tuple[Ints, Ints]:
    """Each cell with each group that it could belong to. Both are codes by attribute, -1 for a blank."""
    patterns, inverse = np.unique(cells >= 0, axis=1, return_inverse=True)
    found = []
    for at, known in enumerate(patterns.T):
        own = np.flatnonzero(inverse == at)
        ids, _ = cell_ids(list(np.hstack([cells[:, own], groups]) * known[:, None]))
        wanted, order = ids[: len(own)], np.argsort(ids[len(own) :])
        start, end = (np.searchsorted(ids[len(own) :][order], wanted, side) for side in ("left", "right"))
        sizes = end - start
        steps = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        found.append([np.repeat(own, sizes), order[np.repeat(start, sizes) + steps]])
    cell, group = np.hstack(found)
    return cell, group
