"""The parts of a model that an audit trains: the estimator that the config names, and its preprocessing.

A weighted model is made of scikit-learn and NumPy parts only, so it loads where fairpipe is not installed.
"""

import importlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import vstack
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fairpipe.fairness.core.errors import (
    ConfigError,
    FairpipeError,
    listed,
    suggest,
)
from fairpipe.fairness.core.pipeline_config import Training
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.arrow.arrays import release_memory
from fairpipe.fairness.data.cells.blanks import PANDAS_BLANKS
from fairpipe.fairness.models.estimators import EstimatorPredictor, estimator_type
from fairpipe.fairness.models.number_spellings import NumberSpelling
from fairpipe.fairness.models.own_code import first_line, how_to_install
from fairpipe.fairness.predictions.columns import ROW, SCORE, SURVEY_WEIGHT, UNIT, Y_PRED, Y_TRUE
from fairpipe.fairness.training.features import MAX_CATEGORIES, FeaturePlan, group_names

ESTIMATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "logistic_regression": ("sklearn.linear_model.LogisticRegression", {"max_iter": 1000}),
    "gradient_boosting": ("sklearn.ensemble.HistGradientBoostingClassifier", {}),
    "random_forest": ("sklearn.ensemble.RandomForestClassifier", {"min_samples_leaf": 5}),
}
_BATCH_ROWS = 50_000


def check_training(training: Training, weighted: bool) -> None:
    """Refuse an unknown estimator or parameter, or one that does not fit the method, before any work."""
    estimator = make_estimator(training, weighted or training.method == "reductions", 0)
    if hasattr(estimator, "predict_proba"):
        return
    if training.method == "thresholds":
        raise ConfigError(
            f"thresholds need probabilities, which {training.estimator} does not give. Choose another."
        )
    if training.cutoff or (training.select_rate and not hasattr(estimator, "decision_function")):
        raise ConfigError(
            f"{training.estimator} gives no probabilities to cut. Choose another estimator"
            + (", or set training.select_rate." if hasattr(estimator, "decision_function") else ".")
        )


def make_estimator(training: Training, weighted: bool, random_state: int) -> Any:
    name = training.estimator
    path, defaults = ESTIMATORS.get(name, (name, {}))
    module, _, attribute = path.replace(":", ".").rpartition(".")
    if not module:
        hint = suggest(name, ESTIMATORS)
        raise ConfigError(f"training.estimator {name!r} is neither a known name nor an import path. {hint}")
    try:
        kind = getattr(importlib.import_module(module), attribute)
        # Checked before the call, so that a config cannot run just any function.
        if not (isinstance(kind, type) and all(hasattr(kind, m) for m in ("fit", "predict", "get_params"))):
            raise TypeError("it is not a scikit-learn estimator")
        estimator = kind()
    except (ImportError, AttributeError, TypeError, SyntaxError) as error:
        remedy = f"Give the import path of an installed classifier, or one of {listed(ESTIMATORS)}."
        if isinstance(error, ModuleNotFoundError) and "." not in str(error.name):
            remedy = how_to_install(error.name)
        raise ConfigError(
            f"training.estimator {name!r} cannot be used: {first_line(error)}. {remedy}"
        ) from None
    if estimator_type(estimator) not in ("classifier", None):
        raise ConfigError(f"training.estimator {name!r} is not a classifier. Choose one that is.")
    if weighted and not has_fit_parameter(estimator, "sample_weight"):
        raise ConfigError(
            f"training.estimator {name!r} cannot take sample weights, so the pipeline or the survey's "
            f"weights would have no effect. Choose one that can, such as {listed(ESTIMATORS)}."
        )
    accepted = estimator.get_params()
    for key in training.params:
        if key not in accepted:
            raise ConfigError(f"training.params: {name} has no parameter {key!r}. {suggest(key, accepted)}")
    seed = {"random_state": random_state % 2**32} if "random_state" in accepted else {}
    return estimator.set_params(**defaults | seed | training.params)


