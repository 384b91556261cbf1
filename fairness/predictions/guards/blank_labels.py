"""What blank labels could hide: they are filled in, and the metric measured again."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.metric_registry import TabularMetric
from fairpipe.fairness.core.results import Doubt, Interval
from fairpipe.fairness.predictions.compared_groups import ComparedGroups
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.tally import cell_ids
from fairpipe.fairness.predictions.quantities import QUANTITIES
from fairpipe.fairness.stats.estimates import Floats, Ints, crosstab, divide

SELECTIVE = "selective_labels"
_FEW = 5
_EVIDENT = 4
"""In standard errors."""


def _decision(metric: TabularMetric) -> int | None:
    """The only decision whose rows the metric reads, if there is one."""
    decisions = {QUANTITIES[name].decision for name in metric.quantities}
    return decisions.pop() if len(decisions) == 1 else None


class BlankLabels:
    """The rows that have a decision and no true outcome."""

    def __init__(self, groups: ComparedGroups) -> None:
        self.groups, counts = groups, groups.counts
        self._kinds = len(counts.layout.classes) or 2
        self._cell = groups.partition.codes, np.maximum(0, counts.p)

        used = (counts.p >= 0) & (counts.layout.labelled and counts.layout.decided)
        blank, labelled = counts.n * (used & (counts.y < 0)), counts.n * (used & (counts.y >= 0))
        self.blank, self.labelled = self._table(blank), self._table(labelled)
        self._estimates: dict[str, tuple[float, Interval]] = {}
        self.open = np.zeros(len(blank), bool)
        """The cells that are `unseen`."""
        if self.blank.any():
            strata = counts.stratum * bool(groups.attribute)
            self._stratum_cell = cell_ids([*self._cell, strata, counts.p < 0])[0]
            # A row or two of a stratum lack their labels by chance.
            whole = (self._in_stratum(blank) >= _FEW) | (self.labelled[self._cell] == 0)
            self.open = (blank > 0) & (self._in_stratum(labelled) == 0) & whole
        self.unseen = self._table(blank * self.open)
        """The rows of each group and decision that has no label at all, or none in their stratum."""

    def _table(self, amounts: Floats) -> Floats:
        return crosstab(*self._cell, (len(self.groups.names), self._kinds), amounts)

    def _in_stratum(self, amounts: Floats) -> Floats:
        """For each cell, the sum over its group, decision and stratum."""
        return np.bincount(self._stratum_cell, amounts).astype(float)[self._stratum_cell]

    @cached_property
    def _excess(self) -> Floats:
        """The blanks of a cell beyond what its group's other decision, or other groups', would explain."""
        counts, rows = self.groups.counts, self.blank + self.labelled
        # Survey weights say what share of a cell's rows its blanks stand for.
        decided = counts.mass * (counts.p >= 0)
        per = divide(rows, self._table(decided), 0.0)
        blank, unseen = (per * self._table(decided * own) for own in (counts.y < 0, self.open))
        lacking, seen = (one * self.groups.compared[:, None] for one in (blank, rows))
        others = [
            divide(lacking.sum(axis, keepdims=True) - lacking, seen.sum(axis, keepdims=True) - seen, 1.0)
            for axis in (0, 1)
        ]
        usual = np.maximum(*others)
        excess = blank - unseen - rows * usual
        evident = excess > _EVIDENT * np.sqrt(rows * np.maximum(0, usual * (1 - usual)) * self._clumping())
        return np.where(evident, excess * divide(self.blank - self.unseen, blank - unseen, 0.0), 0)

    def _clumping(self) -> Floats:
        """Each group's design effect for its share of blanks. Those that come by units stray further."""
        groups, counts = self.groups, self.groups.counts
        if not (self.blank.any() and (scatter := groups.quantities.scatter(counts.p >= 0, counts.y < 0))):
            return np.ones(1)
        mix = groups.quantities.one("selection_rate").mix
        return np.maximum(1, scatter.effects(mix, slice(None)).robust)[:, None]

    def _filled(self, counts: Counts, share: Floats | float, y: Ints) -> ComparedGroups:
        """The groups with `y` in this share of each cell of blanks, and the rest like their labelled rows.

        Each decision is thinned to the labelled share of its group's least labelled one. That gives the same
        rates as filling, with an interval that rests on real labels alone.
        """
        if not self.blank.any():
            return self.groups
        labelled, decided = counts.mass * (counts.y >= 0), counts.p >= 0
        rest = counts.mass * (1 - share) * decided
        weight = np.where(counts.y >= 0, divide(self._in_stratum(rest), self._in_stratum(labelled), 1.0), 1)
        weight = np.where(share > 0, share, np.where(decided, weight, 1))
        stretch = divide(self._table(rest * ~self.open), self._table(labelled * decided), 1.0)
        weight /= stretch.max(axis=1)[self._cell[0]]
        units = counts.units and replace(counts.units, amount=counts.units.amount * weight[counts.units.cell])
        filled = replace(counts, n=counts.n * weight, total=counts.total * weight, units=units)
        return self.groups.of(replace(filled, y=np.where(share > 0, y, counts.y)))

    @cached_property
    def typical(self) -> ComparedGroups:
        return self._filled(self.groups.counts, 0, self.groups.counts.y)

    def extremes(self) -> list[Ints]:
        """Labels that make every decision right; then every one wrong, in favour of each class."""
        p = self.groups.counts.p
        kinds = range(self._kinds if self._kinds > 2 else 1)
        return [p, *(np.where(p == k, (k + 1) % self._kinds, k) for k in kinds)]

    @property
    def _for_values(self) -> Counts:
        """Where no interval is read, the units would only cost time."""
        return replace(self.groups.counts, units=None)

    @cached_property
    def _unseen_filled(self) -> list[ComparedGroups]:
        return [self._filled(self._for_values, self.open * 1.0, y) for y in self.extremes()]

    @cached_property
    def _excess_filled(self) -> list[ComparedGroups]:
        """Something singled these rows out, so half of them may be as unlike the labelled rows as can be."""
        counts = self.groups.counts
        half = divide(self._excess, 2 * (self.blank - self.unseen), 0.0)[self._cell]
        share = np.where(self.open, 1, half * (counts.y < 0) * (counts.p >= 0))
        return [self._filled(self._for_values, share, y) for y in self.extremes()]

    def filled(self, metric: TabularMetric) -> tuple[float, Interval] | None:
        """The metric with the blanks at the rate of their group and decision, if that can change it."""
        # Precision reads one decision, so filling at that decision's own rate leaves it as it is.
        if _decision(metric) is not None or not self._needed(metric, self.blank - self.unseen).any():
            return None
        if metric.name not in self._estimates:
            self._estimates[metric.name] = self.typical.estimate(metric)
        return self._estimates[metric.name]

    def _reach(self, metric: TabularMetric, fillings: list[ComparedGroups]) -> Interval:
        ranges = []
        for quantity in self.groups.family(metric):
            values = np.array([filled.quantities.like(quantity).value for filled in fillings])
            ranges.append((np.fmin.reduce(values), np.fmax.reduce(values)))
        return self.groups.span(metric, ranges)

    def _needed(self, metric: TabularMetric, rows: Floats) -> Floats:
        """Those of `rows` that the metric would read."""
        reads = self.groups.compared[:, None] * (metric.quantities != ("selection_rate",))
        if (decision := _decision(metric)) is not None and self._kinds == 2:
            reads = reads * (np.arange(2) == decision)
        needed: Floats = rows * reads
        return needed

    def _rows(self, decision: int) -> str:
        if classes := self.groups.counts.layout.classes:
            return f"rows of class {classes[decision]!r}"
        return f"{('rejected', 'selected')[decision]} rows"

    def _of(self, where: Any) -> str:
        return f" of {listed(self.groups.names[where])}" if self.groups.attribute else ""

    def selective(self, metric: TabularMetric) -> str | None:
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
        where = self._of(unseen[:, decision] > 0)
        if (unseen * self.labelled)[:, decision].any():
            where += f" in some strata of {self.groups.counts.layout.control!r}"
        return (
            f"None of the {unseen[:, decision].sum():,.0f} {self._rows(decision)}"
            f"{where} has a true outcome, so nobody knows how many of those "
            f"decisions were wrong. Find the outcomes of a random sample of them. {holds}"
        )

    def _lack(self, blank: Floats) -> str:
        """The cell that `blank` takes the largest share of."""
        rows = self.blank + self.labelled
        at = np.unravel_index(divide(blank, rows, 0.0).argmax(), blank.shape)
        whose = self._rows(int(at[1])) + self._of([at[0]])
        return f"{self.blank[at]:,.0f} of the {rows[at]:,.0f} {whose} have no true outcome"

    def doubts(self, metric: TabularMetric, value: float) -> Iterator[Doubt]:
        if message := self.selective(metric):
            span = self._reach(metric, self._unseen_filled)
            yield Doubt(code=SELECTIVE, message=message, span=span, undefines=True)
        remedy = "Find the outcomes of more of them, picked at random."
        if found := self.filled(metric):
            (filled, interval), blank = found, self._needed(metric, self.blank - self.unseen)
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
