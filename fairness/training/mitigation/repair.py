"""`DisparateImpactRemover`: giving every group the same distribution of each numeric feature.

From Feldman and others, "Certifying and removing disparate impact" (2015).
"""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY
from numbers import Integral
from typing import Any, NotRequired, Self, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.opening import table_from_frame
from fairpipe.fairness.groups.naming import group_key
from fairpipe.fairness.models.columns import (
    Groups,
    as_feature,
    find_column,
    fitted_groups,
    groups_of,
    is_identifier,
    is_numeric,
)
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.training.inputs import Bins, Columns, check_table, feature_columns
from fairpipe.fairness.training.mitigation.transformer import Transformer, transformer
from fairpipe.fairness.training.sampling import Sampling
from fairpipe.fairness.training.screens.proxy_screen import PROXY_THRESHOLD, SCALE
from fairpipe.fairness.training.screens.proxy_strength import ProxySample

_NAME = "DisparateImpactRemover"
_KNOTS = 1000
Members = dict[str, NDArray[np.intp]]


class Repair(TypedDict):
    """One column's. It is a plain container, so that skops has no further type to trust."""

    column: str
    maps: dict[str, Floats]
    levels: Floats
    halfway: str
    blanks: NotRequired[list[str]]
    """The cells that stood for a blank in the table of an audit."""


@transformer
class DisparateImpactRemover(Transformer):
    """Move each value towards the groups' median value at the rank that it has in its own group.

    Order within a group is kept, and equal values stay equal. Blanks stay, as do the rows of a group that is
    blank, unseen or too small.

    Args:
        features: The columns to repair. By default, the numeric ones, except flags and identifiers.
        sensitive: The columns that define the groups. Over several, a group is an intersection.
        repair_level: How far values move, from 0 (not at all) to 1 (all the way).
        min_group_size: The fewest values with which a group is repaired.
        label: The column of labels, which is never repaired.
        bins: The cut points of each numeric attribute.

    Examples:
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"sex": [*"f" * 30, *"m" * 30], "pay": [*range(30), *range(10, 40)]})
        >>> repaired = DisparateImpactRemover("pay", "sex").fit_transform(rows)
        >>> repaired.groupby("sex").pay.mean().round(1).tolist()
        [19.5, 19.5]
    """

    features: Columns | None = None
    sensitive: Columns | None = None
    repair_level: float = 1.0
    _: KW_ONLY
    min_group_size: int = 20
    label: str | None = None
    bins: Bins | None = None

    def check_params(self) -> None:
        super().check_params()
        self._check_number("repair_level", "a number from 0 (none) to 1 (full)", 0, 1)
        self._check_number("min_group_size", "a count of at least 1", 1, kind=Integral)

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn each group's distribution of each numeric feature."""
        grouping = self._check_fit(X)
        X = X.iloc[Sampling.carried(X).as_population()]
        groups = groups_of(X, grouping).names
        members = _members(groups)
        columns, notices = self._numeric(X, [*grouping.sensitive, self.label, getattr(y, "name", None)])
        repairs: list[Repair] = []
        for column in columns:
            values = _numbers(X, column)
            finite = {key: values[rows][np.isfinite(values[rows])] for key, rows in members.items()}
            samples = {key: np.sort(own) for key, own in finite.items() if len(own) >= self.min_group_size}
            if len(samples) > 1:
                repairs.append(_learnt(str(column), samples, _levels(values)))
        if not repairs:
            raise DataError(
                f"{_NAME} needs two groups of {listed(grouping.sensitive)} with {self.min_group_size} values "
                "each. Give more rows or coarser groups, or lower its 'min_group_size'."
            )
        self.repairs_ = repairs
        self.attributes_ = [str(find_column(X, name, "sensitive")) for name in grouping.sensitive]
        self.features_ = [repair["column"] for repair in repairs]
        if skipped := [column for column in columns if str(column) not in self.features_]:
            message = f"Not repaired, as no two groups have {self.min_group_size} values: {listed(skipped)}."
            notices.append(Notice(code="not_repaired", message=message))
        self.findings_ = self._report(X, groups, members).extended(warnings=notices).to_json()
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """`X` with its features repaired. A row's result does not depend on the other rows."""
        check_is_fitted(self)
        check_table(_NAME, X, rows=False)
        fitted = [json.loads(key) for repair in self.repairs_ for key in repair["maps"]]
        members = _members(fitted_groups(X, self._grouping(), fitted)) if len(X) else {}
        repaired = X.copy(deep=False)
        for repair in self.repairs_:
            column = find_column(X, repair["column"], _NAME)
            repaired[column] = self._repaired(_numbers(X, column, repair.get("blanks", ())), members, repair)
        return repaired

    def _numeric(self, X: pd.DataFrame, spared: list[Any]) -> tuple[list[Any], list[Notice]]:
        named, notices = feature_columns(X, self.features, spared)
        columns = [name for name in named if is_numeric(X[name])]
        text = [name for name in named if name not in columns]
        if self.features is None:
            # Nobody asked for these, and a two-valued one may be a label that was not named.
            columns = [
                name
                for name in columns
                if X[name].nunique() > 2 and not is_identifier(str(name), as_feature(X[name]), len(X))
            ]
        if text:
            message = (
                f"Not repaired, as they are not numeric: {listed(text)}. They may still predict the group."
            )
            notices.append(Notice(code="not_repaired", message=message))
        if not columns:
            raise DataError(
                f"{_NAME} has no numeric feature to repair{f' among {listed(named)}' if named else ''}. "
                "List one under 'features', or use ProxyDropper, which takes text too."
            )
        return columns, notices

    def _repaired(self, values: Floats, members: Members, repair: Repair) -> Floats:
        result = values.copy()
        for key in members.keys() & repair["maps"].keys():
            rows = members[key][np.isfinite(values[members[key]])]
            own = values[rows]
            target = _target(own, key, repair)
            blend = (1 - self.repair_level) * own + self.repair_level * target
            result[rows] = np.where(target == own, own, blend)
        return result

    def _report(self, X: pd.DataFrame, groups: Groups, members: Members) -> Report:
        samples = {attribute: ProxySample(names, 0.05) for attribute, names in groups.items()}
        rows, remaining, left = [], [], 0
        for repair in self.repairs_:
            name = repair["column"]
            before = _numbers(X, find_column(X, name, _NAME))
            after, filled = self._repaired(before, members, repair), np.isfinite(before)
            repaired = [members[key][filled[members[key]]] for key in repair["maps"]]
            left = max(left, int(filled.sum()) - sum(map(len, repaired)))
            moved = {"share_changed": float((after != before)[filled].mean())}
            for when, values in (("before", before), ("after", after)):
                moved[f"mean_gap_{when}"] = float(np.ptp([values[own].mean() for own in repaired]))
            for attribute, sample in samples.items():
                row = {"attribute": attribute, "feature": name, **moved}
                if sample.targets:
                    was, now = (sample.alone(pd.Series(values[sample.rows])) for values in (before, after))
                    row |= {"strength_before": was.value, "strength_before_ci": was.ci}
                    row |= {"strength_after": now.value, "strength_after_ci": now.ci}
                    if now.value >= PROXY_THRESHOLD and now.ci[0] > 0:
                        remaining.append(name)
                rows.append(row)
        messages = {
            "uses_group_at_decision": f"{_NAME} changes a person's features according to their group, so the "
            f"model needs {listed(self.attributes_)} when it decides, which the law forbids in some uses."
        }
        if left:
            messages["groups_not_repaired"] = (
                f"Up to {left:,} rows of a feature were left as they are, because their group is blank or "
                f"has under {self.min_group_size} values."
            )
        if remaining:
            messages["repair_incomplete"] = (
                f"After repair, these still predict the group: {listed(dict.fromkeys(remaining))}. Blanks "
                "stay and equal values move together, which leaves a pattern that a tree model can learn. "
                "A repair_level under 1 also leaves part of the difference."
            )
        note = (
            f"At a repair_level of {self.repair_level:g}, on the rows that the repair was fitted to. The "
            f"mean gap is between the highest and the lowest mean of a repaired group. {SCALE}"
        )
        return Report(
            sections=(Section(key="repair", title="Repaired features", note=note, rows=tuple(rows)),),
            warnings=tuple(Notice(code=code, message=message) for code, message in messages.items()),
        )


