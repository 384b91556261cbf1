"""Intervals for the gap between the highest and the lowest group.

The percentile bootstrap of max − min never holds a true zero, since the statistic cannot be negative.
These intervals bound every pair instead. The lower bound needs a simultaneous critical value, because any
pair can be extreme by chance. The upper bound does not: the truly extreme pair's own bound covers the gap.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairpipe.fairness.errors import InputError
from fairpipe.fairness.results import Interval
from fairpipe.fairness.stats.estimates import Estimates, Floats, divide, rate_estimates, z_value

_BUCKETS = 32
_MOST_DRAWN = 4_000_000


def affordable(draws: int, cells: int) -> int:
    """Fewer draws for a table so large that they would take minutes, but never under 200."""
    return min(draws, max(200, _MOST_DRAWN // max(1, cells)))


def gap_interval(family: Sequence[Estimates], level: float, draws: int, seed: int) -> Interval:
    """The interval of the largest gap within any member of a family, such as the TPRs and the FPRs."""
    z = z_value(level)
    critical = max(z, _critical_value(family, level, draws, seed)) if sum(map(len, family)) > 2 else z
    low = max(0.0, *(_largest_bound(member, -critical) for member in family))
    high = max(_largest_bound(member, z) for member in family)
    if family[0].trials is not None:
        high = min(1.0, high)
    known = [member.value[~np.isnan(member.value)] for member in family]
    value = max((float(v.max() - v.min()) for v in known if len(v) and v.max() > -np.inf), default=low)
    return min(low, value), max(high, value)


def ratio_interval(family: Sequence[Estimates], level: float, draws: int, seed: int) -> Interval:
    """The interval of the smallest ratio of a lowest rate to a highest."""
    low, high = gap_interval([member.logs() for member in family], level, draws, seed)
    ratios = [np.nanmin(m.value) / top for m in family if (top := np.nanmax(m.value, initial=0))]
    value = float(min(ratios, default=math.exp(-low)))
    return min(math.exp(-high), value), max(math.exp(-low), value)


def impact_intervals(rates: Estimates, compared: Any, level: float) -> tuple[Floats, Floats]:
    """Each rate over the highest of the `compared` rates, allowing for which is highest being uncertain."""
    logs, everyone = rates.logs(), np.arange(len(rates))
    rivals = np.flatnonzero(compared)

    def bound(z: float) -> Floats:
        # One more than the frontier's own layer, as a group is no rival of itself.
        first = _frontier(logs.centre[rivals], -np.sign(z) * logs.variance[rivals])
        rest = np.delete(rivals, first)
        best = np.r_[rivals[first], rest[_frontier(logs.centre[rest], -np.sign(z) * logs.variance[rest])]]
        ends = (
            logs.centre[:, None]
            - logs.centre[best]
            + z * np.sqrt(logs.variance[:, None] + logs.variance[best])
        )
        ends = np.where(everyone[:, None] == best, 0.0, ends).min(axis=1)
        ratios: Floats = np.exp(np.where(compared, np.minimum(ends, 0), ends))
        return ratios

    value = divide(rates.value, rates.value[rivals].max())
    return np.minimum(bound(-z_value(level)), value), np.maximum(
        bound(z_value(level, len(rivals) - 1)), value
    )


def _frontier(first: Floats, second: Floats) -> Any:
    """The places of the points that no other point beats on both counts."""
    order = np.lexsort((-second, -first))
    record = np.maximum.accumulate(second[order])
    return order[np.r_[True, record[1:] > record[:-1]]] if len(order) else order


def _largest_bound(member: Estimates, z: float) -> float:
    """The largest of d + z·se over pairs of different groups."""
    centre, variance = member.centre, member.variance

    def best(side: int) -> Any:
        first = _frontier(side * centre, z * variance)
        rest = np.delete(np.arange(len(centre)), first)
        return np.r_[first, rest[_frontier(side * centre[rest], z * variance[rest])]]

    tops, bottoms = best(1)[:, None], best(-1)
    bounds = centre[tops] - centre[bottoms] + z * np.sqrt(variance[tops] + variance[bottoms])
    return float(np.where(tops == bottoms, -np.inf, bounds).max())


def largest_contrast(values: Floats, variance: Floats) -> Floats:
    """For each row of `values`, the largest difference between two groups, in standard errors."""
    order = np.argsort(variance, kind="stable")
    # Many groups go into buckets of like variance. Taking each bucket's least errs on the wide side.
    starts = np.unique(np.linspace(0, len(order), _BUCKETS, endpoint=False).astype(int))
    values, variance = values[:, order], variance[order][starts]
    tops, bottoms = np.maximum.reduceat(values, starts, 1), np.minimum.reduceat(values, starts, 1)
    largest = np.zeros(len(values))
    for bucket in range(len(starts)):
        scale = divide(1.0, np.sqrt(variance[bucket] + variance), 0.0)
        largest = np.maximum(largest, ((tops[:, [bucket]] - bottoms) * scale).max(axis=1))
    return largest


def _critical_value(family: Sequence[Estimates], level: float, draws: int, seed: int) -> float:
    """An upper quantile of the largest studentised error over all pairs."""
    rng = np.random.default_rng(seed)
    # A tail quantile of a handful of draws would be noise, and they cost next to nothing.
    draws = affordable(max(draws, 1000), sum(map(len, family)))
    # In this order the draws do not depend on what the groups are called.
    ordered = [member[np.lexsort((member.centre, member.variance))] for member in family]
    largest = np.max([largest_contrast(m.errors(rng, draws), m.variance) for m in ordered], axis=0)
    # The lower bound may spend most of the error rate. It needs it only when the groups are nearly equal,
    # and then the upper bound, which is never under z standard errors, cannot miss.
    return float(np.quantile(largest, 1 - 0.8 * (1 - level)))


def _checked_rates(successes: Any, trials: Any, level: float) -> Estimates:
    x, n = np.asarray(successes, dtype=float), np.asarray(trials, dtype=float)
    if x.ndim != 1 or x.shape != n.shape or len(x) < 2:
        raise InputError(
            f"successes and trials need one count each for two or more groups, not {x.shape} and {n.shape}."
        )
    if not np.all((n >= 1) & (x >= 0) & (x <= n) & np.isfinite(n) & (x == np.floor(x)) & (n == np.floor(n))):
        raise InputError(
            "every group needs whole counts, at least one trial, and no more successes than trials."
        )
    if not 0 < level < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}.")
    return rate_estimates(x, n)


def rate_gap_interval(
    successes: Any, trials: Any, *, level: float = 0.95, resamples: int = 2000, random_state: int = 42
) -> Interval:
    """The interval of the highest rate minus the lowest, from each group's counts."""
    return gap_interval([_checked_rates(successes, trials, level)], level, resamples, random_state)


def rate_ratio_interval(
    successes: Any, trials: Any, *, level: float = 0.95, resamples: int = 2000, random_state: int = 42
) -> Interval:
    """The interval of the lowest rate over the highest, from each group's counts."""
    return ratio_interval([_checked_rates(successes, trials, level)], level, resamples, random_state)
