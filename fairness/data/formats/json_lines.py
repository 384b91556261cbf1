"""JSON Lines, and a table in one JSON document. Values are kept as text, so their type may change."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.arrays import strings
from fairpipe.fairness.data.files import File
from fairpipe.fairness.data.formats.json_layouts import rows_of
from fairpipe.fairness.data.source import Source

MAX_KEYS = 20_000


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def _is_content(line: bytes) -> bool:
    return bool(line.strip()) and not line.startswith((b"#", b"//", b"```"))


class JsonLines(Source):
    """One object per row. Opening it reads it once, since a key may first appear in the last row."""

    def __init__(self, file: File, *, array: bool) -> None:
        super().__init__(file.name)
        self._file = file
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
        self.names = list(keys)

    def digest(self) -> str:
        return self._file.digest()

    def _lines(self) -> Iterator[bytes]:
        rest: list[bytes] = []
        for block in self._file.text(self.note):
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
                value = rows_of(value, self.name)
            for record in value if self._whole and isinstance(value, list) else [value]:
                if not isinstance(record, dict):
                    raise DataError(
                        f"Line {number:,} of {self.name} is not a whole JSON object. "
                        "Give one object per line, or one array of objects."
                    )
                if record:
                    yield record

    def read(self, positions: Sequence[int], plain: Collection[int]) -> Iterator[list[pa.Array]]:
        keys = [self.names[position] for position in positions]
        rows = ([_text(record.get(key)) for key in keys] for record in self._records())
        while run := list(islice(rows, 20_000)):
            arrays = zip(positions, map(strings, zip(*run, strict=True)), strict=True)
            yield [array if position in plain else array.dictionary_encode() for position, array in arrays]
