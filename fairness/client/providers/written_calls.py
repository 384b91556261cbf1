"""Reading tool calls out of a local model's text, which no server has parsed."""

import json
import re
from typing import Any


def written_calls(text: str) -> tuple[dict[str, Any], ...]:
    """Each JSON object with a `name` and arguments, tagged or not.

    A tag with no such object is a call too, with no name: the model did not abstain.
    """
    calls, decoder, end = [], json.JSONDecoder(), 0
    for opening in re.finditer(r"\{", text):
        if opening.start() < end:
            continue
        try:
            found, stop = decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            continue
        keys = [key for key in ("arguments", "parameters") if key in found]
        if "description" in found and keys == ["parameters"]:  # It repeats a tool's definition.
            end = stop
        elif isinstance(found.get("name"), str) and keys:
            calls.append({"name": found["name"], "arguments": found[keys[0]]})
            end = stop
    if not calls and "<tool_call>" in text:
        return ({"name": "", "arguments": text.partition("<tool_call>")[2]},)
    return tuple(calls)
