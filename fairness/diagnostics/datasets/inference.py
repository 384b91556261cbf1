"""The components' distances, intervals and permutation tests.

Independent rows are shuffled as counts in bins, so a test costs nothing per row. The bins ignore the groups,
which keeps the test exact. An LLM audit's replies are shuffled as its design says: names, not replies.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from fairpipe.fairness.core.results import Interval
from fairpipe.fairness.stats.estimates import Estimates, Floats, divide, mean_estimates, z_value
from fairpipe.fairness.stats.intervals import affordable
from fairpipe.fairness.stats.matched import Design
from fairpipe.fairness.stats.permutation import Sample, mean_of, p_value, shuffled

LEVEL = 0.95
"""Of the construction slots' intervals."""
_BINS = 64


def wasserstein(first: Floats, second: Floats) -> float:
    """The area between two sorted samples' distribution functions. SciPy's would sort both again per pair."""
    both = np.concatenate([first, second])
    order = np.argsort(both, kind="stable")  # Two sorted runs, so this only merges.
    # Whole numbers, so that equal distributions are exactly 0 apart.
    lead = np.cumsum(np.where(order[:-1] < len(first), len(second), -len(first)))
    return float((np.abs(lead) / (len(first) * len(second)) * np.diff(both[order])).sum())


def binned(scores: Floats) -> tuple[Any, Floats]:
    """Each score's bin, and each bin's mean. Edges by rank follow the bulk, and by width the tails."""
    edges = np.unique(scores)
    if len(edges) > 2 * _BINS:
        steps = np.linspace(0, 1, _BINS, endpoint=False)
        edges = np.union1d(np.quantile(scores, steps), edges[0] + steps * np.ptp(edges))
    place = np.searchsorted(edges, scores, side="right") - 1
    counts = np.bincount(place)
    return (np.cumsum(counts > 0) - 1)[place], np.bincount(place, scores)[counts > 0] / counts[counts > 0]


def _table(owner: Any, scores: Floats) -> tuple[Floats, Floats]:
    place, values = binned(scores)
    cells = np.bincount(owner * len(values) + place, minlength=(owner.max() + 1) * len(values))
    return cells.reshape(-1, len(values)).astype(float), values


def means_of(samples: Sequence[Floats], extremes: Interval) -> Estimates:
    """Each sample's mean, with one unseen value at each of the `extremes`, lest equal values look certain."""
    n, sums, squares = np.array([(len(s), s.sum(), len(s) * s.var()) for s in samples]).T[..., None]
    low, high = (np.full(len(samples), end) for end in extremes)
    return mean_estimates(n, sums, squares, np.ones(1), lambda _: (low, high))


def mean_with_interval(
    values: Any, extremes: Interval, limits: Interval = (-math.inf, math.inf)
) -> dict[str, Any]:
    """A result's `value` and `ci`, taking the values as independent draws. One value has no interval."""
    values = np.asarray(values, dtype=float)
    mean = math.fsum(values) / len(values)
    if len(values) < 2:
        return {"value": mean}
    low, high = np.ravel(means_of([values], extremes).interval(z_value(LEVEL))).tolist()
    return {"value": mean, "ci": (max(limits[0], low), min(limits[1], high))}


def mean_gap_test(group: Any, scores: Floats, draws: int, seed: int) -> dict[str, Any]:
    table, values = _table(group, scores - scores.mean())
    draws = affordable(draws, table.size)
    sample = Sample(table[:, None], mean_of(values, np.ones(1)))
    contrasts = sample.contrasts(np.random.default_rng(seed), draws)
    return {"p_value": p_value(contrasts[0], contrasts[1:]), "permutations": draws}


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


def wasserstein_test(
    group: Any, scores: Floats, design: Design | None, draws: int, seed: int
) -> tuple[dict[str, Any], Floats]:
    """The test, and the distances that shuffled groups show: never 0, however alike they are."""
    table, values = _table(design.unit if design else group, scores)
    distances = []

    def statistic(tables: Floats) -> Floats:
        plain, scaled = _widest(tables, values)
        distances.append(plain[1:])
        return scaled

    if design is None:
        draws = affordable(draws, table.size)
        shuffles = np.array([rows for _, rows in sorted(shuffled(table, np.random.default_rng(seed), draws))])
        scaled = statistic(np.concatenate([table[:, None], shuffles], axis=1))
        test = {"p_value": p_value(scaled[0], scaled[1:]), "permutations": draws}
    else:
        groups = range(group.max() + 1)
        test = design.test(
            lambda dealt: statistic(np.array([(dealt == g) @ table for g in groups])), draws, seed
        )
    return {**test, "no_effect_baseline": float(distances[-1].mean())}, distances[-1]


def sign_flip_test(differences: Floats, draws: int, seed: int) -> float:
    """Whether the differences lean one way: each pair's two roles are swapped at random."""
    place, sizes = binned(np.abs(differences))
    counts, sizes = np.bincount(place), divide(sizes, sizes.max(), 0.0)
    flipped = 2 * np.random.default_rng(seed).binomial(counts, 0.5, (draws, len(counts))) - counts
    observed = float(np.bincount(place, np.sign(differences)) @ sizes)
    return p_value(abs(observed), np.abs(flipped @ sizes))
