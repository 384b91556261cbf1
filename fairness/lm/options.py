"""The options of metrics and loaders, and the fields of their data. Each is one annotated attribute.

Its type is its check: `Literal[...]`, `bool`, or `Annotated[type, check]`, with or without `| None`. A check
takes the value and its name, and returns the value to keep.
"""

import inspect
import math
from collections.abc import Callable, Collection
from dataclasses import Field, dataclass, field, fields
from importlib import import_module
from numbers import Integral, Real
from pkgutil import iter_modules
from types import ModuleType
from typing import (
    Annotated,
    Any,
    ClassVar,
    Literal,
    Self,
    TypeVar,
    Union,
    dataclass_transform,
    get_args,
    get_origin,
)

from fairpipe.fairness.core.errors import ConfigError, suggest

_T = TypeVar("_T")
Check = Callable[[Any, str], Any]


def option(default: _T, meaning: str) -> _T:
    """A default, with the line that the class's docstring gets for it under `Args:`."""
    return field(default=default, metadata={"meaning": meaning})


@dataclass_transform(eq_default=False)
class CheckedFields:
    """Every subclass is a dataclass."""

    _dataclass: ClassVar[dict[str, bool]] = {"eq": False}
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    _meanings: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(**cls._dataclass)(cls)
        added = (f for f in fields(cls) if f.metadata and f.name not in cls._meanings)
        cls._meanings = {f.name: f.metadata["meaning"] for f in added} | cls._meanings
        if lines := [f"\n    {name}: {meaning}" for name, meaning in cls._meanings.items()]:
            cls.__doc__ = f"{inspect.getdoc(cls)}\n\nArgs:{''.join(lines)}"

    @classmethod
    def defined_in(cls, package: ModuleType, key: str) -> dict[str, type[Self]]:
        """The subclasses in a package's modules that have an attribute `key` of their own, by its value."""
        modules = [import_module(one.name) for one in iter_modules(package.__path__, f"{package.__name__}.")]
        classes = [one for module in modules for one in vars(module).values() if isinstance(one, type)]
        return {vars(kind)[key]: kind for kind in classes if issubclass(kind, cls) and key in vars(kind)}

    def checked(self) -> dict[str, Any]:
        """Each field's value, as its type accepts it."""
        return {f.name: _accepted(f.type, getattr(self, f.name), f.name) for f in fields(self)}

    def _check(self) -> None:
        """Refuse values that their types accept, but that do not go together."""


def choices(kind: Any) -> tuple[Any, ...]:
    """The values of a `Literal`, with None if it is optional. Another type has none."""
    if (inner := _optional(kind)) and choices(inner):
        return None, *choices(inner)
    return get_args(kind) if get_origin(kind) is Literal else ()


def _optional(kind: Any) -> Any:
    """The `X` of `X | None`."""
    return get_args(kind)[0] if get_origin(kind) is Union and get_args(kind)[1:] == (type(None),) else None


def _accepted(kind: Any, value: Any, name: str) -> Any:
    if inner := _optional(kind):
        return None if value is None else _accepted(inner, value, name)
    if allowed := (False, True) if kind is bool else choices(kind):
        choose(value, allowed, name)
    for check in filter(callable, getattr(kind, "__metadata__", ())):
        value = check(value, name)
    return value


def choose(value: Any, allowed: Collection[Any], name: str) -> None:
    if value not in tuple(allowed):
        remedy = suggest(str(value), [str(one) for one in allowed if one is not None])
        raise ConfigError(f"{name} cannot be {value!r}. {remedy}")


def should_be(what: str, holds: Callable[[Any], Any]) -> Check:
    def check(value: Any, name: str) -> Any:
        if not holds(value):
            raise ConfigError(f"{name} should be {what}, but is {value!r:.60}.")
        return value

    return check


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def at_least(least: int) -> Check:
    return should_be(f"a whole number of at least {least}", lambda value: is_whole(value) and value >= least)


def real(what: str, holds: Callable[[Any], bool]) -> Check:
    return should_be(f"a number {what}", lambda value: isinstance(value, Real) and holds(value))


Count = Annotated[int, at_least(1)]
CountOrZero = Annotated[int, at_least(0)]
Share = Annotated[float, real("between 0 and 1", lambda value: 0 < value < 1)]
Positive = Annotated[float, real("above 0", lambda value: 0 < value < math.inf)]
Prefix = Annotated[str, should_be("text (for none, pass '')", lambda value: isinstance(value, str))]
