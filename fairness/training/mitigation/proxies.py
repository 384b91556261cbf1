"""`ProxyDropper`: removing the columns that predict the group."""

from numbers import Integral, Real
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.models.columns import groups_of
from fairpipe.fairness.models.formats.skops_files import PUBLIC_MODULE
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.training.mitigation.transformer_inputs import (
    Bins,
    Names,
    check_features,
    check_table,
    feature_columns,
    own_grouping,
)
from fairpipe.fairness.training.screens.proxy_screen import DEFAULT_THRESHOLD, screen_proxies

_ALPHA = 0.05


class ProxyDropper(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Drop the features whose strength as a proxy reaches `threshold`, the strongest first.

    The scale is that of `run_detectors`. The label, the sensitive columns and the last feature stay.
    """

    __module__ = PUBLIC_MODULE

    def __init__(
        self,
        sensitive: Names,
        threshold: float = DEFAULT_THRESHOLD,
        max_drop: int | None = None,
        *,
        features: Names = None,
        label: str | None = None,
        bins: Bins | None = None,
    ) -> None:
        self.sensitive = sensitive
        self.threshold = threshold
        self.max_drop = max_drop
        self.features = features
        self.label = label
        self.bins = bins

    def check_params(self) -> None:
        """Refuse a parameter that no table could make right."""
        own_grouping("ProxyDropper", self.sensitive, self.bins)
        check_features(self.features)
        threshold: object = self.threshold
        if isinstance(threshold, bool) or not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise ConfigError(f"threshold should be a strength from 0 to 1, but is {threshold!r}.")
        most: object = self.max_drop
        if most is not None and (
            isinstance(most, bool) or not (isinstance(most, Integral) and int(most) >= 0)
        ):
            raise ConfigError(
                f"max_drop should be a count of columns, or null for no limit, but is {most!r}."
            )

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Choose the columns to drop."""
        self.check_params()
        check_table("ProxyDropper", X)
        grouping = own_grouping("ProxyDropper", self.sensitive, self.bins)
        groups = groups_of(X, grouping).names
        spared = [*grouping.sensitive, self.label, getattr(y, "name", None)]
        columns, notices = feature_columns(X, self.features, spared)
        if not columns:
            raise DataError(
                "ProxyDropper has only the label and sensitive columns. Give it other 'features'."
            )
        screen = screen_proxies(X, groups, columns, self.threshold, _ALPHA)
        flagged = list(dict.fromkeys(proxy.column for proxy in screen.ranked if proxy.flagged))
        measured = {proxy.column for proxy in screen.ranked}
        self.dropped_: list[Any] = flagged[: self.max_drop][: len(measured) - 1]
        # Under the names that fairpipe 0.12 has for them.
        self.dropped_columns_ = self.dropped_
        self.assoc_scores_ = {
            p.column: p.strength.value for p in sorted(screen.ranked, key=lambda p: p.strength.value)
        }

        if self.dropped_:
            message = (
                f"Dropped as proxies: {listed(self.dropped_, 50)}. "
                "Together, the rest may still predict the group."
            )
            notices.append(Notice(code="proxies_dropped", message=message))
        elif measured and not flagged:
            message = f"Nothing was dropped: no feature was shown to reach a strength of {self.threshold:g}."
            notices.append(Notice(code="no_proxy_dropped", message=message))
        if kept := flagged[len(self.dropped_) :]:
            why = (
                f"max_drop is {self.max_drop}"
                if self.max_drop == len(self.dropped_)
                else "a model needs a feature"
            )
            notices.append(
                Notice(code="proxy_kept", message=f"Kept though flagged, as {why}: {listed(kept, 50)}.")
            )
        dropped = {column: column in self.dropped_ for column in columns}
        section = screen.section("dropped_proxies", "Proxies dropped", dropped=dropped)
        # As text, so that a fitted step can be saved without trusting the report's types.
        self.findings_ = Report(sections=(section,), warnings=(*screen.notices, *notices)).to_json()
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """`X` without the dropped columns. It need not have the sensitive ones."""
        check_is_fitted(self)
        check_table("ProxyDropper", X, rows=False)
        return X.drop(columns=self.dropped_, errors="ignore")

    def findings(self) -> Report:
        """Each feature's strength, and whether it was dropped."""
        check_is_fitted(self)
        return Report.model_validate_json(self.findings_)
