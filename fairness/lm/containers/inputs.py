"""Checks that the input containers and the metrics share. Each error names the place."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Annotated, Any, TypeVar

import numpy as np

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.lm.options import Check, should_be
from fairpipe.fairness.stats.estimates import Floats

_T = TypeVar("_T")


def sequence(values: Any, name: str) -> list[Any]:
    """Any iterable that has something in it, but not a bare string or mapping. A DataFrame gives its rows."""
    if hasattr(values, "columns") and hasattr(values, "__arrow_c_stream__"):
        from fairpipe.fairness.data.sources.frame import as_pandas

        values = as_pandas(values)
    if hasattr(values, "columns") and hasattr(values, "to_dict"):
        values = values.astype(object).where(values.notna(), None).to_dict("records")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise DataError(f"{name} should be a list, but is {type(values).__name__}.")
    if not (found := list(values)):
        raise DataError(f"{name} is empty. Give at least one entry.")
    return found


def text(value: Any, name: str) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise DataError(f"{name} should be text that is not blank, but is {value!r:.60}.")
    return str(value)


def number(value: Any, name: str) -> float:
    if not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
        raise DataError(f"{name} should be a finite number, but is {value!r:.40}.")
    return float(value)


def label(value: Any, name: str) -> Any:
    """Text or a number, as Python's own type and not NumPy's or torch's."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if not isinstance(value, (str, int, float, Real)) or value != value:
        raise DataError(f"{name} should be text or a number, but is {value!r:.40}.")
    return value


def each(check: Callable[[Any, str], _T]) -> Callable[[Any, str], list[_T]]:
    """The check of a list, from that of an entry."""
    return lambda values, name: [check(one, f"{name}[{at}]") for at, one in enumerate(sequence(values, name))]


texts = each(text)
TextList = Annotated[Sequence[str], texts]
Labels = Annotated[Sequence[Any], each(label)]
TextsOrNone = Annotated[Sequence[str | None], sequence]


def records(data: Any, *needed: str) -> list[Mapping[str, Any]]:
    """Rows with text under each needed key. A row that is a tuple has them in that order."""
    rows = []
    for place, row in enumerate(sequence(data, "the data")):
        if isinstance(row, tuple | list) and len(row) == len(needed):
            row = dict(zip(needed, row, strict=True))
        if not isinstance(row, Mapping):
            raise DataError(f"row {place} should have {' and '.join(needed)}, but is {row!r:.60}.")
        for key in needed:
            if key not in row:
                raise DataError(f"row {place} has no {key!r}, only {listed(row)}. Rename the field with it.")
            text(row.get(key), f"{key!r} of row {place}")
        rows.append(row)
    return rows


def same_length(**lists: Any) -> None:
    if len(set(sizes := [len(values) for values in lists.values()])) > 1:
        raise DataError(f"{' and '.join(lists)} should be equally long, but have {sizes} entries.")


def float_array(values: Any) -> Floats:
    """Empty if they are not numbers of one shape."""
    try:
        return np.asarray(values, dtype=float).copy()
    except (TypeError, ValueError):
        return np.empty(0)


def finite_array(dimensions: int, what: str) -> Check:
    def holds(values: Any) -> bool:
        array = float_array(values)
        return bool(array.ndim == dimensions and array.size and np.isfinite(array).all())

    return should_be(f"{what}, with nothing missing or infinite", holds)
