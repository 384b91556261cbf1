"""A scikit-learn classifier, or anything that works as one does, as a `Predictor`."""

import warnings
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.models.classifiers import RandomisedMix
from fairpipe.fairness.models.lineage import lineage_of
from fairpipe.fairness.models.predictor import Kinds, Predicted, Predictor


class EstimatorPredictor(Predictor):
    """It leaves the estimator that it is given unchanged."""

    def __init__(self, estimator: Any, name: str) -> None:
        _check_classifier(estimator, name)
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        if isinstance(last, RandomisedMix):
            # One stream of draws for all the batches. From its seed, each batch would repeat the first's.
            mix = RandomisedMix(last.models, last.shares, np.random.default_rng(last.random_state))
            estimator = mix if estimator is last else _ending_in(estimator, mix)
        self.estimator, lineage, kinds = estimator, lineage_of(estimator, name), _our_kinds(estimator)
        super().__init__(
            name=name,
            classes=list(estimator.classes_),
            has_scores=hasattr(estimator, "predict_proba"),
            columns=[str(column) for column in getattr(estimator, "feature_names_in_", ())],
            n_columns=getattr(estimator, "n_features_in_", None),
            kinds=kinds,
            has_cutoff=isinstance(last, FixedThresholdClassifier | TunedThresholdClassifierCV)
            or bool(lineage and lineage.decision.given),
            is_ours=bool(lineage or kinds),
            lineage=lineage,
        )

    def _predict(self, rows: pd.DataFrame) -> Predicted:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X has feature names")
            decisions = np.asarray(self.estimator.predict(rows)).reshape(len(rows))
            scores = np.asarray(self.estimator.predict_proba(rows), dtype=float) if self.has_scores else None
        return Predicted(decisions, scores)


def estimator_type(estimator: Any) -> str | None:
    """Only scikit-learn's own estimators are sure to say."""
    with suppress(Exception):
        return get_tags(estimator).estimator_type  # type: ignore[no-any-return]
    return None


def _check_classifier(estimator: Any, name: str) -> None:
    if (kind := estimator_type(estimator)) not in ("classifier", None) or not hasattr(estimator, "predict"):
        raise DataError(
            f"the model {name} is a {kind or type(estimator).__name__}, not a classifier. "
            "Write its output to a column, and name that as predictions.score."
        )
    classes = getattr(estimator, "classes_", None)
    if classes is None or any(np.ndim(one) for one in classes):
        raise DataError(
            f"the model {name} has no single list of classes_. Give a classifier that is fitted, "
            "and to one target."
        )


def _ending_in(pipeline: Pipeline, last: Any) -> Pipeline:
    pipeline = copy(pipeline)
    pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], last)]
    return pipeline


def _our_kinds(estimator: Any) -> Kinds:
    """What the preprocessing that fairpipe builds expects, or nothing for another's model."""
    steps = getattr(getattr(estimator, "model", estimator), "named_steps", {})
    parts = getattr(steps.get("prepare"), "transformers", []) if "classify" in steps else []
    if [part[0] for part in parts] != ["numbers", *(f"text_{number}" for number in range(len(parts) - 1))]:
        return {}
    return {name: "number" if part == "numbers" else "text" for part, _, names in parts for name in names}
