"""Intervals for values that fold a mean, where a bootstrap of the value would never reach zero."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from fairpipe.fairness.lm.base import FEWEST_ITEMS
from fairpipe.fairness.lm.items import LEVEL
from fairpipe.fairness.results import Interval
from fairpipe.fairness.stats.estimates import Floats


def mean_and_arm(values: Floats, unit: Any, span: float, comparisons: int = 1) -> tuple[float, float]:
    """The mean of what is not NaN, and half of its Student's interval with each `unit` as a cluster.

    `span` is a bounded value's range. Items that all agree do not show that no other would stray across it.
    """
    from scipy.special import stdtrit

    known = ~np.isnan(values)
    values, unit = values[known], np.unique(unit[known], return_inverse=True)[1]
    mean, n = float(values.mean()), int(unit.max()) + 1
    if n < 2:
        return mean, np.inf
    variance = (np.bincount(unit, values - mean) ** 2).sum() / len(values) ** 2 * n / (n - 1)
    quantile = stdtrit(n - 1, 1 - (1 - LEVEL) / 2 / comparisons)
    return mean, float(quantile * np.sqrt(variance + 2 * (span / n) ** 2))


def largest_mean_interval(table: Floats, unit: Any, most: float = np.inf) -> Interval | None:
    """The interval of the largest absolute mean of any column. `most` bounds the entries' size.

    Any column can be the largest by chance, so the lower bound is simultaneous. The upper need not be.
    """
    if len(set(unit)) < FEWEST_ITEMS:
        return None
    columns, span = [own for own in table.T if not np.isnan(own).all()], most if most < np.inf else 0
    low = max(
        abs(mean) - arm for mean, arm in (mean_and_arm(own, unit, span, len(columns)) for own in columns)
    )
    high = max(abs(mean) + arm for mean, arm in (mean_and_arm(own, unit, span) for own in columns))
    return (max(0.0, low), min(most, high)) if high - low > 1e-12 else None


def gap_reach(groups: Sequence[Interval]) -> Interval:
    """The least and the most that the highest mean less the lowest can be, given where each can lie."""
    least = max(low for low, _ in groups) - min(high for _, high in groups)
    return max(0.0, least), max(one[1] - other[0] for one, other in permutations(groups, 2))
