"""One partition of the counts, ready to be compared: who takes part, and what can be measured."""

from functools import cached_property

import numpy as np

from fairpipe.fairness.config import Measurement
from fairpipe.fairness.results import Interval, Status
from fairpipe.fairness.stats.estimates import Estimates, Floats
from fairpipe.fairness.stats.intervals import affordable, gap_interval, ratio_interval
from fairpipe.fairness.tabular.counts import Counts, Partition
from fairpipe.fairness.tabular.groups import MISSING
from fairpipe.fairness.tabular.quantities import RATES, Quantities, Quantity
from fairpipe.fairness.tabular.registry import Metric
from fairpipe.fairness.tabular.tally import NO_VALUE

Absence = tuple[Status, str, str]
"""Why there is no value: a status, a reason code and a sentence."""


class ComparedGroups:
    """The groups of one attribute, of the intersection, or all rows as one group."""

    def __init__(self, counts: Counts, partition: Partition, settings: Measurement) -> None:
        self.counts, self.partition, self.settings = counts, partition, settings
        self.attribute = partition.attribute
        self.names = np.array(partition.names, dtype=object)
        self.rows = self.per_group(counts.n)
        self.sizes = self.per_group(counts.n * (counts.p >= 0))
        """Rows with a prediction."""
        self.known = self.names != MISSING
        self.floor = max(1, settings.min_group_size if self.attribute else 1)
        self.compared = self.known & (self.sizes >= self.floor)
        self.quantities = Quantities(counts, partition, self.compared)
        self._shuffled: dict[tuple[str, str | None], Floats] = {}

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

    def interval(
        self, metric: Metric, family: list[Estimates], slack: float, comparisons: int = 1
    ) -> Interval:
        """The gap's interval, widened by what binning the scores may have moved."""
        settings = self.settings
        method = ratio_interval if metric.form == "ratio" else gap_interval
        level = 1 - (1 - settings.ci_level) / comparisons
        low, high = method(family, level, settings.resamples, settings.random_state)
        return max(0.0, low - 2 * slack), min(metric.ceiling or np.inf, high + 2 * slack)

    def shuffled(self, quantity: Quantity) -> Floats:
        """The quantity's largest scaled gap between compared groups: as observed, then in each shuffle."""
        key = (quantity.name, quantity.label)
        if key not in self._shuffled:
            sample = quantity.sample()[self.compared]
            # A stream for each quantity, so that a result does not depend on what else is asked for.
            rng = np.random.default_rng([self.settings.random_state, *quantity.name.encode()])
            cells = sample.table.size * max(1, len(self.counts.layout.classes))
            self._shuffled[key] = sample.contrasts(rng, affordable(self.settings.resamples, cells))
        return self._shuffled[key]
