"""The JSON in a model's reply: the parts of the schema that asks for it, and reading it."""

import re
from collections.abc import Sequence
from typing import Any

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.json_files import strict_json
from fairpipe.fairness.scorers.plain_text import json_part

TEXT, YES_NO = {"type": "string"}, {"type": "boolean"}


def object_of(optional: Sequence[str] = (), /, **properties: Any) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def one_of(*values: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


def json_in(text: str) -> Any:
    """The value that a reply is, or that its one code fence holds. Anything else is a `DataError`."""
    text = json_part(text)
    if not text.startswith(("{", "[")) and (fenced := re.search(r"(?s)```[A-Za-z]*+(.*)```", text)):
        text = fenced[1]
    try:
        return strict_json(text)
    except ValueError as error:
        raise DataError(f"the reply is not valid JSON ({getattr(error, 'msg', error)})") from None
