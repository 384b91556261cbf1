"""Effect sizes."""

import math

from fairpipe.fairness.core.errors import InputError


def risk_ratio(rate1: float, rate2: float) -> float:
    """One rate over another, with nothing added to either.

    Args:
        rate1: The numerator, from 0 to 1.
        rate2: The denominator, from 0 to 1.

    Returns:
        The ratio, or NaN if `rate2` is 0.

    Examples:
        >>> from fairpipe.stats import risk_ratio
        >>> risk_ratio(0.2, 0.5)
        0.4
    """
    rate1, rate2 = float(rate1), float(rate2)
    for name, rate in (("rate1", rate1), ("rate2", rate2)):
        if rate < 0 or rate > 1:
            raise InputError(f"{name} must be a rate from 0 to 1, but is {rate}.")
    return rate1 / rate2 if rate2 else math.nan
