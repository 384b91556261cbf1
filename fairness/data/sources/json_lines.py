"""JSON Lines, and a table in one JSON document. Values are kept as text, so their type may change."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.data.arrays import text_batches
from fairpipe.fairness.data.files import File
from fairpipe.fairness.data.source import Batches, Column, DataOrigin, DataSource

MAX_KEYS = 20_000
_START = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*+(\[\s*)?\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|\})')
_USUAL_KEYS = ("data", "rows", "records", "results", "items")


def open_if_own(origin: DataOrigin) -> DataSource | None:
    if not (file := origin.file):
        return None
    if re.match(r"\s*\[\s*\[", file.start):
        raise DataError(
            f"{file.name} is JSON whose rows name no columns. Save each row as an object, or use CSV."
        )
    if re.fullmatch(r"\s*\[\s*\]\s*", file.start):
        return JsonLines(file, array=True)
    return JsonLines(file, array=bool(match[1])) if (match := _START.match(file.start)) else None


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _is_content(line: bytes) -> bool:
    return bool(line.strip()) and not line.startswith((b"#", b"//", b"```"))


class JsonLines(DataSource):
    """One object per row. Opening it reads it once, since a key may first appear in the last row."""

    file: File

    def __init__(self, file: File, *, array: bool) -> None:
        super().__init__(file.name, file=file)
        self._whole = array
        """Whether the file is one document."""
        if not array:
            first = list(islice((line for line in self._lines() if _is_content(line)), 2))
            self._whole = len(first) == 1 or not (
                first[0].rstrip().endswith(b"}") or first[1].startswith(b"{")
            )
        keys: dict[str, Any] = {}
        for record in self._records():
            keys.update(record)
            if len(keys) > MAX_KEYS:
                raise DataError(f"{self.name} has over {MAX_KEYS:,} keys. Give each row the same keys.")
        self.schema = [Column(key) for key in keys]

    def _lines(self) -> Iterator[bytes]:
        rest: list[bytes] = []
        for block in self.file.text(self.note):
            rest.append(block)
            if b"\n" in block or b"\r" in block:
                *lines, last = b"".join(rest).splitlines(keepends=True)
                rest = [last]
                yield from lines
        yield b"".join(rest)

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            for key, value in pairs:
                if record[key] != value:
                    raise DataError(f"An object in {self.name} has two values for {key!r}. Rename one key.")
        return record

    def _records(self) -> Iterator[dict[str, Any]]:
        decode = json.JSONDecoder(parse_float=str, parse_int=str, object_pairs_hook=self._object).decode
        lines = (line if _is_content(line) else b"\n" for line in self._lines())
        for number, line in enumerate([b"".join(lines)] if self._whole else lines, 1):
            if not line.strip():
                continue
            try:
                value = decode(line.decode())
            except (json.JSONDecodeError, RecursionError) as error:
                number = getattr(error, "lineno", 1) if self._whole else number
                value = None
            if self._whole and isinstance(value, dict):
                value = _rows_of(value, self.name)
            for record in value if self._whole and isinstance(value, list) else [value]:
                if not isinstance(record, dict):
                    raise DataError(
                        f"Line {number:,} of {self.name} is not a whole JSON object. "
                        "Give one object per line, or one array of objects."
                    )
                if record:
                    yield record

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        keys = [self.schema[position].name for position in positions]
        rows = ([_text(record.get(key)) for key in keys] for record in self._records())
        return text_batches(rows, [position not in plain for position in positions])


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def _rows_of(document: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """The rows of a document, as pandas and web APIs lay them out. With no table, it is itself the row."""
    columns, data, values = document.get("columns", []), document.get("data", []), list(document.values())
    if _all(columns, str) and _all(data, list):
        if any(len(row) != len(columns) for row in data):
            raise DataError(f"A row of {name} has not one value for each of its 'columns'. Export it again.")
        return [dict(zip(columns, row, strict=True)) for row in data]
    if tables := [key for key, value in document.items() if _all(value, dict)]:
        if len(tables) > 1 and len(tables := [key for key in tables if key in _USUAL_KEYS] or tables) > 1:
            raise DataError(
                f"{name} holds several tables, under {listed(tables)}. Save one as a file of its own."
            )
        return list(document[tables[0]])
    if _all(values, list) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if isinstance(data, dict) and len(inner := _rows_of(data, name)) > 1:
        return inner
    if not _all(values, dict):
        return [document]
    labels = list(dict.fromkeys(label for value in values for label in value))
    # Both directions are mappings of mappings. Rows are numbered, or else they outnumber the columns.
    numbered = [all(key.isdigit() for key in keys) for keys in (document, labels)]
    if numbered[0] if numbered[0] != numbered[1] else len(document) > len(labels):
        return values
    return [{column: cells.get(label) for column, cells in document.items()} for label in labels]
