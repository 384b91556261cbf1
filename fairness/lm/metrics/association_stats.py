"""The association tests' statistics. A `role` is a member's set: 0 and 1 targets, 2 and 3 attributes."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from fairpipe.fairness.stats.estimates import Floats, divide
from fairpipe.fairness.stats.permutation import p_value

# A spread under this is the rounding of float32 vectors, which an effect size would blow up.
_NO_SPREAD = 1e-7


def directions(vectors: Any) -> Floats:
    return divide(vectors, np.linalg.norm(vectors, axis=-1, keepdims=True))


def contrast(role: Any, weights: Floats, first: int) -> Floats:
    """The weights that give the mean of one set less the mean of the next."""
    one, other = weights * (role == first), weights * (role == first + 1)
    return divide(one, one.sum()) - divide(other, other.sum())


def effect_size(s: Floats, role: Any, weights: Floats) -> tuple[Floats, Floats]:
    """The effect size and the variance of the targets' associations, which lie along the last axis."""
    own = weights * (role < 2)
    variance = divide((s - divide(s @ own, own.sum())[..., None]) ** 2 @ own, own.sum() - 1)
    spread = np.sqrt(np.where(variance > _NO_SPREAD**2, variance, np.nan))
    return s @ contrast(role, weights, 0) / spread, variance


def split_p_value(first: Floats, second: Floats, n_samples: int, seed: int | None) -> float:
    """The share of the splits into sets of these sizes that favour the first as much."""
    both, n, seen = np.concatenate([first, second]), len(first), first.sum() - 1e-12
    if math.comb(len(both), n) <= n_samples:
        return float(np.mean([sum(split) >= seen for split in combinations(both.tolist(), n)]))
    rng = np.random.default_rng(seed)
    return p_value(seen, np.array([rng.permutation(both)[:n].sum() for _ in range(n_samples - 1)]))


def random_effects(effects: Floats, variances: Floats) -> dict[str, Any]:
    """DerSimonian and Laird's combination of the trials that have an effect size."""
    from scipy.special import chdtrc, ndtr

    d, v = effects[np.isfinite(effects)], variances[np.isfinite(effects)] + 1e-10
    if (k := len(d)) < 2:
        undefined = dict.fromkeys(("tau2", "Q", "Q_p", "se", "p"))
        return {"CES": float(d[0]) if k else math.nan, "trials_used": k} | undefined
    w = 1 / v
    q = w @ (d - w @ d / w.sum()) ** 2
    tau2 = max(0.0, (q - (k - 1)) / (w.sum() - w @ w / w.sum()))
    w = 1 / (v + tau2)
    effect, se = w @ d / w.sum(), w.sum() ** -0.5
    p = 2 * ndtr(-abs(effect) / se)
    found = {"CES": effect, "tau2": tau2, "Q": q, "Q_p": chdtrc(k - 1, q), "se": se, "p": p}
    return {key: float(value) for key, value in found.items()} | {"trials_used": k}
