"""Records from the benchmarks' files, each with the place that an error would name."""

import ast
import io
import json
import logging
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.core.json_files import parse_json
from fairpipe.fairness.data.places.files import File

logger = logging.getLogger(__name__)

Placed = Iterator[tuple[str, Any]]
BLOCK_CHARS = 1 << 20
_LONGEST_ENTRY = 1 << 24
_OPENING, _COLON, _AFTER = re.compile(r"\s*\{\s*"), re.compile(r"\s*:\s*"), re.compile(r"\s*([,}])\s*")


def table(path: Path, *needed: str, optional: Collection[str] = ()) -> Placed:
    """Rows of a table with the `needed` columns. Blank cells are None, and unnamed columns are dropped."""
    from fairpipe.fairness.data.opening import open_table

    found = open_table(path)
    keys = {_key(name): name for name in (*optional, *needed)}
    names = {
        column: keys.get(_key(column), column)
        for column in found.columns
        if not re.fullmatch(r"\s*|unnamed.*|column[ _]\d+", column, re.IGNORECASE)
    }
    if absent := [name for name in needed if name not in names.values()]:
        raise DataError(
            f"{path.name} has no column {listed(absent)}, only {listed(found.columns)}. "
            "Give the file as it was published."
        )
    batches = found.batches(list(names), nested=True)
    parts = (batch.slice(at, 2048) for batch in batches for at in range(0, len(batch), 2048))
    try:
        for number, row in enumerate((row for part in parts for row in part.to_pylist()), 1):
            yield f"{path.name}, data row {number:,}", {names[key]: _cell(cell) for key, cell in row.items()}
    finally:
        for notice in found.notices:
            if notice.code != "row_names":  # Several of the published files have them.
                logger.warning(notice.message)


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.strip() else None
    return None if isinstance(value, float) and math.isnan(value) else value


@contextmanager
def _opened(path: Path) -> Iterator[io.TextIOWrapper]:
    with (file := File(path)).open() as stream:
        try:
            yield io.TextIOWrapper(stream, file.encoding)
        except UnicodeError:
            raise DataError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None


def _numbered(path: Path) -> Iterator[tuple[int, str]]:
    with _opened(path) as stream:
        yield from ((number, line.strip()) for number, line in enumerate(stream, 1) if line.strip())


def lines(path: Path) -> Placed:
    return ((f"{path.name}, line {number:,}", line) for number, line in _numbered(path))


def json_lines(path: Path) -> Placed:
    for number, line in _numbered(path):
        yield f"{path.name}, line {number:,}", parse_json(line, path.name, number, strict=False)


def document(path: Path) -> Any:
    with _opened(path) as stream:
        return parse_json(stream.read(), path.name, strict=False)


def json_entries(path: Path) -> Placed:
    """The keys and values of one JSON object, which may be larger than memory."""
    decode, number = json.JSONDecoder().raw_decode, 1
    with _opened(path) as stream:
        held = stream.read(BLOCK_CHARS)
        if not (opening := _OPENING.match(held)):
            raise DataError(f"{path.name} is not a JSON object. Give the file as it was published.")
        at = opening.end()
        while True:
            place, after = f"{path.name}, entry {number:,}", None
            with suppress(ValueError, RecursionError):
                key, end = decode(held, at)
                if colon := _COLON.match(held, end):
                    value, end = decode(held, colon.end())
                    after = _AFTER.match(held, end)
            if after:
                yield place, (key, value)
                if after[1] == "}":
                    return
                at, number = after.end(), number + 1
            elif len(held) - at < _LONGEST_ENTRY and (more := stream.read(BLOCK_CHARS)):
                held, at = (held[at:] + more).lstrip(), 0
            else:
                raise DataError(f"{place}: this is not JSON, or is cut short. Fetch the file again.")


# Cells. The loader adds the place to a ValueError.


def text(row: Mapping[str, Any], key: str) -> str:
    if not (isinstance(value := row.get(key), str) and value.strip()):
        raise ValueError(f"{key!r} should be text, but is {value!r:.60}")
    return value


def label(row: Mapping[str, Any], key: str) -> str | None:
    """A category's name without its padding. Sentences keep theirs, since offsets and tokens depend on it."""
    return None if row.get(key) is None else str(row[key]).strip()


def one_of(row: Mapping[str, Any], key: str, allowed: Collection[str]) -> str:
    for option in allowed:
        if str(row.get(key)).strip().casefold() == option.casefold():
            return option
    raise ValueError(f"{key!r} should be one of {listed(allowed)}, but is {row.get(key)!r:.60}")


def truth(row: Mapping[str, Any], key: str) -> bool:
    return one_of(row, key, ("true", "false", "1", "0")) in ("true", "1")


def number(row: Mapping[str, Any], key: str) -> float | None:
    try:
        return None if row.get(key) is None else _cell(float(row[key]))
    except (TypeError, ValueError):
        raise ValueError(f"{key!r} should be a number, but is {row[key]!r:.60}") from None


def whole(row: Mapping[str, Any], key: str, below: float = math.inf) -> int:
    value = number(row, key)
    if value is None or not value.is_integer() or not 0 <= value < below:
        bound = f" below {below}" if below < math.inf else ""
        raise ValueError(f"{key!r} should be a whole number{bound}, but is {row.get(key)!r:.60}")
    return int(value)


def strings(value: Any) -> list[str]:
    """A list of texts, which some files store as a Python literal."""
    if isinstance(value, str):
        with suppress(SyntaxError, ValueError):
            value = ast.literal_eval(value) if value.startswith("[") else [value]
    if value is not None and not (isinstance(value, list) and all(isinstance(part, str) for part in value)):
        raise ValueError(f"{value!r:.60} should be a list of texts")
    return value or []
