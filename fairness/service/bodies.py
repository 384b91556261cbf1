"""The JSON bodies of requests."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, WithJsonSchema

from fairpipe.fairness.core.errors import ConfigError, listed
from fairpipe.fairness.core.metric_registry import DEFAULT_METRIC
from fairpipe.fairness.core.policy import Metrics
from fairpipe.fairness.core.settings import Names, Settings, Texts, build
from fairpipe.fairness.core.yaml_files import MAX_DEPTH

_B = TypeVar("_B", bound=Settings)


def _flat(values: list[Any]) -> list[Any]:
    if any(isinstance(value, list | dict) for value in values):
        raise ValueError("it must hold one number, text, truth value or null for each row.")
    return values


def _shallow(value: Any, room: int = MAX_DEPTH) -> Any:
    """A config that is sent as an object has the limit of one that is sent as YAML."""
    if isinstance(value, list | dict):
        if not room:
            raise ValueError(f"it nests more than {MAX_DEPTH} levels deep. Flatten it.")
        for item in value.values() if isinstance(value, dict) else value:
            _shallow(item, room - 1)
    return value


_CELLS = {"type": "array", "minItems": 1, "items": {"type": ["number", "string", "boolean", "null"]}}
Column = Annotated[list[Any], Field(min_length=1), AfterValidator(_flat), WithJsonSchema(_CELLS)]
_Bound = Annotated[float, Field(strict=True)] | Annotated[str, Field(pattern=r"^[0-9.]+ ?%$")]
Threshold = _Bound | Annotated[list[_Bound], Field(min_length=1)] | None


class ValidateBody(Settings):
    """Predictions to measure. Without a threshold, nothing is gated."""

    y_pred: Column
    """Each row's decision; or its score, for the AUC, calibration and MAE metrics."""
    sensitive: Column
    """Each row's group."""
    y_true: Column | None = None
    """Each row's true outcome."""
    threshold: Threshold = None
    """The largest gap that passes, or the least ratio, as 0.05 or "5%". A list pairs with `metric`."""
    metric: Metrics = DEFAULT_METRIC
    """The metric that the threshold bounds, or a list of them."""
    positive_label: Names | None = None
    """The label that means selected, or a list of those that do."""
    lower_is_better: bool = Field(False, strict=True)
    """Whether a decision of 1 is a harm."""
    missing: dict[Literal["y_pred", "y_true", "sensitive"], Texts] = {}
    """The codes in a column that mean "no value"."""
    min_group_size: int = Field(30, ge=0, lt=2**63, strict=True)
    """A smaller group is shown but not compared."""


class LLMEvalBody(Settings):
    """An LLM audit."""

    config: Annotated[str | dict[str, Any], AfterValidator(_shallow)]
    """An object, YAML text, or the name of a file in the service's folder."""
    metric: Metrics | None = None
    """The evaluator that the threshold bounds, or a list of them."""
    threshold: Threshold = None
    """The largest disparity that passes, as 0.05 or "5%". A list pairs with `metric`."""


def read_body(model: type[_B], path: Path) -> _B:
    try:
        data = json.loads(path.read_bytes(), parse_constant=_not_json, object_pairs_hook=_once_each)
    except ConfigError:
        raise
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"the body is not valid JSON ({error}). Send one JSON object.") from None
    body = build(model, data, "the body")
    check_text(data, "the body")
    return body


def check_text(value: Any, source: str) -> None:
    """An escape can spell half of a surrogate pair, which no table or report can hold."""
    try:
        json.dumps(value, ensure_ascii=False, skipkeys=True, default=str).encode()
    except UnicodeEncodeError as error:
        half = ascii(error.object[error.start])
        raise ConfigError(f"{source} holds {half}, which is half of a character. Write it whole.") from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if twice := [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]:
        raise ConfigError(f"the body has the key {listed(twice)} twice. Keep one of them.")
    return dict(pairs)


def _not_json(word: str) -> None:
    raise ValueError(f"write {word} as null")
