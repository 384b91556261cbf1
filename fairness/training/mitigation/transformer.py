"""What every transformer of the config's `pipeline` shares."""

from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, TypeVar, dataclass_transform

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fairpipe.fairness.core.config import Grouping
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.settings import as_list, build
from fairpipe.fairness.models.columns import folded
from fairpipe.fairness.models.formats.skops_files import PUBLIC_MODULE
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.training.inputs import check_table

_T = TypeVar("_T")


@dataclass_transform(eq_default=False)
def transformer(kind: type[_T]) -> type[_T]:
    """Make a class's fields its scikit-learn parameters, and have saved files name its public module."""
    kind = dataclass(kind, eq=False, repr=False)
    kind.__module__ = PUBLIC_MODULE
    return kind


class Transformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A subclass has the parameters `sensitive` and `bins`."""

    findings_ = "{}"
    """As text, so that a fitted step can be saved without trusting the report's types."""

    def check_params(self) -> None:
        """Refuse a parameter that no table could make right."""
        self._grouping()
        names = as_list(features := getattr(self, "features", None))
        if names is not None and not (pd.api.types.is_list_like(names) and len(names)):
            raise ConfigError(f"features should list column names, or be left out, but is {features!r}.")

    def findings(self) -> Report:
        """What the fitted step found and did, as a report."""
        check_is_fitted(self)
        return Report.model_validate_json(self.findings_)

    def _check_number(self, name: str, meaning: str, low: float, high: float = inf, kind: Any = Real) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not (isinstance(value, kind) and low <= value <= high):
            raise ConfigError(f"{name} should be {meaning}, but is {value!r}.")

    def _check_fit(self, X: pd.DataFrame) -> Grouping:
        self.check_params()
        check_table(type(self).__name__, X)
        return self._grouping()

    def _grouping(self) -> Grouping:
        """Its attributes, with only their own cut points."""
        if self.sensitive is None:
            raise ConfigError(f"{type(self).__name__} needs the groups. Name their columns in 'sensitive'.")
        grouping = build(Grouping, {"sensitive": self.sensitive, "bins": self.bins}, type(self).__name__)
        own = set(map(folded, grouping.sensitive))
        bins = {name: cuts for name, cuts in grouping.bins.items() if folded(name) in own}
        return grouping.model_copy(update={"bins": bins})
