"""The config's `pipeline`: building its transformers, and applying them to a table."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from fairpipe.fairness.config import Grouping, PipelineConfig, Step
from fairpipe.fairness.errors import ConfigError, DataError, suggest
from fairpipe.fairness.tabular.features import FeaturePlan, group_names
from fairpipe.fairness.tabular.groups import assign_groups
from fairpipe.fairness.tabular.reweighting import (
    Benchmarks,
    Bins,
    InstanceReweighting,
    KamiranCaldersReweighing,
    Reweighter,
    Weights,
    aligned,
    find_column,
)

TRANSFORMERS: dict[str, type[Reweighter]] = {
    kind.__name__: kind for kind in (InstanceReweighting, KamiranCaldersReweighing)
}
_REPLACED = {
    "ReweighingTransformer": "Use InstanceReweighting to balance group sizes or meet 'benchmarks', "
    "or KamiranCaldersReweighing to make group and label independent."
}


@dataclass(frozen=True, eq=False)
class PipelineResult:
    """The transformed rows, and their weights: None when nothing reweighted."""

    data: pd.DataFrame
    sample_weight: Weights | None
    transformers_applied: tuple[str, ...]
    metadata: dict[str, Any]

    def __iter__(self) -> Iterator[Any]:
        warnings.warn(
            "Unpacking a PipelineResult is deprecated. Use its .data, .sample_weight and .metadata.",
            DeprecationWarning,
            stacklevel=2,
        )
        return iter((self.data, self.metadata))


class GroupFilter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Keep the rows of the config's `groups`."""

    def __init__(self, grouping: Grouping) -> None:
        self.grouping = grouping

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        return self

    def keeps(self, X: pd.DataFrame) -> Any:
        names = (*self.grouping.sensitive, *self.grouping.groups, *self.grouping.bins)
        columns = pd.DataFrame({name: X[find_column(X, name, "the config")] for name in names})
        return assign_groups(columns, self.grouping.model_copy(update={"control": None})).keep

    def transform(self, X: pd.DataFrame) -> Any:
        return X[self.keeps(X)]


def check_steps(steps: Sequence[Step]) -> None:
    """Refuse an unknown transformer or a bad parameter, before any data is read."""
    _transformers(steps, ["attribute"], {}, None)


def build_pipeline(config: PipelineConfig) -> Pipeline:
    """The config's transformers as a scikit-learn pipeline, for `apply_pipeline`."""
    label = config.training.target_column if config.training else None
    steps = _transformers(config.pipeline, config.sensitive, config.benchmarks, label, config.bins)
    return Pipeline([*([("(groups)", GroupFilter(config.grouping()))] if config.groups else []), *steps])


def apply_pipeline(pipeline: Pipeline, df: pd.DataFrame, y: Any = None, fit: bool = True) -> PipelineResult:
    """Run a pipeline over a table, which is not modified. Chained weights multiply.

    Rows outside the config's `groups` are left out. Weights belong to the rows that were fitted, so
    with `fit=False` there are none.
    """
    if not isinstance(df, pd.DataFrame):
        raise DataError(
            f"apply_pipeline takes a DataFrame, not {type(df).__name__}. Read one with load_data."
        )
    data, labels = df.copy(deep=False), None if y is None else aligned(y, df)
    weights, applied = None, []
    for name, step in pipeline.steps:
        if isinstance(step, GroupFilter):
            keep = step.keeps(data)
            data, labels = data[keep], None if labels is None else labels[keep]
        elif step not in (None, "passthrough"):
            data = step.fit_transform(data, labels) if fit else step.transform(data)
            applied.append(name)
            if fit and hasattr(step, "sample_weight_"):
                weights = step.sample_weight_ * (1.0 if weights is None else weights)
    metadata = {} if weights is None else {"sample_weight": weights}
    return PipelineResult(data, weights, tuple(applied), metadata)


def sample_weights(
    train: pd.DataFrame, plan: FeaturePlan, steps: Sequence[Step], benchmarks: Benchmarks | None
) -> Weights | None:
    """The weights of prepared training rows, or None when no step reweighs."""
    rows = pd.concat(
        [group_names(train).drop(columns=plan.target, errors="ignore"), train[plan.target]], axis=1
    )
    pipeline = Pipeline(_transformers(steps, plan.sensitive, benchmarks or {}, plan.target))
    return apply_pipeline(pipeline, rows).sample_weight


def _transformers(
    steps: Sequence[Step],
    sensitive: Sequence[str],
    benchmarks: Benchmarks,
    label: str | None,
    bins: Bins | None = None,
) -> list[tuple[str, Reweighter]]:
    built: dict[str, Reweighter] = {}
    for number, step in enumerate(steps):
        where = f"pipeline[{number}]"
        if (kind := TRANSFORMERS.get(step.transformer)) is None:
            remedy = _REPLACED.get(step.transformer) or suggest(step.transformer, TRANSFORMERS)
            raise ConfigError(f"{where}: there is no transformer {step.transformer!r}. {remedy}")
        accepted = [name for name in inspect.signature(kind).parameters if name != "bins"]
        for key in step.params:
            if key not in accepted:
                raise ConfigError(
                    f"{where}: {step.transformer} has no parameter {key!r}. {suggest(key, accepted)}"
                )
        # A step may weigh on some of the attributes, and then takes only their benchmarks.
        own = {str(name).strip().casefold() for name in np.ravel(step.params.get("sensitive", sensitive))}
        others = {name for name in sensitive if name.strip().casefold() not in own}
        shares = {name: given for name, given in benchmarks.items() if name not in others}
        shared = {"sensitive": list(sensitive), "benchmarks": shares or None, "label": label}
        transformer = kind(**{k: v for k, v in shared.items() if k in accepted} | step.params, bins=bins)
        try:
            transformer.check_params()
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
        name = step.name or step.transformer
        built[f"{name}_{number}" if name in built else name] = transformer
    return list(built.items())
