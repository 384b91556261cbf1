import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import coverage
from fairpipe import FairnessAnalyzer
from fairpipe.fairness.stats.estimates import rate_estimates
from fairpipe.fairness.stats.intervals import impact_intervals
from fairpipe.stats import rate_gap_interval, rate_ratio_interval

Z = stats.norm.isf(0.025)
counts = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 900)), min_size=2, max_size=45).map(
    lambda pairs: np.array([(min(x, n), n) for x, n in pairs]).T
)


def test_two_groups_get_agresti_and_caffos_interval():
    p, q = 71 / 102, 41 / 202
    arm = Z * math.sqrt(p * (1 - p) / 102 + q * (1 - q) / 202)
    assert rate_gap_interval([70, 40], [100, 200]) == pytest.approx((p - q - arm, p - q + arm))


def test_equal_variances_give_tukeys_critical_value():
    low, _ = rate_gap_interval([6000, 6000, 4000, 4000], [10_000] * 4, resamples=100_000)
    tukey = stats.studentized_range.ppf(0.96, 4, np.inf) / math.sqrt(2)
    assert (0.2 - low) / math.sqrt(2 * 0.24 / 10_000) == pytest.approx(tukey, abs=0.03)


@given(counts)
def test_the_upper_bound_is_that_of_the_worst_pair(table):
    x, n = table
    p = (x + 1) / (n + 2)
    v = p * (1 - p) / (n + 2)
    worst = max(
        abs(p[i] - p[j]) + Z * math.sqrt(v[i] + v[j]) for i, j in itertools.combinations(range(len(p)), 2)
    )
    low, high = rate_gap_interval(x, n)
    assert high == pytest.approx(max(min(1, worst), np.ptp(x / n)))
    assert 0 <= low <= np.ptp(x / n)


@given(counts)
def test_ratio_intervals_hold_their_estimates(table):
    x, n = table
    low, high = rate_ratio_interval(x, n)
    assert 0 <= low <= high <= 1
    if x.any():
        ratios = x / n / (x / n).max()
        assert low <= ratios.min() <= high
        lows, highs = impact_intervals(rate_estimates(x, n), np.ones(len(x), bool), 0.95)
        assert np.all((lows <= ratios) & (ratios <= highs) & (highs <= 1))


@pytest.mark.parametrize(("x", "n"), [(81, 263), (15, 148), (0, 20), (1, 29), (5, 5)])
def test_a_groups_interval_is_wilsons_with_continuity_correction(x, n):
    expected = stats.binomtest(x, n).proportion_ci(method="wilsoncc")
    assert np.ravel(rate_estimates([x], [n]).interval(Z)) == pytest.approx(tuple(expected))


@pytest.mark.parametrize(("x", "n"), [([1], [2]), ([3, 1], [2, 2]), ([0, 0], [0, 2]), ([0.5, 1], [2, 2])])
def test_impossible_counts_are_refused(x, n):
    with pytest.raises(ValueError, match="group"):
        rate_gap_interval(x, n)


def test_the_p_value_is_that_of_fishers_test():
    # With equal groups, the two-sided test on the difference is Fisher's.
    result = FairnessAnalyzer().demographic_parity_difference(
        [1, 0, 1, 0], list("aabb"), weight=[30, 20, 21, 29], ci_samples=50_000
    )
    assert result.p_value == pytest.approx(stats.fisher_exact([[30, 20], [21, 29]]).pvalue, abs=0.005)


def test_the_p_value_of_a_mean_is_that_of_shuffling_rows():
    a, b = [0, 1, 1, 2, 5, 9, 4], [0, 0, 1, 0, 2]
    exact = stats.permutation_test((a, b), lambda a, b: abs(np.mean(a) - np.mean(b)), alternative="greater")
    result = FairnessAnalyzer(1).mae_parity_difference(
        [0] * 12, a + b, ["a"] * 7 + ["b"] * 5, ci_samples=50_000
    )
    assert result.p_value == pytest.approx(exact.pvalue, abs=0.006)
    assert result.effect_size == pytest.approx(stats.ttest_ind(a, b).statistic * math.sqrt(1 / 7 + 1 / 5))


def test_a_noisy_small_group_does_not_drown_a_plain_gap():
    weight = [5500, 4500, 5000, 5000, 15, 15]
    assert (
        FairnessAnalyzer().demographic_parity_difference([1, 0] * 3, list("aabbcc"), weight=weight).p_value
        < 0.005
    )


@pytest.mark.parametrize(
    "design",
    ["6 × 100, equal", "2000 and 40, unequal", "rare, 4 × 1000, equal", "3 groups in 4 strata, equal"],
)
def test_coverage_in_a_short_simulation(design):
    held, widths = coverage.simulate(coverage.DESIGNS[design], 150)
    # In 150 draws, an interval with 95% coverage falls under 0.89 about once in a thousand.
    assert min(held.values()) >= 0.89, held
    assert np.mean(list(held.values())) >= 0.95
    assert max(widths.values(), default=0) <= coverage.WIDTH


def test_the_subgroup_search_is_corrected_for_itself():
    held, alarms = coverage.simulate_search(200)
    assert held >= 0.94
    assert 0 < alarms <= 0.09
