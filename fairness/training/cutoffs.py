"""Fitting an estimator to encoded rows, and making it decide at a cut-off or select a share of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier

from fairpipe.fairness.models.decision import DecisionRule
from fairpipe.fairness.stats.estimates import Floats

Labels = NDArray[np.int8]
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Examples:
    """Encoded rows, dense or sparse, with the labels and weights that an estimator is given."""

    matrix: Any
    y: Labels
    weights: Floats | None = None

    def __getitem__(self, rows: Rows) -> "Examples":
        return Examples(self.matrix[rows], self.y[rows], None if self.weights is None else self.weights[rows])

    def weighed(self, weights: Floats) -> "Examples":
        """With these weights too. A row with a negative one is learnt with the opposite label."""
        weights = weights if self.weights is None else weights * self.weights
        return Examples(self.matrix, self.y ^ (weights < 0), np.abs(weights))

    def fit(self, estimator: Any) -> Any:
        weighted = {} if self.weights is None else {"sample_weight": self.weights}
        return estimator.fit(self.matrix, self.y, **weighted)


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def scores_of(fitted: Any, matrix: Any) -> Floats:
    """The chance of a 1, or else the margin."""
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(matrix)[:, 1], dtype=float)
    return np.asarray(fitted.decision_function(matrix), dtype=float)


def remembers(fitted: Any, matrix: Any) -> bool:
    """Whether a model can decide its training rows unlike new ones, so that they must be judged in folds."""
    return not hasattr(fitted, "coef_") or matrix.shape[0] < 20 * matrix.shape[1]


def folds(strata: NDArray[np.integer[Any]], seed: int) -> Iterator[tuple[Rows, Rows]]:
    """Three times the rows to fit on and the rows to decide, each with its share of every stratum."""
    order = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    fold = np.argsort(order) % 3
    for number in range(3):
        yield np.flatnonzero(fold != number), np.flatnonzero(fold == number)


def scores_as_new(fitted: Any, examples: Examples, strata: NDArray[np.integer[Any]], seed: int) -> Floats:
    """The scores of a model's training rows, as new rows like them would get."""
    scores = scores_of(fitted, examples.matrix)
    for fit, held_out in folds(strata, seed) if remembers(fitted, examples.matrix) else ():
        scores[held_out] = scores_of(examples[fit].fit(clone(fitted)), examples.matrix[held_out])
    return scores


def cut_for(scores: Floats, share: float) -> float:
    """The cut-off that this share of the scores reach, as nearly as ties allow. It lies between two."""
    distinct, sizes = np.unique(scores, return_counts=True)
    if len(distinct) == 1:
        return float(distinct[0])
    below = int(np.argmin(np.abs(1 - sizes.cumsum()[:-1] / len(scores) - share)))
    return float(distinct[below : below + 2].mean())


def with_cutoff(fitted: Any, examples: Examples, decision: DecisionRule, seed: int) -> Any:
    """The estimator with a fixed cut-off, so that no row's decision depends on the rows beside it."""
    if not decision.given:
        return fitted
    if (cutoff := decision.cutoff) is None:
        cutoff = cut_for(scores_as_new(fitted, examples, examples.y, seed), decision.share_of_ones)
    fixed = FixedThresholdClassifier(FrozenEstimator(fitted), threshold=cutoff)
    return fixed.fit(examples.matrix, examples.y)