def _members(groups: Groups) -> Members:
    """The rows of each intersection, under a key that no spelling or dtype changes."""
    cells = pd.DataFrame(groups).dropna()
    positions = cells.index.to_numpy()
    return {
        json.dumps([group_key(str(name)) for name in np.array(names, dtype=object).flat]): positions[rows]
        for names, rows in cells.groupby(list(cells.columns)).indices.items()
    }


def _numbers(X: pd.DataFrame, column: Any, blanks: Sequence[str] = ()) -> Floats:
    raw = X[column].mask(X[column].astype("str").str.strip().isin(blanks)) if blanks else X[column]
    if (values := as_feature(raw, parse=True)).dtype.kind != "f":
        values = as_feature(table_from_frame(values.to_frame(str(column))).to_pandas()[str(column)])
    if values.dtype.kind != "f":
        raise DataError(
            f"the feature {column!r} was numeric in training, but holds text. Make those cells blank."
        )
    return values.to_numpy(dtype=float)


def _maps(samples: dict[str, Floats]) -> dict[str, Floats]:
    """For each group's sorted values: some of them, over the value that each is repaired to."""
    grid = np.linspace(0, 1, _KNOTS + 1)
    median = np.median([np.quantile(own, grid, method="hazen") for own in samples.values()], axis=0)
    maps = {}
    for key, own in samples.items():
        knots = np.unique(np.quantile(own, grid, method="inverted_cdf"))
        # Equal values share the middle of their ranks.
        ranks = (np.searchsorted(own, knots, "left") + np.searchsorted(own, knots, "right")) / (2 * len(own))
        maps[key] = np.array([knots, np.interp(ranks, grid, median)])
    return maps


def _target(own: Floats, key: str, repair: Repair) -> Floats:
    """A group's values, fully repaired."""
    target, levels = np.interp(own, *repair["maps"][key]), repair["levels"]
    if not len(levels):
        return np.asarray(target)
    # A count of 2.5 that only one group can have would give the group away.
    middles = (levels[1:] + levels[:-1]) / 2
    down, up = (np.searchsorted(middles, target, side) for side in ("left", "right"))
    halfway = {"stay": np.where(own > target, up, down), "down": down, "up": up}
    return np.asarray(levels[halfway[repair["halfway"]]])


def _learnt(column: str, samples: dict[str, Floats], levels: Floats) -> Repair:
    """Where a target is midway between two levels, two groups one step apart meet only if one gives way."""

    def gap(repair: Repair) -> float:
        return round(float(np.ptp([_target(own, key, repair).mean() for key, own in samples.items()])), 9)

    maps, ways = _maps(samples), ("stay", "down", "up")
    repairs = [Repair(column=column, maps=maps, levels=levels, halfway=way) for way in ways]
    return min(repairs, key=gap) if len(levels) else repairs[0]


def _levels(values: Floats) -> Floats:
    """The values of a discrete column; none for a continuous one."""
    finite = values[np.isfinite(values)]
    levels = np.unique(finite)
    return levels if len(levels) <= min(_KNOTS, len(finite) / 5) else np.empty(0)
