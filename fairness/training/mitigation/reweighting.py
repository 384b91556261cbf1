"""Transformers that weigh rows. They leave the table as it is, and put the weights in `sample_weight_`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairpipe.fairness.core.errors import ConfigError, DataError, listed, suggest
from fairpipe.fairness.groups.naming import group_key
from fairpipe.fairness.models.columns import find_column, groups_of
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.training.features import group_names
from fairpipe.fairness.training.inputs import (
    SHARE_ROUNDING,
    Benchmarks,
    Bins,
    Columns,
    intersections,
    label_keys,
    labels_of,
)
from fairpipe.fairness.training.mitigation.transformer import Transformer, transformer
from fairpipe.fairness.training.sampling import Sampling

_MOST_CLASSES = 20


class Reweighter(Transformer):
    """What every reweighter shares: reading the groups and the labels."""

    sample_weight_: Floats

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return `X` unchanged."""
        return X

    def check_params(self) -> None:
        super().check_params()
        if getattr(self, "max_weight", None) is not None:
            self._check_number("max_weight", "a number of at least 1, or null for no cap", 1)

    def _groups(self, X: pd.DataFrame) -> pd.DataFrame:
        grouping = self._check_fit(X)
        # An audit's rows bring their groups with them, named on the whole table.
        if len((named := group_names(X)).columns):
            return pd.DataFrame(
                {n: named[find_column(named, n, "sensitive")].to_numpy() for n in grouping.sensitive}
            )
        return pd.DataFrame(groups_of(X, grouping).names)

    def _labels(self, X: pd.DataFrame, y: Any) -> "pd.Series[Any]":
        if y is None and self.label is None:
            raise ConfigError(
                f"{type(self).__name__} needs the labels. "
                "Set training.target_column or its 'label' parameter, or pass y."
            )
        return X[find_column(X, self.label, "label")] if y is None else labels_of(y, X)


@transformer
class InstanceReweighting(Reweighter):
    """Give every group the same total weight, or the share that `benchmarks` sets for it.

    Rows whose group is blank keep a weight of 1. Before the cap, the weights average 1.

    Args:
        sensitive: The columns that define the groups. Over several, their intersections are balanced.
        benchmarks: Attribute to group to its share. Each attribute's shares are then met.
        max_weight: The cap on a weight, or None.
        bins: The cut points of each numeric attribute.

    Examples:
        >>> import pandas as pd
        >>> InstanceReweighting("sex").fit(pd.DataFrame({"sex": [*"fmmmm"]})).sample_weight_.tolist()
        [2.5, 0.625, 0.625, 0.625, 0.625]
    """

    sensitive: Columns
    benchmarks: Benchmarks | None = None
    max_weight: float | None = 10.0
    _: KW_ONLY
    bins: Bins | None = None

    def check_params(self) -> None:
        super().check_params()
        given: object = self.benchmarks or {}
        if not isinstance(given, Mapping) or not all(map(_are_shares, given.values())):
            raise ConfigError("benchmarks should map each attribute to its groups' shares, from 0 to 1.")

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Weigh the rows of `X`."""
        groups = self._groups(X)
        benchmarks = {find_column(groups, n, "benchmarks"): s for n, s in (self.benchmarks or {}).items()}
        weights = np.ones(len(groups))
        known = groups.notna().all(axis=1).to_numpy()
        if known.any():
            cell = intersections(groups[known])
            sizes = Sampling.carried(X)[known].sizes(cell)
            cells = groups[known].iloc[np.unique(cell, return_index=True)[1]]
            shares = _rake(cells, sizes, benchmarks) if benchmarks else 1 / len(sizes)
            weights[known] = (shares * sizes.sum() / sizes)[cell]
        self.sample_weight_ = np.minimum(weights, self.max_weight or np.inf)
        return self


@transformer
class KamiranCaldersReweighing(Reweighter):
    """Make group and label independent, with the weight `n_group · n_label / (n · n_cell)`.

    From Kamiran and Calders, "Data preprocessing techniques for classification without discrimination".

    Args:
        sensitive: The columns that define the groups. Over several, a group is an intersection.
        label: The column of labels, unless `fit` is given `y`.
        max_weight: The cap on a weight, or None.
        bins: The cut points of each numeric attribute.

    Examples:
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"sex": [*"fffmmm"], "hired": [1, 0, 0, 1, 1, 0]})
        >>> KamiranCaldersReweighing("sex", "hired").fit(rows).sample_weight_.tolist()
        [1.5, 0.75, 0.75, 0.75, 0.75, 1.5]
    """

    sensitive: Columns
    label: str | None = None
    max_weight: float | None = None
    _: KW_ONLY
    bins: Bins | None = None

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Weigh the rows of `X`."""
        group = intersections(self._groups(X))
        label = _classes(self._labels(X, y), f"column {self.label!r}" if y is None else "y")
        cell = group * _MOST_CLASSES + label
        sampling = Sampling.carried(X)
        n_group, n_label, n_cell = (sampling.sizes(codes)[codes] for codes in (group, label, cell))
        self.sample_weight_ = np.minimum(n_group * n_label / (len(cell) * n_cell), self.max_weight or np.inf)
        return self


def _are_shares(shares: object) -> bool:
    return isinstance(shares, Mapping) and all(
        isinstance(s, Real) and 0 <= float(s) <= 1 for s in shares.values()
    )


def _classes(labels: "pd.Series[Any]", source: str) -> NDArray[np.intp]:
    codes, classes = pd.factorize(label_keys(labels))
    if blank := int((codes < 0).sum()):
        raise DataError(f"{source} is blank in {blank:,} rows, which cannot be weighed. Fill or remove them.")
    if not 2 <= len(classes) <= _MOST_CLASSES:
        found = "only one class" if len(classes) == 1 else f"{len(classes):,} different values"
        raise DataError(f"{source} has {found}. Reweighing needs labels of 2 to {_MOST_CLASSES} classes.")
    return codes


def _rake(cells: pd.DataFrame, sizes: Floats, benchmarks: Benchmarks) -> Floats:
    """The cells' shares, scaled to each attribute's targets in turn until all are met."""
    shares = sizes / sizes.sum()
    margins = []
    for attribute in cells.columns:
        codes, names = pd.factorize(cells[attribute])
        observed = np.bincount(codes, weights=shares).astype(float)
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


def _targets(attribute: str, names: list[str], observed: Floats, given: Mapping[str, float] | None) -> Floats:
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