def encoded(train: pd.DataFrame, plan: FeaturePlan, estimator: Any) -> tuple[ColumnTransformer, Any]:
    """The fitted preprocessing, and the training rows as it encodes them."""
    prepare = _preprocessing(train, plan, estimator)
    rows = train[plan.features]
    # ColumnTransformer holds its output twice, so it gets the rows a batch at a time.
    first = prepare.fit_transform(rows[:_BATCH_ROWS])
    if len(rows) <= _BATCH_ROWS:
        return prepare, first
    release_memory()
    if plan.numeric:  # The categories are given; only the numbers have more to learn.
        prepare.named_transformers_["numbers"].fit(rows[list(plan.numeric)])
    starts = range(0, len(rows), _BATCH_ROWS)
    parts = (prepare.transform(rows[start : start + _BATCH_ROWS]) for start in starts)
    if prepare.sparse_output_:
        return prepare, vstack(list(parts), format="csr")
    matrix = np.empty((len(rows), first.shape[1]))
    for start, part in zip(starts, parts, strict=True):
        matrix[start : start + _BATCH_ROWS] = part
    return prepare, matrix


@contextmanager
def fitting(name: str) -> Iterator[None]:
    """An estimator's complaints become one error. Its warnings are dropped: see `training_notices`."""
    with warnings.catch_warnings(action="ignore"):
        try:
            yield
        except FairpipeError:
            raise
        except (ValueError, TypeError, OverflowError) as error:
            raise ConfigError(
                f"{name} could not be fitted: {first_line(error)}. Check training.params."
            ) from None


def training_notices(estimator: Any) -> list[Notice]:
    """What a report must say about how the fit went. Warnings cannot tell: threads share their filters."""
    limit, used = getattr(estimator, "max_iter", None) or -1, getattr(estimator, "n_iter_", None)
    # Boosting runs all its iterations by design.
    if used is None or not 0 < limit <= np.max(used) or "Boost" in type(estimator).__name__:
        return []
    message = "Training stopped before it converged. Raise max_iter in training.params."
    return [Notice(code="not_converged", message=message)]


def predict(model: Any, test: pd.DataFrame, plan: FeaturePlan) -> pd.DataFrame:
    """The groups, labels, decisions and (where the model has them) probabilities of prepared rows."""
    predicted, labels = EstimatorPredictor(model, "that was trained").predict(test), test[plan.target]
    found = group_names(test).assign(**{ROW: test[ROW], Y_TRUE: labels.astype("Int8").mask(labels < 0)})
    found = found.join(test.filter([UNIT, SURVEY_WEIGHT]))
    found[Y_PRED] = predicted.decisions.astype(np.int8)
    if predicted.scores is not None:
        found[SCORE] = predicted.scores[:, 1]
    return found


def _preprocessing(train: pd.DataFrame, plan: FeaturePlan, estimator: Any) -> ColumnTransformer:
    impute = SimpleImputer(strategy="median", keep_empty_features=True)
    if plan.spellings.keys() & set(plan.numeric):
        impute = ColumnTransformer(
            [
                (f"number_{number}", make_pipeline(*_reading(plan.spellings.get(name)), impute), [name])
                for number, name in enumerate(plan.numeric)
            ]
        )
    parts = [("numbers", Pipeline([("impute", impute), ("scale", StandardScaler())]), list(plan.numeric))]
    for number, name in enumerate(plan.categorical):
        counts = train[name].value_counts().drop(PANDAS_BLANKS, errors="ignore")
        common = sorted(counts.index[:MAX_CATEGORIES]) or [""]
        steps = [
            # Raw rows may bring a text column as objects, categories, numbers or all blanks.
            ("as_text", _as("U")),
            ("strip", FunctionTransformer(np.strings.strip)),
            ("encode", OneHotEncoder(categories=[common], handle_unknown="ignore")),
        ]
        if name in plan.no_break_spaces:
            spaces = FunctionTransformer(np.strings.replace, kw_args={"old": "\xa0", "new": " "})
            steps.insert(-1, ("spaces", spaces))
        parts.append((f"text_{number}", Pipeline(steps), [name]))
    sparse = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse
    return ColumnTransformer(parts, sparse_threshold=0.3 if sparse else 0)


def _as(dtype: str) -> FunctionTransformer:
    return FunctionTransformer(np.require, kw_args={"dtype": dtype})


def _reading(spelling: NumberSpelling | None) -> Iterator[Any]:
    """Steps from a column as its table writes it, or as numbers, to numbers. Other text stays an error."""
    if spelling is None:
        return
    yield from (_as("U"), FunctionTransformer(np.strings.strip), _as("O"))
    for blank in dict.fromkeys(["", "None", "<NA>", *spelling.blanks]):
        yield SimpleImputer(
            missing_values=blank, strategy="constant", fill_value="nan", keep_empty_features=True
        )
    yield _as("U")
    for old, new in spelling.edits:
        yield FunctionTransformer(np.strings.replace, kw_args={"old": old, "new": new})
    yield _as("float64")
