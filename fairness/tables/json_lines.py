"""JSON Lines, and a JSON array of objects. Values are kept as text, so their type may change at any row."""

import json
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from fairpipe.fairness.errors import DataError
from fairpipe.fairness.tables.arrays import strings
from fairpipe.fairness.tables.files import File
from fairpipe.fairness.tables.source import Source

MAX_KEYS = 20_000


def _text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


class JsonLines(Source):
    """One object per row. Opening it reads it once, since a key may first appear in the last row."""

    def __init__(self, file: File, *, array: bool) -> None:
        super().__init__(file.name)
        self._file = file
        self._array = array
        keys: dict[str, Any] = {}
        for record in self._records():
            keys.update(record)
            if len(keys) > MAX_KEYS:
                raise DataError(f"{self.name} has over {MAX_KEYS:,} keys. Give each row the same keys.")
        self.names = list(keys)

    def digest(self) -> str:
        return self._file.digest()

    def _lines(self) -> Iterator[bytes]:
        if self._array:
            yield b"".join(self._file.text(self.note))
            return
        rest = b""
        for block in chain(self._file.text(self.note), [b"\n"]):
            lines = (rest + block).splitlines(keepends=True)
            rest = lines.pop() if lines and block != b"\n" else b""
            yield from lines

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        if len(record) < len(pairs):
            for key, value in pairs:
                if record[key] != value:
                    raise DataError(f"An object in {self.name} has two values for {key!r}. Rename one key.")
        return record

    def _records(self) -> Iterator[dict[str, Any]]:
        decode = json.JSONDecoder(parse_float=str, parse_int=str, object_pairs_hook=self._object).decode
        for number, line in enumerate(self._lines(), 1):
            if not line.strip() or (not self._array and line.startswith((b"#", b"//", b"```"))):
                continue
            try:
                value = decode(line.decode())
            except (json.JSONDecodeError, RecursionError) as error:
                number = getattr(error, "lineno", 1) if self._array else number
                value = None
            for record in value if self._array and isinstance(value, list) else [value]:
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
