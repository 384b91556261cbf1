"""The interval of a construction slot that is a mean."""

import math
from typing import Any

import numpy as np

from fairpipe.fairness.core.results import Interval
from fairpipe.fairness.stats.estimates import means_of, z_value


def mean_with_interval(
    values: Any, extremes: Interval, limits: Interval = (-math.inf, math.inf)
) -> dict[str, Any]:
    """A result's `value` and 95% `ci`, taking the values as independent draws. One value has no interval."""
    values = np.asarray(values, dtype=float)
    mean = math.fsum(values) / len(values)
    if len(values) < 2:
        return {"value": mean}
    low, high = np.ravel(means_of([values], extremes).interval(z_value(0.95))).tolist()
    return {"value": mean, "ci": (max(limits[0], low), min(limits[1], high))}
