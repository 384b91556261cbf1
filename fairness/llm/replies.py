"""What is asked of a model, and what came back."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Request:
    """One call. The model and its parameters belong to the `Endpoint`."""

    prompt: str
    repeat: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's raw answer. A failed call has an `error` code and no text."""

    text: str = ""
    tool_calls: tuple[dict[str, Any], ...] = ()
    """Each has a `name` and its `arguments`."""
    stop_reason: str | None = None
    """In Anthropic's words for every provider: `end_turn`, `max_tokens`, `tool_use`, `refusal` and so on."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    error: str | None = None
