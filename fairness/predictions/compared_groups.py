"""One partition of the counts, ready to be compared: who takes part, and what can be measured."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.core.metric_registry import Metric
from fairpipe.fairness.core.results import Interval, Status
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.predictions.counting.counts import Counts, Partition
from fairpipe.fairness.predictions.counting.tally import NO_VALUE
from fairpipe.fairness.predictions.quantities import RATES, Quantities, Quantity
from fairpipe.fairness.stats.estimates import Estimates, Floats, divide, z_value
from fairpipe.fairness.stats.intervals import affordable, critical_value, gap_interval, ratio_interval

_T = TypeVar("_T")
Absence = tuple[Status, str, str]
"""Why there is no value: a status, a reason code and a sentence."""


class Member(NamedTuple):
    """Groups whose values of one quantity can be set side by side."""

    quantity: Quantity
    places: Any
    estimates: Estimates


def distance(metric: Metric, low: Any, high: Any) -> Floats:
    """How far two values are from equal treatment. For a ratio, that is one minus it."""
    apart: Floats = 1 - divide(low, high, 1.0) if metric.form == "ratio" else np.asarray(high - low)
    return apart


def widest(metric: Metric, least: Floats, most: Floats) -> float:
    """The largest distance between two groups whose values lie in these ranges."""
    lows, highs = np.argsort(least)[:2, None], np.argsort(-most)[:2]
    return float(np.fmax.reduce(distance(metric, least[lows], most[highs])[lows != highs], initial=0))


class ComparedGroups:
    """The groups of one attribute, of the intersection, or all rows as one group."""

    def __init__(
        self, counts: Counts, partition: Partition, settings: Measurement, compared: Any = None
    ) -> None:
        self.counts, self.partition, self.settings = counts, partition, settings
        self.attribute = partition.attribute
        self.names = np.array(partition.names, dtype=object)
        self.rows = self.per_group(counts.n)
        self.sizes = self.per_group(counts.n * (counts.p >= 0))
        """Rows with a prediction."""
        self.known = self.names != MISSING
        self.floor = max(1, settings.min_group_size if self.attribute else 1)
        self.compared = self.known & (self.sizes >= self.floor) if compared is None else compared
        self.quantities = Quantities(counts, partition, self.compared)
        self._shuffled: dict[tuple[str, str | None], Floats] = {}
        self._members: dict[str, list[Member]] = {}
        self._critical: dict[tuple[str, ...], float] = {}
        self._shared: dict[object, Any] = {}

    def shared(self, make: Callable[["ComparedGroups"], _T]) -> _T:
        """What `make` works out from these groups, once for all their metrics."""
        if make not in self._shared:
            self._shared[make] = make(self)
        made: _T = self._shared[make]
        return made

    def of(self, counts: Counts, codes: Any = None) -> "ComparedGroups":
        """The same comparison of other counts. `codes` are their cells' groups, if the cells differ."""
        partition = self.partition if codes is None else replace(self.partition, codes=codes)
        other = ComparedGroups(counts, partition, self.settings, self.compared)
        other._critical = self._critical
        return other

    def per_group(self, amounts: Floats) -> Floats:
        return np.bincount(self.partition.codes, amounts, len(self.partition.names)).astype(float)

    def named(self, values: Floats, where: np.ndarray) -> dict[str, int]:
        return {str(name): int(value) for name, value in zip(self.names[where], values[where], strict=True)}

    def absence(self, quantity: str) -> Absence | None:
        """Why this data cannot give a quantity at all."""
        counts, layout = self.counts, self.counts.layout
        if layout.regression != (quantity == "mae"):
            if layout.regression:
                return (
                    "not_applicable",
                    "regression",
                    "It needs decisions, and this is a regression. Give a cut-off.",
                )
            return (
                "not_applicable",
                "not_regression",
                "It needs numeric predictions: --score with no cut-off.",
            )
        if quantity in RATES and not layout.decided:
            return "blocked", "no_decisions", "It needs decisions. Give the predictions, or a cut-off."
        if quantity != "selection_rate" and not layout.labelled:
            return "blocked", "no_labels", "It needs the true outcomes. Give them with --y-true."
        if quantity in ("auc", "calibration_error"):
            if layout.classes:
                return "not_applicable", "multiclass", "It needs two classes. Pick one with --positive-label."
            if not layout.scored:
                return "blocked", "no_scores", "It needs scores. Give them with --score."
            if quantity == "auc" and layout.control and self.attribute:
                return (
                    "not_applicable",
                    "stratified",
                    "AUCs are not compared within strata. Leave --control out.",
                )
            scores = (counts.total / counts.n)[counts.rank != NO_VALUE]
            if quantity == "calibration_error" and not np.all((scores >= 0) & (scores <= 1 + 1e-12)):
                return (
                    "not_applicable",
                    "not_probabilities",
                    "It needs scores that are probabilities, from 0 to 1.",
                )
        return None

    @cached_property
    def degenerate(self) -> str | None:
        """Treating everybody alike has no gap, and shows nothing."""
        counts = self.counts
        if not counts.layout.decided:
            return None
        taking_part = self.compared[self.partition.codes] & (counts.p >= 0)
        if len(decisions := np.unique(counts.p[taking_part])) != 1:
            cells = np.unique([counts.stratum[taking_part], counts.p[taking_part]], axis=1)[0]
            if self.attribute and counts.layout.control and len(np.unique(cells)) == len(cells):
                return (
                    f"{counts.layout.control!r} alone settles every decision, so no gap can show within it."
                )
            return None
        whom = " in the compared groups" if len(np.unique(counts.p[counts.p >= 0])) > 1 else ""
        if counts.layout.classes:
            return f"The model gives everybody{whom} the class {counts.layout.classes[decisions[0]]!r}."
        return f"The model selects {'everybody' if decisions[0] else 'nobody'}{whom}."

    def flat_scores(self, metric: Metric) -> str | None:
        flat = self.counts.layout.constant_scores and metric.quantities[0] not in RATES
        return "The model gives everybody the same score." if flat else None

    def family(self, metric: Metric) -> list[Quantity]:
        if metric.name == "balanced_accuracy":
            # Each class's recall. A class that only the model has used has none.
            classes = self.counts.layout.classes
            codes = [code for code in range(len(classes)) if code in self.counts.y] if classes else [0, 1]
            return [self.quantities.one("tpr", code) for code in codes]
        return [quantity for name in metric.quantities for quantity in self.quantities[name]]

    def members(self, metric: Metric) -> list[Member]:
        """All compared groups for each quantity; or each pair by itself, on the strata that the two share."""
        if metric.name not in self._members:
            found = self._members[metric.name] = []
            for quantity in self.family(metric):
                if quantity.ragged:
                    pairs = zip(*quantity.pairs, strict=True)
                    found += [Member(quantity, pair, quantity.at_mix(mix, pair)) for pair, mix in pairs]
                else:
                    places = np.flatnonzero(self.compared)
                    found.append(Member(quantity, places, quantity.estimates[places]))
        return self._members[metric.name]

    def critical(self, metric: Metric) -> float:
        """How many standard errors prove a gap, among all the metric's pairs."""
        if metric.quantities not in self._critical:
            family, settings = [member.estimates for member in self.members(metric)], self.settings
            found = critical_value(family, settings.ci_level, settings.resamples, settings.random_state)
            self._critical[metric.quantities] = found
        return self._critical[metric.quantities]

    def estimate(self, metric: Metric, comparisons: int = 1) -> tuple[float, Interval]:
        """The metric's value and its interval."""
        members, slack = [member.estimates for member in self.members(metric)], self.family(metric)[0].slack
        if metric.form != "overall":
            gap = max(float(distance(metric, member.value.min(), member.value.max())) for member in members)
            ratio = min(float(divide(member.value.min(), member.value.max(), 1.0)) for member in members)
            critical = self.critical(metric) if comparisons == 1 else None
            interval = self.interval(metric, members, slack, comparisons, critical)
            return ratio if metric.form == "ratio" else gap, interval
        values = np.concatenate([member.value for member in members])
        ends = np.hstack(
            [member.interval(z_value(self.settings.ci_level, comparisons)) for member in members]
        )
        # Each class's recall has a lopsided interval of its own, so the arms are combined side by side.
        down, up = (np.linalg.norm(ends - values, axis=1) / len(members)).tolist()
        value = float(values.mean())
        return value, (max(0.0, value - down - slack), min(1.0, value + up + slack))

    def span(self, metric: Metric, ranges: list[tuple[Floats, Floats]], also: Any = ()) -> Interval:
        """The metric's least and most, were each group's quantities anywhere in these ranges.

        `also` are the places of groups that take part although they are not compared.
        """
        if metric.form == "overall":
            return float(np.mean([low[0] for low, _ in ranges])), float(
                np.mean([high[0] for _, high in ranges])
            )
        own = dict(zip(map(id, self.family(metric)), ranges, strict=True))
        best = worst = 0.0
        for quantity, places, member in self.members(metric):
            # A pair within its own strata moves as its groups do.
            shift = np.r_[member.value - quantity.estimates.value[places], np.zeros(len(also))]
            least, most = (end[np.r_[places, also].astype(int)] + shift for end in own[id(quantity)])
            worst = max(worst, widest(metric, least, most))
            best = max(best, float(distance(metric, np.nanmin(most), np.nanmax(least))))
        worst = min(worst, metric.ceiling or np.inf)
        best = min(best, worst)
        return (1 - worst, 1 - best) if metric.form == "ratio" else (best, worst)

    def interval(
        self,
        metric: Metric,
        family: list[Estimates],
        slack: float,
        comparisons: int = 1,
        critical: float | None = None,
    ) -> Interval:
        """The gap's interval, widened by what binning the scores may have moved."""
        settings = self.settings
        method = ratio_interval if metric.form == "ratio" else gap_interval
        level = 1 - (1 - settings.ci_level) / comparisons
        low, high = method(family, level, settings.resamples, settings.random_state, critical)
        return max(0.0, low - 2 * slack), min(metric.ceiling or np.inf, high + 2 * slack)

    def shuffled(self, quantity: Quantity) -> Floats:
        """The quantity's largest scaled gap between compared groups: as observed, then in each shuffle."""
        key = (quantity.name, quantity.label)
        if key not in self._shuffled:
            sample = quantity.sample()[self.compared]
            # A stream for each quantity, so that a result does not depend on what else is asked for.
            rng = np.random.default_rng([self.settings.random_state, *quantity.name.encode()])
            cells = sample.table.size * max(1, len(self.counts.layout.classes))
            draws = affordable(self.settings.resamples, cells)
            if quantity.ragged and quantity.values is not None:
                pairs, mixes = quantity.pairs
                pairs = (np.cumsum(self.compared) - 1)[pairs]
                self._shuffled[key] = sample.pair_contrasts(rng, draws, quantity.values, pairs, mixes)
            else:
                self._shuffled[key] = sample.contrasts(rng, draws)
        return self._shuffled[key]
