"""Metrics and thresholds, as a command, a form or a request gives them, paired into bounds."""

from collections.abc import Sequence
from contextlib import suppress

from fairpipe.fairness.core.errors import ConfigError, listed

Threshold = float | str
"""A number, or a percentage such as `5%`."""
Metrics = str | list[str]
Thresholds = Threshold | Sequence[Threshold]


def pair_bounds(
    metric: Metrics | None,
    threshold: Thresholds | None,
    *,
    shared: bool = False,
) -> list[tuple[str | None, Threshold]]:
    """Each metric with the threshold in the same place. A lone threshold's metric is None, for the default.

    One threshold bounds several metrics only if `shared`: a gap's 0.05 would be no bound on a ratio.

    >>> pair_bounds(["gap", "ratio"], ["5%", "0.8"])
    [('gap', '5%'), ('ratio', 0.8)]
    """
    metrics: list[str | None] = [metric] if isinstance(metric, str) else list(metric or ())
    if threshold is None:
        return []
    bounds = [_number(one) for one in (threshold if isinstance(threshold, list | tuple) else [threshold])]
    if len(metrics) == len(bounds) or not bounds:
        return list(dict.fromkeys(zip(metrics, bounds, strict=False)))
    if len(set(bounds)) == 1 and (shared or len(set(metrics)) <= 1):
        return [(name, bounds[0]) for name in dict.fromkeys(metrics or [None])]
    named = f"the metrics are {listed(metrics)}" if metrics else "no metric is named"
    raise ConfigError(
        f"--threshold is {listed(bounds)}, and {named}. Give each --metric its own --threshold, in the "
        "same order."
    )


def _number(threshold: object) -> Threshold:
    text = str(threshold).strip()
    with suppress(ValueError):
        number = float(text.removesuffix("%"))
        return text if text.endswith("%") else number
    raise ConfigError(f"the threshold {listed([text])} is no number. Write it as 0.05, or as 5%.")
