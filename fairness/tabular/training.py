"""Training a classifier with its preprocessing, and keeping it as a skops file.

A model is made of scikit-learn and NumPy parts only, so it loads where fairpipe is not installed.
"""

import importlib
import logging
import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fairpipe.fairness.config import Training
from fairpipe.fairness.errors import ConfigError, DataError, MissingFileError, listed, suggest
from fairpipe.fairness.results import Notice
from fairpipe.fairness.tabular.columns import ROW, SCORE, Y_PRED, Y_TRUE
from fairpipe.fairness.tabular.features import MAX_CATEGORIES, FeaturePlan, group_names

log = logging.getLogger("fairpipe")

ESTIMATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "logistic_regression": ("sklearn.linear_model.LogisticRegression", {"max_iter": 1000}),
    "gradient_boosting": ("sklearn.ensemble.HistGradientBoostingClassifier", {}),
    "random_forest": ("sklearn.ensemble.RandomForestClassifier", {"min_samples_leaf": 5}),
}
TRUSTED_TYPES = frozenset(
    {
        "numpy.dtype",
        "numpy.require",
        "numpy.strings.strip",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.tree._tree.Tree",
    }
)
"""What our models hold beyond the types that skops trusts by itself."""
# How a blank prints, and the words that pandas.read_csv reads as one: encoded alike, whatever the reader.
_BLANKS = ["nan", "NaN", "NaT", "None", "<NA>", "NA", "N/A", "n/a", "#N/A", "null", "NULL"]


def check_training(training: Training, weighted: bool) -> None:
    """Refuse an unknown estimator or parameter, or one that cannot take weights, before any work."""
    _estimator(training, weighted, 0)


def train(
    train: pd.DataFrame,
    plan: FeaturePlan,
    training: Training,
    weights: NDArray[np.float64] | None,
    random_state: int,
) -> Pipeline:
    """Fit a model on prepared training rows. It predicts on raw rows."""
    estimator = _estimator(training, weights is not None, random_state)
    if weights is not None and len(weights) != len(train):
        raise DataError(
            f"there are {len(weights):,} weights for {len(train):,} training rows. Give one each."
        )
    model = Pipeline([("prepare", _preprocessing(train, plan, estimator)), ("classify", estimator)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            extra = {} if weights is None else {"classify__sample_weight": weights}
            model.fit(train[plan.features], train[plan.target].to_numpy(), **extra)
        except (ValueError, TypeError) as error:
            raise ConfigError(
                f"{training.estimator} could not be fitted: {_first_line(error)}. Check training.params."
            ) from None
    for warning in caught:
        log.debug("%s: %s", training.estimator, _first_line(warning.message))
    model.converged_ = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
    return model


def training_notices(model: Pipeline) -> list[Notice]:
    """What a report must say about how the fit went."""
    message = "Training stopped before it converged. Raise max_iter in training.params."
    return [] if model.converged_ else [Notice(code="not_converged", message=message)]


def predict(model: Pipeline, test: pd.DataFrame, plan: FeaturePlan) -> pd.DataFrame:
    """The groups, labels, decisions and (where the model has them) probabilities of prepared rows."""
    rows = test[plan.features]
    found = {ROW: test[ROW], Y_TRUE: test[plan.target], Y_PRED: model.predict(rows).astype(np.int8)}
    if hasattr(model, "predict_proba"):
        found[SCORE] = model.predict_proba(rows)[:, 1].astype(float)
    return group_names(test).assign(**found)


def dump_model(model: Pipeline) -> bytes:
    """The model as a skops file."""
    from skops.io import dumps
    from skops.io.exceptions import UnsupportedTypeException

    try:
        return bytes(dumps(model))
    except (UnsupportedTypeException, TypeError) as error:
        raise ConfigError(
            f"the model cannot be saved with skops: {_first_line(error)}. Choose another training.estimator."
        ) from None


def load_model(source: bytes | str | PathLike[str], trusted: Iterable[str] = ()) -> Pipeline:
    """Load a skops file. Types beyond fairpipe's own estimators' must be named in `trusted`."""
    from skops.io import get_untrusted_types, loads

    name = "the model" if isinstance(source, bytes) else str(source)
    try:
        data = source if isinstance(source, bytes) else Path(source).read_bytes()
        needed = get_untrusted_types(data=data)
        if not (unknown := sorted(set(needed) - TRUSTED_TYPES - set(trusted))):
            return loads(data, trusted=needed)
    except FileNotFoundError:
        raise MissingFileError(f"{name} does not exist. Check the path of the model.") from None
    except Exception as error:  # A damaged archive can fail in any of skops' loaders.
        raise DataError(
            f"{name} cannot be loaded: {_first_line(error)}. Give an intact skops file."
        ) from None
    raise DataError(
        f"{name} holds untrusted types: {str(unknown)[:500]}. If you trust them, pass them as trusted=."
    )


def trusted_types(model: Pipeline) -> list[str]:
    """The types to name to skops or MLflow when loading a model that was trained here."""
    from skops.io import get_untrusted_types

    return list(get_untrusted_types(data=dump_model(model)))


def _preprocessing(train: pd.DataFrame, plan: FeaturePlan, estimator: Any) -> ColumnTransformer:
    impute = SimpleImputer(strategy="median", keep_empty_features=True)
    parts = [("numbers", Pipeline([("impute", impute), ("scale", StandardScaler())]), list(plan.numeric))]
    for number, name in enumerate(plan.categorical):
        counts = train[name].value_counts().drop(_BLANKS, errors="ignore")
        common = sorted(counts.index[:MAX_CATEGORIES]) or [""]
        steps = [
            # Raw rows may bring a text column as objects, categories, numbers or all blanks.
            ("as_text", FunctionTransformer(np.require, kw_args={"dtype": "U"})),
            ("strip", FunctionTransformer(np.strings.strip)),
            ("encode", OneHotEncoder(categories=[common], handle_unknown="ignore")),
        ]
        parts.append((f"text_{number}", Pipeline(steps), [name]))
    sparse = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse
    return ColumnTransformer(parts, sparse_threshold=0.3 if sparse else 0)


def _estimator(training: Training, weighted: bool, random_state: int) -> Any:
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
    except (ImportError, AttributeError, TypeError) as error:
        raise ConfigError(
            f"training.estimator {name!r} cannot be used: {_first_line(error)}. "
            f"Give the import path of an installed classifier, or one of {listed(ESTIMATORS)}."
        ) from None
    if hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).estimator_type not in (
        "classifier",
        None,
    ):
        raise ConfigError(f"training.estimator {name!r} is not a classifier. Choose one that is.")
    if weighted and not has_fit_parameter(estimator, "sample_weight"):
        raise ConfigError(
            f"training.estimator {name!r} cannot take sample weights, so the pipeline would have no effect. "
            f"Choose one that can, such as {listed(ESTIMATORS)}."
        )
    accepted = estimator.get_params()
    for key in training.params:
        if key not in accepted:
            raise ConfigError(f"training.params: {name} has no parameter {key!r}. {suggest(key, accepted)}")
    seed = {"random_state": random_state % 2**32} if "random_state" in accepted else {}
    return estimator.set_params(**defaults | seed | training.params)


def _first_line(error: object) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".:")[:300]
