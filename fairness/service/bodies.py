"""The JSON bodies of requests."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, WithJsonSchema

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.json_files import strict_json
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
    raw = path.read_bytes()
    try:
        data = strict_json(raw.decode(json.detect_encoding(raw)))
    except UnicodeEncodeError as error:
        raise half_a_character(error, "the body") from None
    except ValueError as error:
        remedy = "Send one JSON object, with null for what has no value."
        raise ConfigError(f"the body is not valid JSON ({error}). {remedy}") from None
    return build(model, data, "the body")


def half_a_character(error: UnicodeEncodeError, source: str) -> ConfigError:
    """An escape can spell half of a surrogate pair, which no table or report can hold."""
    half = ascii(error.object[error.start])
    return ConfigError(f"{source} holds {half}, which is half of a character. Write it whole.")
