"""`TunedReweighting`: cost-sensitive weights, searched until a model meets the policy."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.core.metric_registry import DEFAULT_METRIC, one_rule, resolve_metric
from fairpipe.fairness.core.pipeline_config import DEFAULT_THRESHOLD, Training
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import Names
from fairpipe.fairness.models.columns import as_feature, find_column, is_numeric
from fairpipe.fairness.models.formats.skops_files import PUBLIC_MODULE
from fairpipe.fairness.predictions.counting.labels import binary_labels
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.training.cutoffs import cut_for, decided, folds, remembers, scores_of
from fairpipe.fairness.training.features import FeaturePlan
from fairpipe.fairness.training.fitting import encoded, fitting, make_estimator
from fairpipe.fairness.training.mitigation.aim import MARGIN, Aim
from fairpipe.fairness.training.mitigation.goal import Goal
from fairpipe.fairness.training.mitigation.goal_search import Search
from fairpipe.fairness.training.mitigation.reweighting import Reweighter, Weights
from fairpipe.fairness.training.mitigation.transformer_inputs import Bins, feature_columns, labels_of

_SAMPLE_ROWS, _SAMPLE_CELLS = 30_000, 10_000_000


class TunedReweighting(Reweighter):
    """Weigh each group's positive and negative rows so that the model trained on them meets a policy.

    A weight can be negative: train that row on the opposite label, with the weight's size. After `fit`,
    `estimator.fit(X, tuner.labels_, sample_weight=abs(tuner.sample_weight_))` is that model.

    `metric` and `threshold` take the place of the audit's policy. `margin` is in standard errors.
    `estimator` is a scikit-learn classifier; in an audit it is the one that is trained.
    """

    def __init__(
        self,
        sensitive: str | Sequence[str],
        label: str | None = None,
        *,
        features: Sequence[str] | None = None,
        metric: str | None = None,
        threshold: float | None = None,
        margin: float = MARGIN,
        signed: bool = True,
        estimator: Any = None,
        aim: Aim | None = None,
        positive_label: Names | None = None,
        random_state: int = 42,
        bins: Bins | None = None,
    ) -> None:
        self.sensitive = sensitive
        self.label = label
        self.features = features
        self.metric = metric
        self.threshold = threshold
        self.margin = margin
        self.signed = signed
        self.estimator = estimator
        self.aim = aim
        self.positive_label = positive_label
        self.random_state = random_state
        self.bins = bins

    __module__ = PUBLIC_MODULE
    max_weight = None

    def fit(self, X: pd.DataFrame, y: Any = None, sample_weight: Weights | None = None) -> "TunedReweighting":
        """Search on the rows of `X`. `sample_weight` holds the weights that these will be multiplied by."""
        self._earlier = sample_weight
        try:
            return super().fit(X, y)
        finally:
            del self._earlier

    def check_params(self) -> None:
        super().check_params()
        margin: object = self.margin
        if not (isinstance(margin, Real) and 0 <= float(margin) <= 10):
            raise ConfigError(f"margin is a number of standard errors, from 0 to 10, but is {margin!r}.")
        if self.signed not in (True, False):
            raise ConfigError(f"signed should be true or false, but is {self.signed!r}.")
        self._aim().rules()

    def findings(self) -> Report:
        """The models that were tried, and what a reader must know of the choice."""
        return self.findings_

    def _aim(self) -> Aim:
        if self.aim and self.metric is None and self.threshold is None:
            return self.aim
        metric = self.metric or (self.aim.rules()[0].metric if self.aim else DEFAULT_METRIC)
        if self.threshold is None and resolve_metric(metric).bound == "min":
            raise ConfigError(f"{metric} needs its minimum. Set 'threshold'.")
        policy = one_rule(metric, DEFAULT_THRESHOLD if self.threshold is None else self.threshold)
        return self.aim.model_copy(update={"policy": policy}) if self.aim else Aim(policy=policy)

    def _weigh(self, groups: pd.DataFrame, X: pd.DataFrame, y: Any) -> Weights:
        if y is None and self.label is None:
            raise ConfigError(
                "TunedReweighting needs the labels. Set training.target_column or 'label', or pass y."
            )
        given = X[find_column(X, str(self.label), "label")] if y is None else labels_of(y, X)
        labels = binary_labels(given, self.label or "y", self.positive_label)
        if set(np.unique(labels)) != {0, 1}:
            raise DataError(
                "TunedReweighting needs labels of two classes, with no blanks. Mend or remove the rest."
            )
        goal = Goal(groups, labels, self._aim())
        estimator = self.estimator
        if estimator is None:
            estimator = make_estimator(Training(target_column=""), True, self.random_state)
        matrix = self._matrix(X, [*groups.columns, self.label, given.name], estimator)
        learner = _Learner(clone(estimator), matrix, goal, self)
        search = Search(goal, learner.decide, learner.membership, self.margin)
        weights = learner.weights(search.chosen.gains)
        self.labels_ = np.where(weights < 0, 1 - labels, labels)
        self.findings_ = search.findings()
        if flipped := int((weights < 0).sum()):
            message = (
                f"Signed weights were used: {flipped:,} of {len(weights):,} training rows have a negative "
                "weight, and so teach the model the opposite of their label. Its scores are not "
                "probabilities of the outcome."
            )
            self.findings_ = self.findings_.extended(
                warnings=[Notice(code="signed_weights", message=message)]
            )
        return weights

    def _matrix(self, X: pd.DataFrame, spared: list[Any], estimator: Any) -> Any:
        if self.features is None:
            names = [name for name in feature_columns(X, None, spared)[0] if is_numeric(X[name])]
        else:
            names = [find_column(X, name, "features") for name in self.features]
        if not names:
            raise DataError(
                "TunedReweighting has no numeric column to learn from. List some under 'features'."
            )
        rows = pd.DataFrame({str(name): as_feature(X[name]) for name in names}, copy=False)
        numeric = tuple(name for name in map(str, names) if rows[name].dtype.kind == "f")
        text = tuple(name for name in map(str, names) if name not in numeric)
        return encoded(
            rows, FeaturePlan(numeric=numeric, categorical=text, target="", sensitive=()), estimator
        )[1]


class _Learner:
    """The estimator, fitted again and again on one encoded matrix."""

    def __init__(self, estimator: Any, matrix: Any, goal: Goal, tuner: TunedReweighting) -> None:
        self.estimator, self.matrix, self.goal = estimator, matrix, goal
        self.signed, self.seed = tuner.signed, tuner.random_state
        self.earlier = np.ones(len(goal.cell)) if tuner._earlier is None else tuner._earlier
        self.remembers: bool | None = None
        self.decision = goal.aim.decision
        if self.decision.select_rate is not None:
            cutoff = cut_for(self._answers(goal.gains), self.decision.share_of_ones)
            goal.cut_at(np.clip(cutoff if hasattr(estimator, "predict_proba") else expit(cutoff), 0.01, 0.99))

    def weights(self, gains: Floats) -> Weights:
        # The cut-off already gives each label that a model learns its gain, so a weight supplies the rest.
        weights = (gains * self.goal.sign / np.abs(2 * ((gains > 0) - self.goal.cutoff)))[self.goal.cell]
        weights = weights if self.signed else np.maximum(weights, 0)
        return np.asarray(weights / (np.abs(weights).mean() or 1))

    def decide(self, gains: Floats) -> Any:
        answers = self._answers(gains)
        return decided(answers, self.decision) if self.decision.given else answers

    def _answers(self, gains: Floats) -> Any:
        """The training rows' scores where the config sets the decision, and otherwise their decisions."""
        weights = self.weights(gains) * self.earlier
        labels = self.goal.label[self.goal.cell] ^ self.decision.lower_is_better ^ (weights < 0)

        def fitted_on(rows: Any) -> Any:
            if len(taught := np.unique(labels[rows][weights[rows] != 0])) < 2:
                return lambda matrix: np.full(matrix.shape[0], taught.sum())
            with fitting(type(self.estimator).__name__):
                model = clone(self.estimator).fit(
                    self.matrix[rows], labels[rows], sample_weight=np.abs(weights[rows])
                )
            if self.remembers is None:
                self.remembers = remembers(model, self.matrix)
            return partial(scores_of, model) if self.decision.given else model.predict

        if not self.remembers:
            predict = fitted_on(slice(None))
            if not self.remembers:
                return predict(self.matrix)
        decisions = np.empty(len(labels))
        for fit, held_out in folds(self.goal.cell, self.seed):
            decisions[held_out] = fitted_on(fit)(self.matrix[held_out])
        return decisions

    def membership(self) -> Floats:
        goal = self.goal
        size = min(len(goal.cell), _SAMPLE_ROWS, _SAMPLE_CELLS // max(len(goal.n), self.matrix.shape[1]))
        rows = np.random.default_rng(self.seed).permutation(len(goal.cell))[:size]
        sample = self.matrix[rows].toarray() if sparse.issparse(self.matrix) else self.matrix[rows]
        cells = (goal.cell[rows, None] == np.arange(len(goal.n))).astype(float)
        if hasattr(self.estimator, "decision_function") and not self.remembers:
            return np.asarray(Ridge().fit(sample, cells).predict(sample))
        seed = self.seed and self.seed % 2**32
        forest = RandomForestRegressor(
            30, min_samples_leaf=20, max_features=0.3, max_samples=0.5, random_state=seed
        )
        return np.asarray(forest.fit(sample, cells).predict(sample))
