"""Reading users' YAML, with limits on its size and shape.

`1.10`, `true` and `null` are values under one key and names under another. So parsing keeps each as a
`Scalar`, and `settle` decides by the key's type.
"""

import re
from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Union, get_args, get_origin

from pydantic import BaseModel

from fairpipe.fairness.core.decoding import decode
from fairpipe.fairness.core.errors import ConfigError, MissingFileError

if TYPE_CHECKING:
    import yaml

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000
"""Counted with every alias expanded, which is what stops a small file from unfolding into gigabytes."""

# YAML 1.1 reads the groups `no` and `007` as False and 7, and `1e-3` as text. These patterns do not.
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]{0,99})",
    "float": r"[-+]?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|(0|[1-9][0-9]*)\.?[eE][-+]?[0-9]+|\.inf)",
    "merge": r"<<",
}


class Scalar(str):
    """The text of an unquoted scalar, as typed, with the `value` that YAML reads in it."""

    value: object

    def __bool__(self) -> bool:
        return bool(self.value)


def read_yaml(path: str | PathLike[str]) -> dict[str, Any]:
    """A YAML file's keys, with plain values."""
    keys: dict[str, Any] = settle(read_keys(path), Any, str(path))
    return keys


def read_keys(path: str | PathLike[str]) -> dict[str, Any]:
    """`parse_keys` for a file."""
    try:
        with Path(path).open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist. Check the path of the YAML file.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read ({error.strerror}). Give a readable YAML file.") from None
    _check_size(len(raw), str(path))
    return parse_keys(decode(raw, str(path)), str(path))


def parse_keys(text: str, source: str) -> dict[str, Any]:
    """The mapping that the text must be, not yet settled. `source` names it in errors."""
    if not isinstance(data := _parse(text, source), dict):
        found = "is empty" if settle(data, Any, source) is None else "does not hold keys and values"
        raise ConfigError(f"{source} {found}. Write it as lines of `key: value`.")
    return data


def parse_yaml(text: str, source: str) -> Any:
    """Any YAML, as plain values."""
    return settle(_parse(text, source), Any, source)


def settle(data: Any, annotation: Any, source: str) -> Any:
    """`data` with each scalar made the text or the value that `annotation` asks for."""
    try:
        return _settled(data, annotation)
    except ValueError as error:
        raise ConfigError(f"{source or 'the config'}: {error}") from None
    except RecursionError:
        raise _too_deep(source) from None


def _parse(text: str, source: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

        def construct_scalar(self, node: Any) -> str:
            # JSON escapes an emoji as two halves, which PyYAML leaves apart. A lone half is an error.
            return str(super().construct_scalar(node)).encode("utf-16", "surrogatepass").decode("utf-16")

    def keeping_text(loader: Loader, node: Any) -> Scalar:
        scalar = Scalar(node.value)
        scalar.value = yaml.SafeLoader.yaml_constructors[node.tag](loader, node)
        return scalar

    for tag in _SCALARS.keys() - {"merge"}:
        Loader.add_constructor(f"tag:yaml.org,2002:{tag}", keeping_text)
    for tag, pattern in _SCALARS.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{pattern})\Z"), None)
    _check_size(len(text), source)
    try:
        if (root := (loader := Loader(text)).get_single_node()) is None:
            return None
        _check_shape(root, source)
        return loader.construct_document(root)
    except RecursionError:
        raise _too_deep(source) from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(
            f"{source}{line} is not valid YAML: {error.problem}. Check the indentation, brackets and quotes."
        ) from None
    except ConfigError:
        raise
    except UnicodeDecodeError:
        raise ConfigError(f"{source} escapes half of a character. Write the character itself.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        # Besides binary input, PyYAML lets these escape from explicit tags such as `!!int x`.
        raise ConfigError(f"{source} is not valid YAML: {str(error).splitlines()[0]}.") from None


def _check_size(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise ConfigError(f"{source} is over {MAX_BYTES >> 20} MiB, the limit for a config. Is it the data?")


def _too_deep(source: str) -> ConfigError:
    return ConfigError(f"{source} nests more than {MAX_DEPTH} levels deep. Flatten it.")


def _check_shape(root: "yaml.Node", source: str) -> None:
    """Refuse repeated keys, deep nesting and runaway aliases, before any value is built."""
    pending: list[tuple[yaml.Node, ...]] = [(root,)]
    total = 1
    while pending:
        *above, node = path = pending.pop()
        if not isinstance(children := node.value, list):
            continue
        if node in above:
            raise ConfigError(f"{source} has an alias inside its own anchor. Write the value out.")
        if len(path) > MAX_DEPTH:
            raise _too_deep(source)
        if node.id == "mapping":  # type: ignore[attr-defined]
            keys = Counter(key.value for key, _ in children if key.id == "scalar")
            if twice := [key for key, times in keys.items() if times > 1]:
                raise ConfigError(f"{source} has the key {twice[0]!r} twice. Keep one of them.")
            children = [part for pair in children for part in pair]
        if (total := total + len(children)) > MAX_VALUES:
            raise ConfigError(
                f"{source} holds over {MAX_VALUES:,} values once its aliases are expanded. Use fewer."
            )
        pending += [(*path, child) for child in children]


def _settled(data: Any, annotation: Any) -> Any:
    if not isinstance(data, Scalar | dict | list):
        return data
    kinds = list(allowed_types(annotation))
    if isinstance(data, dict):
        return _settled_mapping(data, kinds)
    items = [item for kind in kinds if get_origin(kind) in (list, tuple) for item in get_args(kind)[:1]]
    if isinstance(data, list):
        return [_settled(item, items[0] if items else Any) for item in data]
    # One name may stand where a list of them is meant.
    kinds += [kind for item in items for kind in allowed_types(item)]
    valued = NoneType in kinds if data.value is None else any(kind in (bool, int, float) for kind in kinds)
    return str(data) if len(data) and not valued and (str in kinds or Path in kinds) else data.value


def _settled_mapping(data: dict[Any, Any], kinds: list[Any]) -> dict[Any, Any]:
    models = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
    fields = {name: field for model in reversed(models) for name, field in model.model_fields.items()}
    keys, values = next((get_args(kind) for kind in kinds if get_origin(kind) is dict), (Any, Any))
    found = {}
    for key, value in data.items():
        field = fields.get(key)
        if (name := _settled(key, str if models else keys)) in found:
            raise ValueError(f"it has the key {name!r} twice, written differently. Keep one of them.")
        left_out = field and not field.is_required() and isinstance(value, Scalar) and value.value is None
        found[name] = None if left_out else _settled(value, field.annotation if field else values)
    return found


def allowed_types(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows."""
    if (origin := get_origin(annotation)) in (Annotated, Union, UnionType):
        for inner in get_args(annotation)[: 1 if origin is Annotated else None]:
            yield from allowed_types(inner)
    else:
        yield annotation
