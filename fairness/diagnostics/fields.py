"""The validated values that specs, evidence and components are made of."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from fairpipe.fairness.core.errors import ConfigError, InputError, listed
from fairpipe.fairness.core.results import ReadOnly
from fairpipe.fairness.core.settings import Settings, first_problem

_T = TypeVar("_T")


class Checked(Settings):
    """An immutable value, built by keyword. A bad one raises the project's error, naming the field."""

    model_config = ConfigDict(arbitrary_types_allowed=True, validate_default=True)
    error: ClassVar[type[InputError]] = ConfigError

    def __init__(self, /, **data: Any) -> None:
        try:
            super().__init__(**data)
        except ValidationError as error:
            raise self.error(f"{type(self).__name__}: {first_problem(error)}") from None

    # Nested in another model, it leaves the error to the outer one, which knows the whole path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]


def label(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"should be text that is not blank, but is {repr(value)[:60]}.")
    return str(value)


def number(value: Any) -> float:
    try:
        if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    except OverflowError:
        pass
    raise ValueError(f"should be a finite number, but is {repr(value)[:60]}.")


def count(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 0:
        raise ValueError(f"should be a whole number, 0 or more, but is {repr(value)[:60]}.")
    return int(value)


def identifier(value: Any) -> str | int | float:
    if isinstance(value, str):
        return label(value)
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else number(value)


def id_key(value: str | int | float) -> tuple[bool, Any, bool]:
    """Orders ids, and keeps 1, 1.0 and "1" apart."""
    return isinstance(value, str), value, isinstance(value, float)


def repeats(values: Iterable[Hashable]) -> list[Any]:
    return [value for value, times in Counter(values).items() if times > 1]


def digest(value: Any) -> str:
    """Unlike `fairness.digests`, it keeps JSON's spaces: reports and extraction records hold these."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    if twice := repeats(values):
        raise ValueError(f"has {listed(twice)} more than once. List each once.")
    return values


def _in_order(values: Any) -> Any:
    """Any ordered container. Columns are matched by position, so a set's order would pair them at random."""
    if isinstance(values, str | bytes | Mapping | set | frozenset):
        raise ValueError(f"should be a list, but is {repr(values)[:60]}.")
    if hasattr(values, "to_pylist"):
        return values.to_pylist()
    return values.tolist() if hasattr(values, "tolist") else values


def _json_safe(value: Any) -> Any:
    def plain(item: Any) -> Any:
        if isinstance(item, Mapping):
            return dict(item)
        if hasattr(item, "tolist"):
            return item.tolist()
        raise TypeError(f"a {type(item).__name__} is none of them")

    try:
        return json.loads(json.dumps(value, allow_nan=False, default=plain))
    except (TypeError, ValueError) as error:
        raise ValueError(f"should hold only text, finite numbers, lists and mappings: {error}.") from None


def regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}.") from None
    return pattern


def _token_pattern(pattern: str) -> str:
    if re.search(pattern, "") or re.compile(pattern).groups > 1:
        raise ValueError("should not match the empty string, nor have more than one capture group.")
    return pattern


Label = Annotated[str, BeforeValidator(label)]
Number = Annotated[float, BeforeValidator(number)]
Count = Annotated[int, BeforeValidator(count)]
Id = Annotated[Any, PlainValidator(identifier)]
Column = Annotated[tuple[_T, ...], BeforeValidator(_in_order)]
Distinct = Annotated[Column[Label], AfterValidator(_distinct)]
Declared = Annotated[Distinct, Field(min_length=2)]
"""Two or more distinct labels."""
Provenance = Annotated[ReadOnly[Any], BeforeValidator(_json_safe)]
Regex = Annotated[Label, AfterValidator(regex)]
TokenPattern = Annotated[Regex, AfterValidator(_token_pattern)]
WORD_PATTERN = r"\b[\w_]+\b"


def _categories(values: dict[str, _T]) -> dict[str, _T]:
    if len(values) < 2:
        raise ValueError(f"needs two or more categories, but has {len(values)}.")
    if not all(key.strip() for key in values):
        raise ValueError("has a blank category. Name it.")
    return type(values)(sorted(values.items()))


Categories = Annotated[ReadOnly[_T], AfterValidator(_categories)]
"""A value for each of two or more categories, sorted by name."""
