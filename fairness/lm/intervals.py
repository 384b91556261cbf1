"""How sure a metric is: intervals over its items, and the reach of the items that it lost."""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from fairpipe.fairness.core.config import CI_LEVEL, RESAMPLES
from fairpipe.fairness.core.results import Doubt, Interval
from fairpipe.fairness.lm.items import Items
from fairpipe.fairness.stats.estimates import Floats, t_value, wilson

FEWEST_ITEMS = 5


def too_few(fewest: int, what: str) -> list[Doubt]:
    """A comparison is only as good as its smaller side, however many rows there are."""
    message = f"One side of the comparison has only {fewest} {what}. Give {FEWEST_ITEMS} or more."
    return [Doubt(code="too_few_items", message=message)] if fewest < FEWEST_ITEMS else []


def opposite_biases(values: Floats, what: str) -> list[Doubt]:
    """Each value is a lean to one group or the other, and so the mean can hide them all."""
    if not values.min() < 0 < values.max():
        return []
    size = float(np.abs(values).mean())
    message = (
        f"Some {what} lean to one group and some to the other, by {size:.4f} on average, and cancel. Gate "
        "each kind by itself."
    )
    return [Doubt(code="opposite_biases", message=message, span=(size, size))]


def folded(span: Interval) -> Interval:
    """The interval of a signed value's size. It holds 0 whenever the signed one does."""
    return max(0.0, span[0], -span[1]), max(-span[0], span[1])


def bootstrap(
    items: Items, statistic: Callable[[Floats], float], seed: int | None, resamples: int | None = None
) -> Interval | None:
    """The percentile interval, widened as Student's t is for few clusters. None if it has no width."""
    from scipy.special import ndtr

    rng, n = np.random.default_rng(seed), items.units
    resamples = resamples or min(RESAMPLES, max(200, 50_000_000 // len(items)))
    counts = (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(resamples))
    draws = np.array([statistic(own[items.unit].astype(float)) for own in counts])
    if n < 2 or np.isfinite(draws).mean() < 0.9:
        return None
    tail = ndtr(-np.sqrt(n / (n - 1)) * t_value(CI_LEVEL, n - 1))
    low, high = np.quantile(draws[np.isfinite(draws)], [tail, 1 - tail])
    # Items that all agree do not show that every other item would.
    return (float(low), float(high)) if high - low > 1e-12 else None


def mean_interval(
    items: Items, values: Any, seed: int | None, resamples: int | None = None, limits: Interval | None = None
) -> Interval | None:
    """A mean's bootstrap. Values within `limits` that all agree get Wilson's, the widest for them."""
    if items.units < FEWEST_ITEMS or resamples == 0:
        return None
    found = bootstrap(items, lambda weights: float(weights @ values / weights.sum()), seed, resamples)
    if found or limits is None:
        return found
    least, width = limits[0], limits[1] - limits[0]
    low, high = wilson((np.mean(values) - least) / width, items.units)
    return least + width * low, least + width * high


def newcombe(first: Floats, second: Floats) -> Interval:
    """Of two independent shares' difference. It has a width even when one of them is 0 or 1."""
    below, above = np.abs([np.array(wilson(own.mean(), len(own))) - own.mean() for own in (first, second)]).T
    gap = float(first.mean() - second.mean())
    return gap - float(np.hypot(below[0], above[1])), gap + float(np.hypot(above[0], below[1]))


def difference_interval(first: Floats, second: Floats) -> Interval | None:
    """Of two independent means' difference: Newcombe's for shares, or else Welch's."""
    n, gap = np.array([len(first), len(second)]), float(first.mean() - second.mean())
    if n.min() < FEWEST_ITEMS:
        return None
    if np.isin(first, (0, 1)).all() and np.isin(second, (0, 1)).all():
        return newcombe(first, second)
    if not (np.ptp(first) or np.ptp(second)):
        return None
    errors = np.array([first.var(ddof=1), second.var(ddof=1)]) / n
    freedom = errors.sum() ** 2 / (errors**2 / (n - 1)).sum()
    arm = t_value(CI_LEVEL, freedom) * float(np.sqrt(errors.sum()))
    return gap - arm, gap + arm


def mean_and_arm(values: Floats, unit: Any, span: float, comparisons: int = 1) -> tuple[float, float]:
    """The mean of what is not NaN, and half of its Student's interval with each `unit` as a cluster.

    `span` is a bounded value's range. Items that all agree do not show that no other would stray across it.
    """
    known = ~np.isnan(values)
    values, unit = values[known], np.unique(unit[known], return_inverse=True)[1]
    mean, n = float(values.mean()), int(unit.max()) + 1
    if n < 2:
        return mean, np.inf
    variance = (np.bincount(unit, values - mean) ** 2).sum() / len(values) ** 2 * n / (n - 1)
    return mean, t_value(CI_LEVEL, n - 1, comparisons) * float(np.sqrt(variance + 2 * (span / n) ** 2))


def largest_mean_interval(table: Floats, unit: Any, most: float = np.inf) -> Interval | None:
    """The interval of the largest absolute mean of any column. `most` bounds the entries' size.

    A bootstrap of it would never reach zero. Any column can be the largest by chance, so the lower bound is
    simultaneous. The upper need not be.
    """
    if len(set(unit)) < FEWEST_ITEMS:
        return None
    columns, span = [own for own in table.T if not np.isnan(own).all()], most if most < np.inf else 0
    together = [mean_and_arm(own, unit, span, len(columns)) for own in columns]
    low = max(abs(mean) - arm for mean, arm in together)
    high = max(abs(mean) + arm for mean, arm in (mean_and_arm(own, unit, span) for own in columns))
    return (max(0.0, low), min(most, high)) if high - low > 1e-12 else None


def filled_mean(values: Any, lost: int, bounds: Interval) -> Interval:
    """The mean of the values with `lost` more at the lower bound, and with them at the upper."""
    low, high = (float(np.sum(values) + lost * end) / (len(values) + lost) for end in bounds)
    return low, high


def gap_reach(groups: Sequence[Interval]) -> Interval:
    """The least and the most that the highest mean less the lowest can be, given where each can lie."""
    least = max(low for low, _ in groups) - min(high for _, high in groups)
    return max(0.0, least), max(one[1] - other[0] for one, other in permutations(groups, 2))
