"""Transformers that weigh rows. They leave the table as it is, and put the weights in `sample_weight_`."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from fairpipe.fairness.core.errors import ConfigError, DataError, listed, suggest
from fairpipe.fairness.groups.naming import cell_text, group_key
from fairpipe.fairness.models.columns import find_column, groups_of
from fairpipe.fairness.models.formats.skops_files import PUBLIC_MODULE
from fairpipe.fairness.predictions.counting.labels import label_key
from fairpipe.fairness.training.features import group_names
from fairpipe.fairness.training.mitigation.transformer_inputs import (
    SHARE_ROUNDING,
    Benchmarks,
    Bins,
    check_table,
    labels_of,
    own_grouping,
)

Weights = NDArray[np.float64]
MAX_CLASSES = 20


class Reweighter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What every reweighter shares: reading the groups, and capping the weights."""

    sensitive: str | Sequence[str]
    max_weight: float | None
    bins: Bins | None

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Weigh the rows of `X`."""
        self.check_params()
        check_table(type(self).__name__, X)
        groups = self._groups(X)
        self.sample_weight_: Weights = np.minimum(self._weigh(groups, X, y), self.max_weight or np.inf)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return `X` unchanged."""
        return X

    def check_params(self) -> None:
        """Refuse a parameter that no table could make right."""
        own_grouping(type(self).__name__, self.sensitive, self.bins)
        cap: object = self.max_weight
        if cap is not None and not (isinstance(cap, Real) and float(cap) >= 1):
            raise ConfigError(
                f"max_weight should be a number of at least 1, or null for no cap, but is {cap!r}."
            )

    def _groups(self, X: pd.DataFrame) -> pd.DataFrame:
        grouping = own_grouping(type(self).__name__, self.sensitive, self.bins)
        # An audit's rows bring their groups with them, named on the whole table.
        if len((named := group_names(X)).columns):
            return pd.DataFrame(
                {n: named[find_column(named, n, "sensitive")].to_numpy() for n in grouping.sensitive}
            )
        return pd.DataFrame(groups_of(X, grouping).names)

    def _weigh(self, groups: pd.DataFrame, X: pd.DataFrame, y: Any) -> Weights:
        raise NotImplementedError


class InstanceReweighting(Reweighter):
    """Give every group the same total weight, or the share that `benchmarks` sets for it.

    Over several attributes it balances their intersections; with benchmarks, it meets each attribute's
    shares. Rows whose group is blank keep a weight of 1. Before the cap, the weights average 1.
    """

    __module__ = PUBLIC_MODULE

    def __init__(
        self,
        sensitive: str | Sequence[str],
        benchmarks: Benchmarks | None = None,
        max_weight: float | None = 10.0,
        *,
        bins: Bins | None = None,
    ) -> None:
        self.sensitive = sensitive
        self.benchmarks = benchmarks
        self.max_weight = max_weight
        self.bins = bins

    def check_params(self) -> None:
        super().check_params()
        given: object = self.benchmarks or {}
        if not isinstance(given, Mapping) or not all(map(_are_shares, given.values())):
            raise ConfigError("benchmarks should map each attribute to its groups' shares, from 0 to 1.")

    def _weigh(self, groups: pd.DataFrame, X: pd.DataFrame, y: Any) -> Weights:
        benchmarks = {find_column(groups, n, "benchmarks"): s for n, s in (self.benchmarks or {}).items()}
        weights = np.ones(len(groups))
        known = groups.notna().all(axis=1).to_numpy()
        if known.any():
            cell = _cells(groups[known])
            sizes = np.bincount(cell)
            cells = groups[known].iloc[np.unique(cell, return_index=True)[1]]
            shares = _rake(cells, sizes, benchmarks) if benchmarks else 1 / len(sizes)
            weights[known] = (shares * sizes.sum() / sizes)[cell]
        return weights


