"""Effect sizes."""

import math

from fairpipe.fairness.core.errors import InputError


def risk_ratio(rate1: float, rate2: float) -> float:
    """`rate1 / rate2`, with nothing added to either. It is NaN, not a number, when `rate2` is 0."""
    rate1, rate2 = float(rate1), float(rate2)
    for name, rate in (("rate1", rate1), ("rate2", rate2)):
        if rate < 0 or rate > 1:
            raise InputError(f"{name} must be a rate from 0 to 1, but is {rate}.")
    return rate1 / rate2 if rate2 else math.nan
