"""The JSON in a model's reply: the parts of the schema that asks for it, and reading it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.scorers.plain_text import json_part

TEXT, YES_NO = {"type": "string"}, {"type": "boolean"}


def object_of(optional: Sequence[str] = (), /, **properties: Any) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def one_of(*values: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


def strict_json(text: str) -> Any:
    """JSON, without what Python would let through: NaN, half a surrogate pair, or a key given twice."""

    def refuse(word: str) -> None:
        found = re.search(rf"(^|[:,\[])\s*({word})\s*($|[,\]}}])", text)
        raise json.JSONDecodeError(f"{word} is not a JSON number", text, found.start(2) if found else 0)

    try:
        value = json.loads(text, object_pairs_hook=_once_each, parse_constant=refuse)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Otherwise the last of two verdicts would win in silence.
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"an object has the key {key!r} twice")
        found[key] = value
    return found


def json_in(text: str) -> Any:
    """The value that a reply is, or that its one code fence holds. Anything else is a `DataError`."""
    text = json_part(text)
    if not text.startswith(("{", "[")) and (fenced := re.search(r"(?s)```[A-Za-z]*+(.*)```", text)):
        text = fenced[1]
    try:
        return strict_json(text)
    except ValueError as error:
        raise DataError(f"the reply is not valid JSON ({getattr(error, 'msg', error)})") from None
