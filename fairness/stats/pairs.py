"""Which two groups differ: the pairs that a report names, each with an interval of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairpipe.fairness.stats.estimates import Estimates, divide
from fairpipe.fairness.stats.intervals import critical_value, ratio_at_most

_NAMED = 3
_ENDS = 16


def named_gaps(
    names: Sequence[Sequence[str]],
    family: Sequence[Estimates],
    level: float,
    draws: int,
    seed: int,
    ratio: bool = False,
    critical: float | None = None,
) -> list[dict[str, Any]]:
    """The widest gap, then the others that are best proven. `names` has the groups of each member.

    The intervals hold for all pairs at once, since these were picked from among them. With two groups there
    is nothing to pick, and the list is empty.
    """
    if len({name for own in names for name in own}) < 3:
        return []
    critical = critical or critical_value(family, level, draws, seed)
    found = [
        {**pair, "member": at}
        for at, (own, member) in enumerate(zip(names, family, strict=True))
        for pair in _pairs(own, member, critical, ratio)
    ]
    sign = -1 if ratio else 1
    widest = max(found, key=lambda pair: sign * pair["value"])
    gaps = {widest["lowest_group"]: widest} if widest["proven"] else {None: widest}
    for pair in sorted(found, key=lambda pair: -sign * pair["ci"][ratio]):
        if pair["proven"] and len(gaps) < _NAMED:
            gaps.setdefault(pair["lowest_group"], pair)
    return list(gaps.values())


def _pairs(names: Sequence[str], member: Estimates, z: float, ratio: bool) -> list[dict[str, Any]]:
    """The widest pair, and for each of the lowest groups the pair that is best proven."""
    value, (least, most) = member.value, member.interval(z)
    order = np.argsort(value, kind="stable")
    lows = np.union1d(np.argsort(most)[:_ENDS], order[:1])[:, None]
    highs = np.union1d(np.argsort(-least)[:_ENDS], order[-1:])[None, :]
    if ratio:
        gap = divide(value[lows], value[highs], 1.0)
        start = divide(1, ratio_at_most(value[highs], most[highs], value[lows], least[lows]), np.inf)
        end = ratio_at_most(value[lows], most[lows], value[highs], least[highs])
        margin = 1 - end
    else:
        gap, centre = value[highs] - value[lows], member.centre[highs] - member.centre[lows]
        arm = z * np.sqrt(member.variance[highs] + member.variance[lows])
        start, end = np.minimum(gap, centre - arm), np.maximum(gap, centre + arm)
        margin = start
    chosen = {(int(np.argmax(lows == order[0])), int(np.argmax(highs == order[-1])))}
    chosen |= {(at, int(row.argmax())) for at, row in enumerate(margin) if row.max() > 0}
    return [
        {
            "lowest_group": names[lows[a, 0]],
            "lowest_value": float(value[lows[a, 0]]),
            "highest_group": names[highs[0, b]],
            "highest_value": float(value[highs[0, b]]),
            "value": float(gap[a, b]),
            # JSON has no infinity, which the ratio to a rate near 0 can reach.
            "ci": [float(start[a, b]), float(min(end[a, b], 1e6) if ratio else end[a, b])],
            "proven": bool(margin[a, b] > 0),
        }
        for a, b in sorted(chosen)
    ]
