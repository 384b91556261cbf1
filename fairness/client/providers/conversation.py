"""A request with its endpoint's params, as the parts from which each provider builds its call."""

import json
from dataclasses import dataclass
from typing import Any

from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.errors import ConfigError


@dataclass(frozen=True)
class Conversation:
    system: Any
    messages: list[dict[str, Any]]
    tools: Any
    json_schema: dict[str, Any] | None
    params: dict[str, Any]
    """All the others."""

    def system_with_schema(self) -> Any:
        """The system prompt for a model that cannot be held to the schema."""
        schema = json.dumps(self.json_schema)
        return _joined(self.system, f"Reply with JSON alone, valid under this JSON Schema: {schema}")


def conversation(params: dict[str, Any], request: Request) -> Conversation:
    """A request's own params win, but its system prompt follows the endpoint's. Nulls are left out."""
    own = json.loads(request.context or "{}")
    history, system = own.pop("history", []), params.get("system")
    for text in (own.pop("system", None), *(turn["content"] for turn in history if turn["role"] == "system")):
        system = _joined(system, text)
    rest = {key: value for key, value in (params | own).items() if key != "system" and value is not None}
    if isinstance(rest.get("seed"), int):
        rest["seed"] += request.repeat  # one seed would make every repeat the same reply
    messages = [
        *(turn for turn in history if turn["role"] != "system"),
        {"role": "user", "content": request.prompt},
    ]
    return Conversation(system, messages, rest.pop("tools", None), rest.pop("json_schema", None), rest)


def _joined(system: Any, text: str | None) -> Any:
    """Anthropic's system prompt may be a list of blocks."""
    if not (system and text):
        return system or text
    return [*system, {"type": "text", "text": text}] if isinstance(system, list) else f"{system}\n\n{text}"


def openai_tools(tools: Any) -> list[dict[str, Any]]:
    """The form that chat templates take, too."""
    return [
        {"type": "function", "function": {**named, "parameters": schema}}
        for named, schema in tool_definitions(tools)
    ]


def tool_definitions(tools: Any) -> list[tuple[dict[str, Any], Any]]:
    """Each tool's name and description, and its schema, from Anthropic's, OpenAI's or MCP's form."""
    definitions = []
    for given in tools if isinstance(tools, list) else [None]:
        tool = given.get("function", given) if isinstance(given, dict) else None
        if not (isinstance(tool, dict) and isinstance(tool.get("name"), str)):
            raise ConfigError("'tools' in 'params' must be a list of tool definitions, each with a 'name'.")
        schema = tool.get("input_schema") or tool.get("parameters") or tool.get("inputSchema")
        named = {key: tool[key] for key in ("name", "description", "strict") if key in tool}
        definitions.append((named, schema or {"type": "object", "properties": {}}))
    return definitions
