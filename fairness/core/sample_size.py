"""How much more data would move an interval clear of a bound."""

import math

_UNREALISTIC = 10**10


def sample_to_settle(n: int, value: float, ci: tuple[float, float], bound: float) -> int | None:
    """The sample at which the interval would clear `bound`, if the estimate and the group mix held.

    The arm of the interval that crosses the bound shrinks with the square root of the sample. The answer
    is rounded up to two digits; it is None when the estimate is all but on the bound.
    """
    margin = abs(bound - value)
    if n <= 0 or margin < 1e-12:
        return None
    # An arm cut off by the end of the metric's range understates the noise, so take the longer one.
    arm = max(ci[1] - value, value - ci[0])
    needed = max(n + 1, n * (arm / margin) ** 2)
    if needed > _UNREALISTIC:
        return None
    step: int = 10 ** max(0, int(math.log10(needed)) - 1)
    return math.ceil(needed / step) * step
