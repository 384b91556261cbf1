"""How a later model differs from the first, on the items that both scored."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fairpipe.fairness.core.results import Interval, MetricResult
from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.intervals import FEWEST_ITEMS, bootstrap
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.metrics.stereoset import target_mean
from fairpipe.fairness.stats.estimates import Floats

FEWEST_CHANGES = 6
"""Fewer can all go one way by chance more than 5% of the time, which a bootstrap does not show."""
_SMOOTH = ("stereotypical_divergence",)
"""Metrics with an interval of their own that are a signed difference of means, and do not fold."""
Statistic = Callable[[Items, Floats], float]


@dataclass(frozen=True)
class ScoredRun:
    metric: Metric
    rows: Sequence[Row]
    result: MetricResult


def changes(first: ScoredRun, later: ScoredRun) -> Iterator[MetricResult]:
    """The later model's value less the first's, as `<metric>_change`. StereoSet's parts have their own."""
    yield _change(first, later, "value", first.metric.statistic, _invalid(first, later))
    for part in ("ss", "lms") if "icat" in first.result.details else ():
        yield _change(first, later, part, partial(target_mean, part), None)


def _invalid(first: ScoredRun, later: ScoredRun) -> str | None:
    """Why resampling the items gives no interval for this metric's change."""
    if not first.metric.itemwise:
        return "Its rows are not a sample of items, so they cannot be resampled."
    folds = [one.result.details.get("ss_ci") for one in (first, later)]
    if all(span and not span[0] <= 50 <= span[1] for span in folds):
        return None
    if type(first.metric).interval is not Metric.interval and first.metric.id not in _SMOOTH:
        return "The metric needs an interval of its own kind, and a plain bootstrap would not be valid."
    if not (first.result.ci and later.result.ci):
        return "One of the two results has no interval of its own."
    return None


def _change(
    first: ScoredRun, later: ScoredRun, key: str, statistic: Statistic, why: str | None
) -> MetricResult:
    name = later.result.metric + ("" if key == "value" else f"_{key}") + "_change"
    known: dict[str, Any] = {"metric": name, "attribute": later.result.attribute, "model": later.result.model}
    both = [
        pair for pair in zip(first.rows, later.rows, strict=True) if not any(r.get("unscored") for r in pair)
    ]
    before, after = (Items([pair[side] for pair in both]) for side in (0, 1))
    # The shared rows can be degenerate, or have no value, where each model's own are fine.
    own = [
        one.result if len(items) == one.result.details["n"] else one.metric.result(items.rows)
        for one, items in ((first, before), (later, after))
    ]
    ready = all(result.status == "ready" for result in (first.result, later.result, *own))
    values = [statistic(items, np.ones(len(both))) if ready else math.nan for items in (before, after)]
    if not math.isfinite(change := values[1] - values[0]):
        explanation = "One of the two models has no value on the items that both scored."
        return MetricResult(status="undefined", reason="nothing_to_compare", explanation=explanation, **known)
    ci: Interval | None = None
    if not (why := why or _too_few(before, after, key)):
        ci = bootstrap(before, lambda w: statistic(after, w) - statistic(before, w), first.metric.seed)
        why = None if ci else "Resampling the items gives no spread, or too often no value."
    details = {"n": len(both), "first_model": first.result.model, "first": values[0], "later": values[1]}
    return MetricResult(
        value=change,
        ci=ci and (min(ci[0], change), max(ci[1], change)),
        neutral=0,
        two_sided=True,
        caveat=first.result.caveat or later.result.caveat,
        degenerate=own[0].degenerate or own[1].degenerate,
        details=details | ({"note": f"No interval. {why}"} if why else {}),
        **known,
    )


def _too_few(before: Items, after: Items, key: str) -> str | None:
    if before.units < FEWEST_ITEMS:
        return f"Both models scored only {before.units} independent items."
    pairs = zip(before.unit, before.rows, after.rows, strict=True)
    if (differ := len({unit for unit, a, b in pairs if a.get(key, a) != b.get(key, b)})) < FEWEST_CHANGES:
        return f"The models differ on {differ} of {before.units:,} independent items, too few to resample."
    return None
