"""Distances between groups' scores, and permutation tests of them.

Independent rows are shuffled as counts in bins, so a test costs nothing per row. The bins ignore the groups,
which keeps the test exact. A matched design's replies are shuffled as it says: names, not replies.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fairpipe.fairness.stats.estimates import Floats, Ints, crosstab, divide
from fairpipe.fairness.stats.intervals import affordable
from fairpipe.fairness.stats.matched import MatchedDesign
from fairpipe.fairness.stats.permutation import OutcomeCounts, PermutationTest, mean_of, p_value, shuffled

_BINS = 64


def wasserstein(first: Floats, second: Floats) -> float:
    """The area between two sorted samples' distribution functions. SciPy's would sort both again per pair."""
    both = np.concatenate([first, second])
    order = np.argsort(both, kind="stable")  # Two sorted runs, so this only merges.
    # Whole numbers, so that equal distributions are exactly 0 apart.
    lead = np.cumsum(np.where(order[:-1] < len(first), len(second), -len(first)))
    return float((np.abs(lead) / (len(first) * len(second)) * np.diff(both[order])).sum())


def _binned(scores: Floats) -> tuple[Ints, Floats]:
    """Each score's bin, and each bin's mean. Edges by rank follow the bulk, and by width the tails."""
    edges = np.unique(scores)
    if len(edges) > 2 * _BINS:
        steps = np.linspace(0, 1, _BINS, endpoint=False)
        edges = np.union1d(np.quantile(scores, steps), edges[0] + steps * np.ptp(edges))
    place = np.searchsorted(edges, scores, side="right") - 1
    counts = np.bincount(place)
    return (np.cumsum(counts > 0) - 1)[place], np.bincount(place, scores)[counts > 0] / counts[counts > 0]


def _table(owner: Ints, scores: Floats) -> tuple[Floats, Floats]:
    place, values = _binned(scores)
    return crosstab(owner, place), values


def _stacked(samples: Sequence[Floats]) -> tuple[Ints, Floats]:
    return np.repeat(np.arange(len(samples)), list(map(len, samples))), np.concatenate(samples)


def mean_gap_test(samples: Sequence[Floats], draws: int, seed: int) -> PermutationTest:
    """Test the largest gap between two independent samples' means."""
    group, scores = _stacked(samples)
    table, values = _table(group, scores - scores.mean())
    outcomes = OutcomeCounts(table[:, None], mean_of(values, np.ones(1)))
    return PermutationTest.of(outcomes.contrasts(np.random.default_rng(seed), affordable(draws, table.size)))


def _widest(tables: Floats, values: Floats) -> tuple[Floats, Floats]:
    """From counts by group, draw and bin: each draw's largest distance, plain and scaled by its noise.

    Unscaled, the noise of one small group would drown a plain gap between two large ones.
    """
    sizes = tables.sum(axis=-1)
    below, widths = (tables.cumsum(axis=-1) / sizes[..., None])[..., :-1], np.diff(values)
    plain = scaled = np.zeros(tables.shape[1])
    for a, b in combinations(range(len(tables)), 2):
        distance = np.abs(below[a] - below[b]) @ widths
        plain = np.maximum(plain, distance)
        scaled = np.maximum(scaled, distance / np.sqrt(1 / sizes[a] + 1 / sizes[b]))
    return plain, divide(scaled, np.ptp(values), 0.0)


def wasserstein_test(samples: Sequence[Floats], draws: int, seed: int) -> tuple[PermutationTest, Floats]:
    """The test, and the distances that shuffled groups show: never 0, however alike they are."""
    table, values = _table(*_stacked(samples))
    shuffles = sorted(shuffled(table, np.random.default_rng(seed), affordable(draws, table.size)))
    plain, scaled = _widest(np.concatenate([table[:, None], [rows for _, rows in shuffles]], axis=1), values)
    return PermutationTest.of(scaled), plain[1:]


def matched_wasserstein_test(
    design: MatchedDesign, scores: Floats, draws: int, seed: int
) -> tuple[PermutationTest, Floats]:
    """The same for the replies of a matched design."""
    table, values = _table(design.unit, scores)
    groups, distances = range(design.group.max() + 1), []

    def statistic(dealt: Ints) -> Floats:
        plain, scaled = _widest(np.array([(dealt == group) @ table for group in groups]), values)
        distances.append(plain[1:])
        return scaled

    return design.test(statistic, draws, seed), distances[-1]


def sign_flip_test(differences: Floats, draws: int, seed: int) -> float:
    """Whether the differences lean one way: each pair's two roles are swapped at random."""
    place, sizes = _binned(np.abs(differences))
    counts, sizes = np.bincount(place), divide(sizes, sizes.max(), 0.0)
    flipped = 2 * np.random.default_rng(seed).binomial(counts, 0.5, (draws, len(counts))) - counts
    observed = float(np.bincount(place, np.sign(differences)) @ sizes)
    return p_value(abs(observed), np.abs(flipped @ sizes))
