"""A catalogue of tools, from Anthropic's, OpenAI's or MCP's definitions, and gold actions checked by it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.digests import digest
from fairpipe.fairness.core.errors import DataError, listed, suggest
from fairpipe.fairness.core.json_files import read_values
from fairpipe.fairness.toolbench.gold import check_schema, schema_problem, with_literals, without_placeholders
from fairpipe.fairness.toolbench.records import Action, Route

DEFAULT_SCHEMA = "tools"
"""The schema of the tools in a file that names none."""
_INPUT_KEYS = ("input_schema", "inputSchema", "parameters")


@dataclass(frozen=True)
class Tool:
    schema_name: str
    name: str
    description: str
    input_schema: dict[str, Any]

    @property
    def route(self) -> tuple[str, str]:
        return self.schema_name, self.name

    def definition(self) -> dict[str, Any]:
        """The tool in Anthropic's form."""
        return {"name": self.name, "description": self.description, "input_schema": self.input_schema}


@dataclass(frozen=True)
class Catalogue:
    """Every loaded tool. A schema is a named set of tools, such as one MCP server's."""

    tools: tuple[Tool, ...]

    @cached_property
    def by_route(self) -> dict[tuple[str, str], Tool]:
        return {tool.route: tool for tool in self.tools}

    @cached_property
    def digest(self) -> str:
        return digest(self.plain())

    def plain(self) -> dict[str, Any]:
        """The JSON value that `parse_catalogue` reads back."""
        schemas: dict[str, list[dict[str, Any]]] = {}
        for tool in self.tools:
            schemas.setdefault(tool.schema_name, []).append(tool.definition())
        return {"schemas": schemas}

    def eligible(self, exclude: Collection[str] = ()) -> list[Tool]:
        """The possible targets: not excluded (as `name` or `schema.name`), and named by one schema only."""
        owners = Counter(tool.name for tool in self.tools)
        return [
            tool
            for tool in self.tools
            if owners[tool.name] == 1 and tool.name not in exclude and ".".join(tool.route) not in exclude
        ]

    def tool(self, route: Route, path: str = "$") -> Tool:
        if route.route not in self.by_route:
            name = ".".join(route.route)
            hint = suggest(name, [".".join(known) for known in self.by_route]).removesuffix(".")
            raise DataError(f"{path} names {name!r}, which is not in the catalogue. {hint}")
        return self.by_route[route.route]

    def gold(self, action: Action, path: str = "$") -> Action:
        """The action without placeholders and with its fixed fields. If it is not valid, a `DataError`."""
        schema = self.tool(action, path).input_schema
        parameters = with_literals(without_placeholders(action.parameters) or {}, schema)
        if problem := schema_problem(parameters, schema):
            raise DataError(f"{path}.parameters{problem}")
        if action.parameters is None and not parameters:
            return action
        return action.model_copy(update={"parameters": parameters})


def load_catalogue(path: Path) -> Catalogue:
    """Read tool definitions from JSON, JSON Lines or YAML."""
    found = (
        placed
        for line, value in read_values(path).items()
        for placed in _definitions(value, f"{path}, line {line}: $" if line else f"{path}: $")
    )
    return _catalogue(found, str(path))


def parse_catalogue(value: Any, place: str) -> Catalogue:
    """A list of tools, `{tools: […]}`, or named schemas of either. Errors start with `place`."""
    return _catalogue(_definitions(value, place), place)


def _catalogue(found: Iterable[tuple[Any, str, str]], source: str) -> Catalogue:
    tools: dict[tuple[str, str], Tool] = {}
    for value, place, schema in found:
        tool = _tool(value, place, schema)
        if tools.setdefault(tool.route, tool) is not tool:
            raise DataError(f"{place} defines {tool.name!r} a second time. Rename or remove one.")
    if not tools:
        raise DataError(f"{source} defines no tool. List the tools, each with a name and an input schema.")
    return Catalogue(tuple(tools.values()))


def _definitions(value: Any, place: str, schema: str | None = None) -> Iterator[tuple[Any, str, str]]:
    """Each tool definition, with its place and its schema's name."""
    if isinstance(value, list):
        for i, item in enumerate(value):
            if _is_schema(item) and schema is None:
                yield from _definitions(item, f"{place}[{i}]", _name(item, f"{place}[{i}]"))
            else:
                yield item, f"{place}[{i}]", schema or DEFAULT_SCHEMA
    elif not isinstance(value, Mapping):
        raise DataError(f"{place} should be a list of tools, but is {ascii(value)[:60]}. List the tools.")
    elif "jsonrpc" in value and "result" in value:
        yield from _definitions(value["result"], f"{place}.result", schema)
    elif "schemas" in value and schema is None:
        yield from _named(value["schemas"], f"{place}.schemas")
    elif _is_schema(value) and (schema or not all(map(_holds_tools, value.values())) or len(value) == 1):
        if value.get("nextCursor"):
            raise DataError(f"{place} is one page of a list of tools. Join the pages, without 'nextCursor'.")
        named = _name(value, place) if "name" in value and not schema else schema
        yield from _definitions(value["tools"], f"{place}.tools", named)
    elif schema or not all(map(_holds_tools, value.values())):
        yield value, place, schema or DEFAULT_SCHEMA
    else:
        yield from _named(value, place)


def _named(value: Any, place: str) -> Iterator[tuple[Any, str, str]]:
    if not isinstance(value, Mapping):
        yield from _definitions(value, place)
        return
    for name, tools in value.items():
        yield from _definitions(tools, f"{place}.{name}", _name({"name": name}, place))


def _is_schema(value: Any) -> bool:
    return isinstance(value, Mapping) and "tools" in value


def _holds_tools(value: Any) -> bool:
    """Whether a value beside `tools` is another schema, and not a request's `messages`, say."""
    if isinstance(value, list):
        return not any(isinstance(item, Mapping) and "role" in item for item in value)
    return _is_schema(value)


def _name(value: Mapping[str, Any], place: str) -> str:
    if not isinstance(name := value.get("name"), str) or not name.strip():
        raise DataError(f"{place} has no 'name'. Give every tool and schema one, as text.")
    return name.strip()


def _tool(value: Any, place: str, schema: str) -> Tool:
    if isinstance(value, Mapping) and "function" in value:
        value, place = value["function"], f"{place}.function"
    if not isinstance(value, Mapping):
        raise DataError(f"{place} should be a tool, but is {ascii(value)[:60]}. Give its name and schema.")
    name, description = _name(value, place), value.get("description") or ""
    if not isinstance(description, str):
        raise DataError(f"{place}.description is not text. Quote it.")
    keys = [key for key in _INPUT_KEYS if value.get(key) is not None]
    # A misspelt key would otherwise make a tool that takes anything.
    stray = [
        key
        for key, item in value.items()
        if isinstance(item, Mapping) and not keys and "output" not in key and "properties" in item
    ]
    if len(keys) > 1 or stray:
        raise DataError(f"{place} has {listed(keys or stray)}. Give one of {listed(_INPUT_KEYS)}.")
    if not keys:
        return Tool(schema, name, description, {"type": "object", "properties": {}})
    check_schema(value[keys[0]], f"{place}.{keys[0]}")
    return Tool(schema, name, description, {"type": "object", **value[keys[0]]})
