import numpy as np
import pytest
from scipy.stats import binom

from fairpipe.fairness.stats.estimates import crosstab
from fairpipe.fairness.stats.returning_units import ReturningUnits
from fairpipe.fairness.stats.sequential import WindowLeads
from fairpipe.fairness.stats.units import Units


@pytest.mark.parametrize(("n", "m"), [(1, 1), (3, 200), (200, 3), (40, 40)])
@pytest.mark.parametrize("rate", [0.001, 0.3, 0.94])
@pytest.mark.parametrize("guess", [0.01, 0.5])
def test_no_bet_gains_on_average_at_the_bound(n, m, rate, guess):
    """Summed over every outcome of two binomials, however wrong the guess at their rates."""
    x, y = np.indices((n + 1, m + 1))
    chance = binom.pmf(x, n, rate + 0.05) * binom.pmf(y, m, rate)
    squares = [(k * (1 - guess) ** 2 + (size - k) * guess**2) / size**2 for k, size in ((x, n), (y, m))]
    ones = np.ones(x.shape)
    leads = WindowLeads(
        excess=x / n - y / m - 0.05,
        expected=ones * guess * (1 - guess) * (1 / n + 1 / m),
        observed=sum(squares),
        fall=ones * max(guess / n, (1 - guess) / m),
        rise=ones,
        stake=ones,
        eligible=ones > 0,
    )
    means = (chance[..., None] * np.exp(leads.gains())).sum(axis=(0, 1))
    assert means.max() <= 1 + 1e-12
    assert means.max() > 0.9 or abs(guess - rate) > 0.2


@pytest.mark.parametrize("span", [1, 3, 9, 27])
def test_the_effect_of_a_span_is_that_of_its_units_sums(span):
    rng, rows = np.random.default_rng(0), 60_000
    window, person, ones = rng.integers(0, 20, rows), rng.integers(0, 4000, rows), np.ones(rows)
    residual = rng.normal(size=4000)[person] + rng.normal(size=rows)
    units = Units(person, np.arange(rows), ones, ones, person * 0, ones * 4000)
    found = ReturningUnits(units, (20, 2), window, person % 2, ones, ones, ones, residual).effect(span)
    for end in (0, 7, 19):
        kept = (window <= end) & (window > end - span)
        sums = crosstab(person[kept] % 2, person[kept], amounts=residual[kept])
        plain = np.bincount(person[kept] % 2, residual[kept] ** 2)
        assert found[end] == pytest.approx((sums**2).sum(axis=1) / plain, rel=0.01)
