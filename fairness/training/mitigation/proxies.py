"""`ProxyDropper`: removing the columns that predict the group."""

from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.models.columns import groups_of
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.training.inputs import Bins, Columns, check_table, feature_columns
from fairpipe.fairness.training.mitigation.transformer import Transformer, transformer
from fairpipe.fairness.training.screens.proxy_screen import PROXY_THRESHOLD, screen_proxies

_ALPHA = 0.05


@transformer
class ProxyDropper(Transformer):
    """Drop the features whose strength as a proxy reaches `threshold`, the strongest first.

    The label, the sensitive columns and the last feature stay. After `fit`, `dropped_` lists those that go.

    Args:
        sensitive: The columns that define the groups.
        threshold: A strength from 0 to 1, on the scale of `run_detectors`.
        max_drop: The most columns to drop.
        features: The columns to measure. By default, all.
        label: The column of labels.
        bins: The cut points of each numeric attribute.

    Examples:
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"sex": [*"ffmm"] * 50, "title": [*"aabb"] * 50, "grade": [1, 2] * 100})
        >>> ProxyDropper("sex").fit(rows).dropped_
        ['title']
    """

    sensitive: Columns
    threshold: float = PROXY_THRESHOLD
    max_drop: int | None = None
    _: KW_ONLY
    features: Columns | None = None
    label: str | None = None
    bins: Bins | None = None

    def check_params(self) -> None:
        super().check_params()
        self._check_number("threshold", "a strength from 0 to 1", 0, 1)
        if self.max_drop is not None:
            self._check_number("max_drop", "a count of columns, or null for no limit", 0, kind=Integral)

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Choose the columns to drop."""
        grouping = self._check_fit(X)
        spared = [*grouping.sensitive, self.label, getattr(y, "name", None)]
        columns, notices = feature_columns(X, self.features, spared)
        if not columns:
            raise DataError(
                "ProxyDropper has only the label and sensitive columns. Give it other 'features'."
            )
        screen = screen_proxies(X, groups_of(X, grouping).names, columns, self.threshold, _ALPHA)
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
            capped = self.max_drop == len(self.dropped_)
            why = f"max_drop is {self.max_drop}" if capped else "a model needs a feature"
            message = f"Kept though flagged, as {why}: {listed(kept, 50)}."
            notices.append(Notice(code="proxy_kept", message=message))
        section = screen.section("dropped_proxies", "Proxies dropped", self.dropped_)
        self.findings_ = Report(sections=(section,), warnings=(*screen.notices, *notices)).to_json()
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """`X` without the dropped columns. It need not have the sensitive ones."""
        check_is_fitted(self)
        check_table("ProxyDropper", X, rows=False)
        return X.drop(columns=self.dropped_, errors="ignore")