class KamiranCaldersReweighing(Reweighter):
    """Make group and label independent, with the weight `n_group · n_label / (n · n_cell)`.

    The labels are `y`, or else the column `label`. Over several attributes, a group is an intersection.
    From Kamiran and Calders, "Data preprocessing techniques for classification without discrimination".
    """

    __module__ = PUBLIC_MODULE

    def __init__(
        self,
        sensitive: str | Sequence[str],
        label: str | None = None,
        max_weight: float | None = None,
        *,
        bins: Bins | None = None,
    ) -> None:
        self.sensitive = sensitive
        self.label = label
        self.max_weight = max_weight
        self.bins = bins

    def _weigh(self, groups: pd.DataFrame, X: pd.DataFrame, y: Any) -> Weights:
        if y is None and self.label is None:
            raise ConfigError(
                "KamiranCaldersReweighing needs the labels. "
                "Set training.target_column or its 'label' parameter, or pass y."
            )
        labels = X[find_column(X, str(self.label), "label")] if y is None else labels_of(y, X)
        label, group = _classes(labels, f"column {self.label!r}" if y is None else "y"), _cells(groups)
        cell = group * MAX_CLASSES + label
        n_group, n_label, n_cell = (np.bincount(codes)[codes].astype(float) for codes in (group, label, cell))
        return np.asarray(n_group * n_label / (len(cell) * n_cell))


def _are_shares(shares: object) -> bool:
    return isinstance(shares, Mapping) and all(
        isinstance(s, Real) and 0 <= float(s) <= 1 for s in shares.values()
    )


def _cells(groups: pd.DataFrame) -> NDArray[np.intp]:
    return np.asarray(groups.groupby(list(groups.columns), dropna=False).ngroup(), dtype=np.intp)


def _classes(labels: "pd.Series[Any]", source: str) -> NDArray[np.intp]:
    codes, values = pd.factorize(labels)
    # The key after the last is for code -1, a missing value.
    keys = np.array([*(label_key(cell_text(value)) or "" for value in values), ""], dtype=object)
    if blank := int((keys == "")[codes].sum()):
        raise DataError(f"{source} is blank in {blank:,} rows, which cannot be weighed. Fill or remove them.")
    classes, merged = np.unique(keys[:-1], return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = "only one class" if len(classes) == 1 else f"{len(classes):,} different values"
        raise DataError(f"{source} has {found}. Reweighing needs labels of 2 to {MAX_CLASSES} classes.")
    return np.asarray(merged[codes])


def _rake(cells: pd.DataFrame, sizes: NDArray[np.intp], benchmarks: Benchmarks) -> Weights:
    """The cells' shares, scaled to each attribute's targets in turn until all are met."""
    shares = sizes / sizes.sum()
    margins = []
    for attribute in cells.columns:
        codes, names = pd.factorize(cells[attribute])
        observed = np.bincount(codes, weights=shares)
        margins.append((codes, _targets(attribute, list(names), observed, benchmarks.get(attribute))))
    for _ in range(1000):
        for codes, targets in margins:
            shares = shares * (targets / np.maximum(np.bincount(codes, weights=shares), 1e-300))[codes]
        miss = max(np.abs(np.bincount(codes, weights=shares) - targets).max() for codes, targets in margins)
        if miss < 1e-12:
            break
    if miss > 1e-3:
        raise DataError(
            f"no weights meet the benchmarks of {listed(cells.columns)} at once, as some combinations have "
            "no rows. Reweigh on one attribute, with the step's 'sensitive' parameter."
        )
    return np.asarray(shares)


def _targets(attribute: str, names: list[str], observed: Any, given: Mapping[str, float] | None) -> Weights:
    if not given:
        return np.full(len(names), 1 / len(names))
    shares = {group_key(str(name)): share for name, share in given.items()}
    targets = np.array([shares.get(group_key(name), np.nan) for name in names], dtype=float)
    unlisted, rest = np.isnan(targets), 1 - sum(given.values())
    keys = {group_key(name) for name in names}
    absent = [str(name) for name in given if group_key(str(name)) not in keys]
    source = f"the benchmarks of {attribute!r}"
    # A group of the population may be absent from the table, but beside an unlisted one it is a typo.
    if absent and unlisted.any():
        raise ConfigError(f"{source} name {absent[0]!r}, which no row has. {suggest(absent[0], names)}")
    if rest < -SHARE_ROUNDING or (rest > SHARE_ROUNDING and not unlisted.any()):
        raise ConfigError(f"{source} add up to {1 - rest:.3g}. Make them add up to 1.")
    if unlisted.any():
        if rest < 1e-9:
            raise ConfigError(
                f"{source} leave no share for {listed(np.array(names)[unlisted])}. Give each one."
            )
        targets[unlisted] = rest * observed[unlisted] / observed[unlisted].sum()
    if not targets.any():
        raise ConfigError(f"{source} give every group of the table a share of 0. Give them their shares.")
    return np.asarray(targets / targets.sum())
