"""Checks that the input containers and the metrics share. Each error names the place."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.stats.estimates import Floats

_SHORT = {
    "t1": "target_1", "t2": "target_2", "a1": "attribute_1", "a2": "attribute_2",
    "a": "attribute_1", "b": "attribute_2",
}  # fmt: skip
"""Other names for the sets of an association test."""
_C = TypeVar("_C")


def sequence(values: Any, name: str) -> list[Any]:
    """Any iterable that has something in it, but not a bare string or mapping. A DataFrame gives its rows."""
    if hasattr(values, "columns") and hasattr(values, "to_dict"):
        values = values.astype(object).where(values.notna(), None).to_dict("records")
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise DataError(f"{name} should be a list, but is {type(values).__name__}.")
    if not (found := list(values)):
        raise DataError(f"{name} is empty. Give at least one entry.")
    return found


def text(value: Any, name: str) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise DataError(f"{name} should be text that is not blank, but is {repr(value)[:60]}.")
    return str(value)


def texts(values: Any, name: str) -> list[str]:
    return [text(value, f"{name}[{place}]") for place, value in enumerate(sequence(values, name))]


def records(data: Any, *needed: str) -> list[Mapping[str, Any]]:
    """Rows with text under each needed key. A row that is a tuple has them in that order."""
    rows = []
    for place, row in enumerate(sequence(data, "the data")):
        if isinstance(row, tuple | list) and len(row) == len(needed):
            row = dict(zip(needed, row, strict=True))
        if not isinstance(row, Mapping):
            raise DataError(f"row {place} should have {' and '.join(needed)}, but is {repr(row)[:60]}.")
        for key in needed:
            if key not in row:
                raise DataError(
                    f"row {place} has no {key!r}, only {listed(row)}. Rename the field that holds it."
                )
            text(row.get(key), f"{key!r} of row {place}")
        rows.append(row)
    return rows


def same_length(**lists: Any) -> None:
    if len(set(sizes := [len(values) for values in lists.values()])) > 1:
        raise DataError(f"{' and '.join(lists)} should be equally long, but have {sizes} entries.")


def built(kind: type[_C], data: Any) -> _C:
    """The container itself, or one built from a mapping of its fields."""
    if isinstance(data, kind):
        return data
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    if not isinstance(data, Mapping):
        raise DataError(
            f"the data should be a {kind.__name__} or a mapping of {listed(names)}, but is "
            f"{type(data).__name__}."
        )
    given = {_SHORT.get(str(key).lower(), key): value for key, value in data.items()}
    if absent := [name for name in names if given.get(name) is None]:
        raise DataError(f"the data lacks {listed(absent)}. A {kind.__name__} needs {listed(names)}.")
    return kind(**{name: given[name] for name in names})


def number(value: Any, name: str) -> float:
    if not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
        raise DataError(f"{name} should be a finite number, but is {value!r:.40}.")
    return float(value)


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_count(value: Any, name: str, least: int = 1) -> None:
    if not is_whole(value) or value < least:
        raise ConfigError(f"{name} should be a whole number of at least {least}, but is {value!r}.")


def check_share(value: Any, name: str) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ConfigError(f"{name} should lie between 0 and 1, but is {value!r}.")


def check_choice(value: Any, name: str, *allowed: str) -> None:
    if value not in allowed:
        raise ConfigError(f"{name} should be one of {listed(allowed)}, but is {value!r}.")


def finite_array(values: Any, name: str, dimensions: int) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != dimensions or not array.size or not np.isfinite(array).all():
        kind = ("a number", "a list of numbers", "a matrix of layers by heads")[dimensions]
        raise ConfigError(f"{name} should be {kind}, with nothing missing or infinite.")
    return array
