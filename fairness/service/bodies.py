"""The JSON bodies of requests."""

import json
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, WithJsonSchema

from fairpipe.fairness.errors import ConfigError
from fairpipe.fairness.tabular.registry import DEFAULT_METRIC
from fairpipe.fairness.yaml_files import Settings, build

_B = TypeVar("_B", bound=Settings)


def _flat(values: list[Any]) -> list[Any]:
    if any(isinstance(value, list | dict) for value in values):
        raise ValueError("it must hold one number, text, truth value or null for each row.")
    return values


_CELLS = {"type": "array", "minItems": 1, "items": {"type": ["number", "string", "boolean", "null"]}}
Column = Annotated[list[Any], Field(min_length=1), AfterValidator(_flat), WithJsonSchema(_CELLS)]
Threshold = Annotated[float | None, Field(strict=True)]


class ValidateBody(Settings):
    """Predictions to measure. Without a threshold, nothing is gated."""

    y_pred: Column
    sensitive: Column
    y_true: Column | None = None
    threshold: Threshold = None
    metric: str = DEFAULT_METRIC
    min_group_size: int = Field(30, ge=0, lt=2**63, strict=True)


class LLMEvalBody(Settings):
    """An LLM audit. `config` is an object, YAML text, or the name of a file in the service's folder."""

    config: str | dict[str, Any]
    metric: str | None = None
    threshold: Threshold = None


def read_body(model: type[_B], path: Path) -> _B:
    try:
        data = json.loads(path.read_bytes(), parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"the body is not valid JSON ({error}). Send one JSON object.") from None
    return build(model, data, "the body")


def _not_json(word: str) -> None:
    raise ValueError(f"write {word} as null")
