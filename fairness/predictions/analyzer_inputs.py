"""Lists, arrays and Series, made into one frame whose rows really belong together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.core.settings import Names
from fairpipe.fairness.data.table import table_from_frame


def attributes_of(sensitive: Any) -> dict[str, Any]:
    """The sensitive columns by name, however they were given."""
    if isinstance(sensitive, pd.DataFrame):
        table = table_from_frame(sensitive, "sensitive")
        for column in table.columns:
            table.resolve(column, "sensitive")  # Refuses two different columns of one name.
    if isinstance(sensitive, pd.DataFrame | Mapping):
        return {str(name): values for name, values in sensitive.items()}
    if getattr(sensitive, "ndim", 1) == 2:
        return {f"sensitive_{place + 1}": values for place, values in enumerate(np.asarray(sensitive).T)}
    name = getattr(sensitive, "name", None)
    return {"sensitive" if name is None else str(name): sensitive}


def controls_of(control: Any) -> dict[str, Any]:
    """The columns of strata, under names that no other argument has."""
    if control is None:
        return {}
    if not isinstance(control, pd.DataFrame | Mapping):
        return {"control": control}
    return {f"control {name}": values for name, values in control.items()}


def labels_of(positive_label: object) -> Names | None:
    if isinstance(positive_label, list | tuple | set | np.ndarray):
        if not len(positive_label):
            raise ConfigError("positive_label is an empty list. Name a label, or leave it out.")
        return sorted(map(str, positive_label))
    return None if positive_label is None else str(positive_label)


def aligned(arrays: dict[str, Any]) -> pd.DataFrame:
    """One frame of all the arrays. Series with different indexes are joined by index, never by position."""
    columns, indexes = {}, []
    for name, values in arrays.items():
        if getattr(values, "ndim", 1) == 2 and values.shape[1] == 1:
            values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.asarray(values)[:, 0]
        if (
            getattr(values, "ndim", 1) != 1
            or isinstance(values, str | bytes | set | Mapping)
            or not hasattr(values, "__len__")
        ):
            raise DataError(f"{name} must hold one value for each row: a list, a flat array or a Series.")
        columns[name] = (
            values
            if isinstance(values, pd.Series)
            else pd.Series(
                values if isinstance(values, list | tuple | pd.Categorical) else np.asanyarray(values)
            )
        )
        indexes += [values.index] if isinstance(values, pd.Series) else []
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise DataError(f"the arguments differ in length: {lengths}. Give one value for each row.")
    if not all(index.equals(indexes[0]) for index in indexes):
        same_rows = all(index.is_unique and index.isin(indexes[0]).all() for index in indexes)
        # Beside Series in different orders, a plain array could belong to either.
        if not same_rows or len(indexes) < len(columns):
            raise DataError(
                "the Series have different indexes, so their rows cannot be matched. "
                "Give them all one index, or pass .to_numpy() of each to match by position."
            )
        columns = {name: column.reindex(indexes[0]) for name, column in columns.items()}
    return pd.DataFrame({name: column.reset_index(drop=True) for name, column in columns.items()})
