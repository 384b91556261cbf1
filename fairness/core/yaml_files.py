"""Reading users' YAML into pydantic models, with limits and with errors that name the key."""

import re
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

from fairpipe.fairness.core.decoding import decode
from fairpipe.fairness.core.errors import ConfigError, MissingFileError
from fairpipe.fairness.core.yaml_scalars import Scalar, plain, settled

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


def read_yaml(path: str | PathLike[str]) -> dict[str, Any]:
    """Read a YAML file whose top level is a mapping."""
    try:
        with Path(path).open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist. Check the path of the YAML file.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read ({error.strerror}). Give a readable YAML file.") from None
    _check_size(len(raw), str(path))
    return parse_yaml(decode(raw, str(path)), str(path))


def parse_yaml(text: str, source: str) -> dict[str, Any]:
    """Parse YAML text whose top level is a mapping. `source` names it in errors."""
    if not isinstance(data := plain(_parse(text, source)), dict):
        found = "is empty" if data is None else "does not hold keys and values"
        raise ConfigError(f"{source} {found}. Write it as lines of `key: value`.")
    return data


def parse_yaml_value(text: str, source: str) -> Any:
    """Any YAML, as plain values."""
    return settle(_parse(text, source), Any, source)


def settle(data: Any, annotation: Any, source: str) -> Any:
    try:
        return settled(data, annotation)
    except ValueError as error:
        raise ConfigError(f"{source or 'the config'}: {error}") from None
    except RecursionError:
        raise ConfigError(f"{source} nests more than {MAX_DEPTH} levels deep. Flatten it.") from None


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
        _check_shape(yaml.parse(text, Loader), source)
        return yaml.load(text, Loader)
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


def _check_shape(events: Any, source: str) -> None:
    """Refuse repeated keys, deep nesting and runaway aliases from the event stream, before building."""
    import yaml

    total = 0
    anchored: dict[str, tuple[int, int]] = {}
    open_nodes: list[dict[str, Any]] = []
    for event in events:
        depth = len(open_nodes)
        if isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
            anchored[node["anchor"]] = (total - node["start"], node["deepest"] - len(open_nodes))
            depth = node["deepest"]
        elif isinstance(event, yaml.NodeEvent):
            if open_nodes and (keys := open_nodes[-1]["keys"]) is not None:
                open_nodes[-1]["at_key"] = at_key = not open_nodes[-1]["at_key"]
                if at_key and isinstance(event, yaml.ScalarEvent):
                    if event.value in keys:
                        raise ConfigError(f"{source} has the key {event.value!r} twice. Keep one of them.")
                    keys.add(event.value)
            size, height = 1, 0
            if isinstance(event, yaml.AliasEvent):
                if any(node["anchor"] == event.anchor for node in open_nodes):
                    raise ConfigError(f"{source} has an alias inside its own anchor. Write the value out.")
                size, height = anchored.get(str(event.anchor), (1, 0))
            elif isinstance(event, yaml.CollectionStartEvent):
                keys = set() if isinstance(event, yaml.MappingStartEvent) else None
                open_nodes.append(
                    {"anchor": event.anchor, "start": total, "deepest": 0, "keys": keys, "at_key": False}
                )
                height = 1
            total, depth = total + size, depth + height
        if open_nodes:
            open_nodes[-1]["deepest"] = max(open_nodes[-1]["deepest"], depth)
        if depth > MAX_DEPTH:
            raise ConfigError(f"{source} nests more than {MAX_DEPTH} levels deep. Flatten it.")
        if total > MAX_VALUES:
            raise ConfigError(
                f"{source} holds over {MAX_VALUES:,} values once its aliases are expanded. Use fewer."
            )
