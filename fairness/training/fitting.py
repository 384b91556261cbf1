"""Training a classifier with its preprocessing, and keeping it as a skops file.

A weighted model is made of scikit-learn and NumPy parts only, so it loads where fairpipe is not installed.
"""

import importlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import vstack
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fairpipe.fairness.core.errors import (
    ConfigError,
    DataError,
    FairpipeError,
    MissingFileError,
    listed,
    suggest,
)
from fairpipe.fairness.core.pipeline_config import Training
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.arrays import release_memory
from fairpipe.fairness.models.number_spellings import PANDAS_BLANKS, Spelling
from fairpipe.fairness.predictions.columns import ROW, SCORE, Y_PRED, Y_TRUE
from fairpipe.fairness.training.features import MAX_CATEGORIES, FeaturePlan, group_names

ESTIMATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "logistic_regression": ("sklearn.linear_model.LogisticRegression", {"max_iter": 1000}),
    "gradient_boosting": ("sklearn.ensemble.HistGradientBoostingClassifier", {}),
    "random_forest": ("sklearn.ensemble.RandomForestClassifier", {"min_samples_leaf": 5}),
}
TRUSTED_TYPES = frozenset(
    {
        "fairpipe.fairness.training.mitigation.deciders.GroupThresholds",
        "fairpipe.fairness.training.mitigation.deciders.RandomisedMix",
        "fairpipe.fairness.training.mitigation.repair.DisparateImpactRemover",
        "numpy.dtype",
        "numpy.require",
        "numpy.strings.replace",
        "numpy.strings.strip",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.tree._tree.Tree",
    }
)
"""What our models hold beyond the types that skops trusts by itself."""
_DISTRIBUTIONS = {"imblearn": "imbalanced-learn", "sklego": "scikit-lego", "skopt": "scikit-optimize"}
"""Packages that are installed under another name than they are imported by."""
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


def train(
    train: pd.DataFrame,
    plan: FeaturePlan,
    training: Training,
    weights: NDArray[np.float64] | None,
    random_state: int,
) -> Pipeline:
    """Fit a model on prepared training rows. It predicts on raw rows.

    A row with a negative weight is learnt with the opposite label.
    """
    estimator = make_estimator(training, weights is not None, random_state)
    labels, weights = taught(train[plan.target].to_numpy(), weights)
    extra = {} if weights is None else {"sample_weight": weights}
    prepare, matrix = encoded(train, plan, estimator)
    with fitting(training.estimator):
        return Pipeline([("prepare", prepare), ("classify", estimator.fit(matrix, labels, **extra))])


def taught(labels: Any, weights: NDArray[np.float64] | None) -> tuple[Any, NDArray[np.float64] | None]:
    """The labels and weights that an estimator is given for signed weights."""
    if weights is None:
        return labels, None
    if len(weights) != len(labels):
        raise DataError(
            f"there are {len(weights):,} weights for {len(labels):,} training rows. Give one each."
        )
    return labels ^ (weights < 0), np.abs(weights)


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
                f"{name} could not be fitted: {_first_line(error)}. Check training.params."
            ) from None


def training_notices(model: Pipeline) -> list[Notice]:
    """What a report must say about how the fit went. Warnings cannot tell: threads share their filters."""
    estimator = model[-1]
    limit, used = getattr(estimator, "max_iter", None) or -1, getattr(estimator, "n_iter_", None)
    # Boosting runs all its iterations by design.
    if used is None or not 0 < limit <= np.max(used) or "Boost" in type(estimator).__name__:
        return []
    message = "Training stopped before it converged. Raise max_iter in training.params."
    return [Notice(code="not_converged", message=message)]


def predict(model: Pipeline, test: pd.DataFrame, plan: FeaturePlan) -> pd.DataFrame:
    """The groups, labels, decisions and (where the model has them) probabilities of prepared rows."""
    rows = test[list(model.feature_names_in_)]
    labels = test[plan.target].astype("Int8")
    found = {ROW: test[ROW], Y_TRUE: labels.mask(labels < 0), Y_PRED: model.predict(rows).astype(np.int8)}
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
        check_installed(name, needed := get_untrusted_types(data=data))
        if not (unknown := sorted(set(needed) - TRUSTED_TYPES - set(trusted))):
            return loads(data, trusted=needed)
    except FairpipeError:
        raise
    except ImportError as error:
        raise DataError(f"{name} cannot be loaded: {_first_line(error)}. {_to_install(error.name)}") from None
    except FileNotFoundError:
        raise MissingFileError(f"{name} does not exist. Check the path of the model.") from None
    except Exception as error:  # A damaged archive can fail in any of skops' loaders.
        raise DataError(
            f"{name} cannot be loaded: {_first_line(error)}. Give an intact skops file."
        ) from None
    raise DataError(
        f"{name} holds untrusted types: {str(unknown)[:500]}. If you trust them, pass them as trusted=."
    )


def check_installed(name: str, types: Iterable[str]) -> None:
    """Name a package that a model's types need and that is absent. Nothing is imported."""
    for package in sorted({kind.partition(".")[0] for kind in types} - set(sys.modules)):
        if package.isidentifier() and find_spec(package) is None:
            raise DataError(f"{name} needs the package {package!r}, which is absent. {_to_install(package)}")


def _to_install(module: str | None) -> str:
    package = str(module).partition(".")[0]
    if not (module and package.isidentifier()) or package in sys.modules or find_spec(package):
        return "Install the versions of its packages that it was made with."
    return (
        "If that is your own code, put its folder on PYTHONPATH. Otherwise, if you trust it: "
        f"pip install {_DISTRIBUTIONS.get(package, package)}"
    )


def trusted_types(model: Pipeline) -> list[str]:
    """The types to name to skops or MLflow when loading a model that was trained here."""
    from skops.io import get_untrusted_types

    return list(get_untrusted_types(data=dump_model(model)))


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
        parts.append((f"text_{number}", Pipeline(steps), [name]))
    sparse = hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse
    return ColumnTransformer(parts, sparse_threshold=0.3 if sparse else 0)


def _as(dtype: str) -> FunctionTransformer:
    return FunctionTransformer(np.require, kw_args={"dtype": dtype})


def _reading(spelling: Spelling | None) -> Iterator[Any]:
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
            remedy = _to_install(error.name)
        raise ConfigError(
            f"training.estimator {name!r} cannot be used: {_first_line(error)}. {remedy}"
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
