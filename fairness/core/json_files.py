"""Reading a user's JSON, JSON Lines or YAML into plain values."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.decoding import read_text
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.yaml_files import parse_yaml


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


def parse_json(text: str, source: str | Path, line: int | None = None, *, strict: bool = True) -> Any:
    """The value, or a `DataError` that names `source`. `line` is where the text stands, if it is one line."""
    try:
        return strict_json(text) if strict else json.loads(text)
    except (ValueError, RecursionError) as error:
        line = line or getattr(error, "lineno", None)
        place, cause = f", line {line}" if line else "", getattr(error, "msg", error)
        raise DataError(f"{source}{place} is not valid JSON: {cause}. Fix it there.") from None


def read_values(path: Path, *, strict: bool = True) -> dict[int | None, Any]:
    """The file's values by line number, or its one value under None."""
    text = read_text(path)
    if not text.strip():
        raise DataError(f"{path} is empty. Check its path.")
    if path.suffix.lower() in (".yml", ".yaml"):
        return {None: _yaml(text, path)}
    # Not splitlines: a JSON string may hold U+2028.
    parts = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = {number: line for number, line in enumerate(parts, 1) if line.strip()}
    first, named_lines = lines[min(lines)].strip(), path.suffix.lower() in (".jsonl", ".ndjson")
    if len(lines) > 1 and first != "[" and (named_lines or _whole(first)):
        return {number: parse_json(line, path, number, strict=strict) for number, line in lines.items()}
    return {None: parse_json(text, path, strict=strict)}


def read_records(path: Path, *, strict: bool = True) -> Iterator[tuple[str, Any]]:
    """The lines of JSON Lines, the items of an array, or a lone value, each with its place for an error."""
    for line, value in read_values(path, strict=strict).items():
        if line is None and isinstance(value, list):
            yield from ((f"{path}, record {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"{path}, line {line or 1}", value


def _whole(line: str) -> bool:
    try:
        return isinstance(strict_json(line), dict)
    except ValueError:
        return False


def _yaml(text: str, path: Path) -> Any:
    value = parse_yaml(text, str(path))
    try:
        return strict_json(json.dumps(value))
    except (TypeError, ValueError) as error:
        raise DataError(f"{path} holds a value that JSON does not have ({error}). Quote it.") from None
