"""Reading a JSON, JSON Lines or YAML file into plain values."""

import json
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.decoding import decode
from fairpipe.fairness.core.errors import DataError, MissingFileError
from fairpipe.fairness.core.yaml_files import parse_yaml_value
from fairpipe.fairness.toolbench.reply_json import strict_json


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist. Check its path.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}). Give a readable file.") from None


def parse_json(text: str, path: Path, line: int | None = None) -> Any:
    """`line` is where the text stands, if it is one line of the file."""
    try:
        return strict_json(text)
    except ValueError as error:
        line = line or getattr(error, "lineno", None)
        place, cause = f", line {line}" if line else "", getattr(error, "msg", error)
        raise DataError(f"{path}{place} is not valid JSON: {cause}. Mend it there.") from None


def read_values(path: Path) -> dict[int | None, Any]:
    """The file's values by line number, or its one value under None."""
    text = read_text(path)
    if not text.strip():
        raise DataError(f"{path} is empty. Check its path.")
    if path.suffix.lower() in (".yml", ".yaml"):
        return {None: _yaml(text, path)}
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    if len(lines) > 1 and (path.suffix.lower() in (".jsonl", ".ndjson") or _whole(lines[min(lines)])):
        return {number: parse_json(line, path, number) for number, line in lines.items()}
    return {None: parse_json(text, path)}


def _whole(line: str) -> bool:
    try:
        return isinstance(strict_json(line), dict)
    except ValueError:
        return False


def _yaml(text: str, path: Path) -> Any:
    value = parse_yaml_value(text, str(path))
    try:
        return strict_json(json.dumps(value))
    except (TypeError, ValueError) as error:
        raise DataError(f"{path} holds a value that JSON does not have ({error}). Quote it.") from None
