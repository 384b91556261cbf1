"""What transformers and screens read from the table that they are given: its features and labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairpipe.fairness.core.errors import DataError, listed, suggest
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import as_list
from fairpipe.fairness.groups.naming import cell_text
from fairpipe.fairness.models.columns import find_column, folded
from fairpipe.fairness.predictions.columns import RESERVED_PREFIX
from fairpipe.fairness.predictions.counting.labels import label_key

Columns = str | Sequence[str]
Bins = Mapping[str, Sequence[float]]
Benchmarks = Mapping[str, Mapping[str, float]]
SHARE_ROUNDING = 0.02
"""How far published shares may be from adding up to 1."""


def check_table(owner: str, X: object, *, rows: bool = True) -> None:
    if not isinstance(X, pd.DataFrame) or (rows and X.empty):
        raise DataError(f"{owner} needs a DataFrame with rows and named columns. Read one with load_data.")


def labels_of(y: Any, frame: pd.DataFrame) -> "pd.Series[Any]":
    """One label per row of `frame`. A Series is matched by its index, never by position."""
    if np.shape(y) != (len(frame),):
        raise DataError(f"y has the shape {np.shape(y)}, for {len(frame):,} rows. Give one label per row.")
    if not isinstance(y, pd.Series):
        return pd.Series(np.asarray(y, dtype=object), index=frame.index)
    if y.index.equals(frame.index):
        return y
    if not (y.index.is_unique and frame.index.is_unique and frame.index.isin(y.index).all()):
        raise DataError("y and the table have different indexes. Align them, or pass y.to_numpy().")
    return y.reindex(frame.index)


def label_keys(labels: "pd.Series[Any]") -> "pd.Series[Any]":
    """The labels with their spellings merged, and None for a blank."""
    codes, values = pd.factorize(labels)
    # The key after the last is for code -1, a missing value.
    keys = [*(label_key(cell_text(value)) for value in values), None]
    return pd.Series(np.array(keys, dtype=object)[codes])


def intersections(groups: pd.DataFrame) -> NDArray[np.intp]:
    """A code for each row's combination of groups. A blank is a group too."""
    return np.asarray(groups.groupby(list(groups.columns), dropna=False).ngroup(), dtype=np.intp)


def feature_columns(
    frame: pd.DataFrame, features: Columns | None, spared: Sequence[object]
) -> tuple[list[Any], list[Notice]]:
    """The columns that `features` names, or else all, without the `spared` ones."""
    never = {folded(name) for name in spared if name is not None}
    at_hand = set(map(folded, frame.columns))
    others = [name for name in frame.columns if not str(name).startswith(RESERVED_PREFIX)]
    names = [
        name for name in (others if features is None else as_list(features)) if folded(name) not in never
    ]
    found = [find_column(frame, name, "features") for name in names if folded(name) in at_hand]
    # No error while others remain, since an earlier step may have dropped a feature.
    if not (absent := [str(name) for name in names if folded(name) not in at_hand]):
        return list(dict.fromkeys(found)), []
    message = f"'features' names {listed(absent)}, which the table lacks or an earlier step dropped."
    if not found:
        raise DataError(f"{message} {suggest(absent[0], map(str, frame.columns))}")
    return list(dict.fromkeys(found)), [Notice(code="feature_absent", message=message)]
