"""Making a fitted estimator decide as the config says: at a cut-off, or by selecting a share of the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from fairpipe.fairness.models.decision import Decision
from fairpipe.fairness.stats.estimates import Floats


def scores_of(fitted: Any, matrix: Any) -> Floats:
    """The chance of a 1, or else the margin."""
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(matrix)[:, 1], dtype=float)
    return np.asarray(fitted.decision_function(matrix), dtype=float)


def remembers(fitted: Any, matrix: Any) -> bool:
    """Whether a model can decide its training rows unlike new ones, so that they must be judged in folds."""
    return not hasattr(fitted, "coef_") or matrix.shape[0] < 20 * matrix.shape[1]


def folds(strata: Any, random_state: int) -> Iterator[tuple[Any, Any]]:
    """Three times the rows to fit on and the rows to decide, each with its share of every stratum."""
    fold = np.empty(len(strata), dtype=int)
    fold[np.lexsort((np.random.default_rng(random_state).random(len(strata)), strata))] = (
        np.arange(len(strata)) % 3
    )
    for number in range(3):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def scores_as_new(fitted: Any, matrix: Any, y: Any, weights: Any, strata: Any, seed: int) -> Floats:
    """The scores of a model's training rows, as new rows like them would get."""
    scores = scores_of(fitted, matrix)
    for fit, held_out in folds(strata, seed) if remembers(fitted, matrix) else ():
        weighted = {} if weights is None else {"sample_weight": weights[fit]}
        scores[held_out] = scores_of(clone(fitted).fit(matrix[fit], y[fit], **weighted), matrix[held_out])
    return scores


def cut_for(scores: Floats, share: float) -> float:
    """The cut-off that this share of the scores reach, as nearly as ties allow. It lies between two."""
    distinct, sizes = np.unique(scores, return_counts=True)
    if len(distinct) == 1:
        return float(distinct[0])
    below = int(np.argmin(np.abs(1 - sizes.cumsum()[:-1] / len(scores) - share)))
    return float(distinct[below : below + 2].mean())


def decided(scores: Floats, decision: Decision) -> NDArray[np.bool_]:
    return scores >= (decision.cutoff or cut_for(scores, decision.share_of_ones))


def with_cutoff(fitted: Any, matrix: Any, y: Any, weights: Any, decision: Decision, seed: int) -> Any:
    """The estimator with a fixed cut-off, so that no row's decision depends on the rows beside it."""
    if not decision.given:
        return fitted
    cutoff = decision.cutoff or cut_for(
        scores_as_new(fitted, matrix, y, weights, y, seed), decision.share_of_ones
    )
    return FixedThresholdClassifier(FrozenEstimator(fitted), threshold=cutoff).fit(matrix, y)
