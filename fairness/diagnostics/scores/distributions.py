"""Groups' scores compared as whole distributions: by the largest area between two of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations
from typing import Any

import numpy as np

from fairpipe.fairness.groups.comparison import Comparison, compare
from fairpipe.fairness.groups.replies import ReplyMeans, ReplySample
from fairpipe.fairness.groups.rows import RowSample, width
from fairpipe.fairness.groups.sample import OwnStatistic, Statistic
from fairpipe.fairness.groups.unit_rows import UnitRows
from fairpipe.fairness.stats.distributions import matched_wasserstein_test, wasserstein, wasserstein_test
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.stats.permutation import PermutationTest


def pairwise(
    names: Sequence[str], key: str, measure: str, found: Sequence[Mapping[str, float]]
) -> dict[str, Any]:
    """The details that list every pair of the sorted `names`, and the first whose `measure` is largest."""
    pairs, largest = list(combinations(names, 2)), max(one[measure] for one in found)
    # Rounding must not decide a tie.
    first = next(
        pair for pair, one in zip(pairs, found, strict=True) if one[measure] >= largest * (1 - 1e-12)
    )
    listing = [{"left_group": a, "right_group": b, **one} for (a, b), one in zip(pairs, found, strict=True)]
    return {key: listing, "argmax_groups": list(first)}


def _largest_area(
    scores: Mapping[str, Floats],
    comparison: Comparison[Any],
    means: Statistic,
    span: float,
    shuffle: Callable[[int, int], tuple[PermutationTest, Floats]],
) -> OwnStatistic:
    """`scores` are sorted, and so are their groups. `means` is the gap between their means."""
    areas = [wasserstein(*both) for both in combinations(scores.values(), 2)]
    found = [{"wasserstein_1": area} for area in areas]
    details = pairwise(list(scores), "pairwise_wasserstein_1", "wasserstein_1", found)
    value, settings = max(areas), comparison.settings
    if not settings.p_values:
        return OwnStatistic(value, details=details)
    test, noise = shuffle(settings.resamples, settings.random_state)
    details["no_effect_baseline"] = float(noise.mean())
    if not means.interval:
        return OwnStatistic(value, None, test, details)
    # The distance is off by no more than the distance between the groups' errors, which shuffles show.
    # They know nothing of scores that were not seen, for which the interval of the means allows.
    arm = float(np.quantile(noise, (1 + settings.ci_level) / 2))
    low, high = max(value - arm, means.interval[0]), min(span, max(value + arm, means.interval[1]))
    return OwnStatistic(value, (min(value, low), max(value, high)), test, details)


class RowDistributions(RowSample):
    """Independent rows. Each group's scores are sorted."""

    def measure(self, comparison: Comparison[Statistic]) -> OwnStatistic:
        scores = {name: self.scores[name] for name in comparison.n_per_group}
        shuffle = partial(wasserstein_test, self.independent(comparison))
        return _largest_area(scores, comparison, super().measure(comparison), width(self.limits), shuffle)

    def put_back(self, comparison: Comparison[Statistic]) -> list[Statistic]:
        """No distance between two distributions is less than that between their means."""
        return [super().measure(comparison.with_small_groups())]

    def furthest(self, first: Sequence[Floats], second: Sequence[Floats]) -> float:
        first, second = ([np.sort(own, kind="stable") for own in side] for side in (first, second))
        return max(wasserstein(first[a], second[b]) for a, b in permutations(range(len(first)), 2))


class UnitDistributions(RowDistributions, UnitRows):
    """Rows that come in units."""


@dataclass(frozen=True, eq=False)
class ReplyDistributions(ReplySample[OwnStatistic]):
    """An LLM audit's replies."""

    means: ReplyMeans

    def measure(self, comparison: Comparison[OwnStatistic]) -> OwnStatistic:
        (scores,) = self.means.scores.values()
        design, used = self.guards.replies.design, self.used(comparison)
        by_group = {
            name: np.sort(scores[used & (design.group == self.names.index(name))])
            for name in sorted(comparison.n_per_group)
        }
        shuffle = partial(matched_wasserstein_test, design[used], scores[used])
        means = compare(self.means, comparison.settings).statistic
        return _largest_area(by_group, comparison, means, width(self.means.limits), shuffle)

    def put_back(self, comparison: Comparison[OwnStatistic]) -> Sequence[Statistic]:
        return self.means.put_back(compare(self.means, comparison.settings))

    def worst(self, comparison: Comparison[OwnStatistic]) -> float:
        """A group's unscored share can move its distribution by that share of the range."""
        shares, span = np.sort(1 - self.sizes / self.planned), width(self.means.limits)
        return min(span, comparison.value + span * float(shares[-2:].sum()))
