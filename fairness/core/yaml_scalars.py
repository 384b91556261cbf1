"""YAML's `1.10`, `true` and `null` are values under one key and names under another, by the key's type."""

from collections.abc import Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel


class Scalar(str):
    """The text of an unquoted scalar, as typed, with the `value` that YAML reads in it."""

    value: object

    def __bool__(self) -> bool:
        return bool(self.value)


class _Read(dict[Any, Any]):
    """A mapping of plain values that remembers how they were typed."""

    typed: dict[Any, Any]


def plain(data: Any) -> Any:
    """`data` with YAML's own values in place of its `Scalar`s."""
    if isinstance(data, dict):
        read = _Read({plain(key): plain(value) for key, value in data.items()})
        read.typed = data
        return read
    if isinstance(data, list):
        return [plain(item) for item in data]
    return data.value if isinstance(data, Scalar) else data


def as_typed(data: Any) -> Any:
    """Undo `plain`, as is needed before a mapping is copied or changed on its way to `settled`."""
    return dict(data.typed) if isinstance(data, _Read) and data == plain(data.typed) else data


def settled(data: Any, annotation: Any = Any) -> Any:
    """`data` with each scalar made the text or the value that `annotation` asks for."""
    data = as_typed(data)
    if not isinstance(data, Scalar | dict | list):
        return data
    kinds = list(_kinds(annotation))
    if isinstance(data, dict):
        return _settled_mapping(data, kinds)
    items = [item for kind in kinds if get_origin(kind) in (list, tuple) for item in get_args(kind)[:1]]
    if isinstance(data, list):
        return [settled(item, items[0] if items else Any) for item in data]
    # One name may stand where a list of them is meant.
    kinds += [kind for item in items for kind in _kinds(item)]
    valued = NoneType in kinds if data.value is None else any(kind in (bool, int, float) for kind in kinds)
    return str(data) if len(data) and not valued and (str in kinds or Path in kinds) else data.value


def _settled_mapping(data: dict[Any, Any], kinds: list[Any]) -> dict[Any, Any]:
    models = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
    fields = {name: field for model in reversed(models) for name, field in model.model_fields.items()}
    keys, values = next((get_args(kind) for kind in kinds if get_origin(kind) is dict), (Any, Any))
    found = {}
    for key, value in data.items():
        field = fields.get(key)
        if (name := settled(key, str if models else keys)) in found:
            raise ValueError(f"it has the key {name!r} twice, written differently. Keep one of them.")
        left_out = field and not field.is_required() and isinstance(value, Scalar) and value.value is None
        found[name] = None if left_out else settled(value, field.annotation if field else values)
    return found


def _kinds(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows."""
    if (origin := get_origin(annotation)) in (Annotated, Union, UnionType):
        for inner in get_args(annotation)[: 1 if origin is Annotated else None]:
            yield from _kinds(inner)
    else:
        yield annotation
