"""JSON Lines, and a table in one JSON document. Values are kept as text, so their type may change."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.arrow.arrays import binary, search
from fairpipe.fairness.data.arrow.batches import arrow
from fairpipe.fairness.data.arrow.distinct import distinct_codes
from fairpipe.fairness.data.arrow.threads import mapped
from fairpipe.fairness.data.nested.json_index import RUN_BYTES, JsonIndex, Keys
from fairpipe.fairness.data.nested.json_layouts import rows_of
from fairpipe.fairness.data.nested.json_shape import ANY_SPACE, SPACE, Shape, decoder
from fairpipe.fairness.data.nested.json_template import Template
from fairpipe.fairness.data.nested.records import BrokenCellError, Records
from fairpipe.fairness.data.places.files import File
from fairpipe.fairness.data.source import Batches, Column, DataOrigin, DataSource, Part, first_rows

MAX_KEYS = 20_000
_START = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*+(\[\s*)?\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|\})')
_COMMENT = re.compile(rb"(?<![^\r\n])(?:#|//|```)[^\r\n]*")
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|$)")
_FIRST_KEY = re.compile(rb'\s*\[\s*(\{\s*"(?:[^"\\]|\\.)*")')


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


class JsonLines(DataSource):
    """One object per row. Opening it checks all of it, since a key may first appear in the last row."""

    file: File

    def __init__(self, file: File, *, array: bool) -> None:
        super().__init__(file.name, file=file)
        self._keys: dict[str, Any] = {}
        self._decode = decoder(self.name).decode
        self._commented = False
        self._template, self._uniform = Template(b"", {}), set[int]()
        """The first line, and the numbers of the runs in which all lines are like it."""
        self._document: list[bytes] | None = None
        """The rows as runs of objects, if the file had to be read whole."""
        self._runs = self._items if array else self._lines
        first = [] if array else list(islice(self._content(), 2))
        if len(first) == 2 and (first[0][0].rstrip().endswith(b"}") or first[1][0].startswith(b"{")):
            self._check_lines(*first[0])
        elif not (array and self._check_items()):
            self._read_document()
        self.schema = [Column(key) for key in self._keys]

    def _meet(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            self._keys.update(record)
            if len(self._keys) > MAX_KEYS:
                raise DataError(f"{self.name} has over {MAX_KEYS:,} keys. Give each row the same keys.")

    def _blocks(self) -> Iterator[bytes]:
        for block in self.file.text(self.note):
            yield from (block[at : at + RUN_BYTES] for at in range(0, len(block), RUN_BYTES))

    def _lines(self) -> Iterator[bytes]:
        """Runs of whole lines."""
        rest: list[bytes | memoryview] = []
        step = RUN_BYTES * (2 if self._template.cells else 1)
        for block in self.file.text(self.note):
            start = 0
            for stop in range(step, len(block) + step, step):
                stop = min(stop, len(block))
                if end := block.rfind(b"\n", start, stop) + 1 or block.rfind(b"\r", start, stop - 1) + 1:
                    yield b"".join([*rest, memoryview(block)[start:end]])
                    rest, start = [], end
            rest.append(block[start:])
        if last := b"".join(rest):
            yield last

    def _content(self) -> Iterator[tuple[bytes, int, int]]:
        """The lines that are no comment nor blank, each with its run's number and its place in that."""
        for number, run in enumerate(self._lines()):
            for at, (line,) in enumerate(map(re.Match.groups, _LINE.finditer(run))):
                if line.strip() and not _COMMENT.match(line):
                    yield line, number, at

    def _check_lines(self, line: bytes, *place: int) -> None:
        """It is given the first line, as `_content` yields it."""
        shape = Shape(SPACE)
        self._meet([first := self._record(line, *place)])
        self._template = Template(line, first)

        def checked(numbered: tuple[int, bytes]) -> bytes:
            """The run, unless it is known to be sound."""
            number, run = numbered
            if self._template.fits(run):
                self._uniform.add(number)
            elif not search(rf"^(?:{shape.line}[\r\n])*{shape.line}$", run):
                return run
            return b""

        for number, run in enumerate(mapped(checked, enumerate(self._lines()))):
            lines = run.splitlines()
            for places in shape.misfits(binary(lines)):
                records = [self._record(lines[at], number, at) for at in places]
                self._meet(records)
                shape.learn(records)

    def _record(self, line: bytes, run: int, at: int) -> dict[str, Any]:
        """A line decoded. `at` is its place in the run of that number."""
        if not line.strip() or _COMMENT.match(line):
            self._commented |= bool(line.strip())
            return {}
        try:
            if isinstance(record := self._decode(line.decode()), dict):
                return record
        except (json.JSONDecodeError, RecursionError):
            pass
        runs = self._lines()
        number = sum(len(earlier.splitlines()) for earlier in islice(runs, run)) + at + 1
        later = chain(next(runs).splitlines()[at + 1 :], runs)
        raise self._broken(number, cut=line.lstrip().startswith(b"{") and not any(map(bytes.strip, later)))

    def _broken(self, line: int, *, cut: bool = False) -> DataError:
        remedy = (
            "The file ends there, so it may be half-written. Wait until it is complete, or remove that row."
            if cut
            else "Give one object per line, or one array of objects."
        )
        return DataError(f"Line {line:,} of {self.name} is not a whole JSON object. {remedy}")

    def _items(self) -> Iterator[bytes]:
        """Runs of an array's items, cut where one seems to start. Valid runs prove the cuts right."""
        blocks = self._blocks()
        if not (start := _FIRST_KEY.match(held := next(blocks))):
            yield b""
            return
        held = held[start.start(1) :]
        for block in blocks:
            if (at := _last_item(block, start[1])) is None:
                held += block
            else:
                yield held + block[:at].rstrip()[:-1]
                held = block[at:]
        yield held.rstrip()[:-1] if held.rstrip().endswith(b"]") else b""

    def _check_items(self) -> bool:
        """Whether the array can be read a run at a time."""
        shape = Shape(ANY_SPACE)

        def checked(run: bytes) -> tuple[bytes, bool]:
            return run, search(
                rf"^{shape.pattern}{ANY_SPACE}(?:,{ANY_SPACE}{shape.pattern}{ANY_SPACE})*$", run
            )

        for run, fits in mapped(checked, self._items()):
            if fits or checked(run)[1]:
                continue
            try:
                records = self._decode(f"[{run.decode()}]")
            except (json.JSONDecodeError, RecursionError):
                return False
            if not (records and all(isinstance(record, dict) for record in records)):
                return False
            self._meet(records)
            shape.learn(records)
        return True

    def _read_document(self) -> None:
        text = "".join(_COMMENT.sub(b"", run).decode() for run in self._lines())
        try:
            value = self._decode(text)
        except (json.JSONDecodeError, RecursionError) as error:
            line = getattr(error, "lineno", 1)
            cut = line > text.rstrip().count("\n") and not text.rstrip().endswith(("}", "]"))
            raise self._broken(line, cut=cut) from None
        records = rows_of(value, self.name) if isinstance(value, dict) else value
        if not all(isinstance(record, dict) for record in records):
            raise self._broken(1)
        self._keys = {}
        self._meet(records)
        runs = (records[at : at + 5000] for at in range(0, len(records), 5000))
        self._document = [json.dumps(run, ensure_ascii=False)[1:-1].encode(errors="replace") for run in runs]

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        return self.fields(list(map(Part, positions)), set(map(Part, plain)))

    def fields(self, parts: Sequence[Part], plain: Collection[Part]) -> Batches:
        return mapped(*self._reader(parts, plain))

    def head(self, positions: Sequence[int], rows: int) -> list[pa.Array]:
        parts = list(map(Part, positions))
        return first_rows(map(*self._reader(parts, parts)), rows)

    def distinct_rows(self, positions: Sequence[int]) -> Batches:
        read, runs = self._reader(list(map(Part, positions)), ())

        def distinct(run: tuple[int, bytes]) -> list[pa.Array]:
            return distinct_codes(arrays) if len((arrays := read(run))[0]) else []

        return filter(None, mapped(distinct, runs))

    def _reader(
        self, parts: Sequence[Part], plain: Collection[Part]
    ) -> tuple[Callable[[tuple[int, bytes]], list[pa.Array]], Iterable[tuple[int, bytes]]]:
        """What reads the parts from a numbered run, and the runs."""
        paths = [(self.schema[part.position].name, *part.path) for part in parts]
        coded = [part not in plain for part in parts]
        runs = self._runs() if self._document is None else self._document
        return lambda numbered: self._values(*numbered, paths, coded), enumerate(runs)

    def _values(
        self, number: int, run: bytes, paths: Sequence[Keys], coded: Sequence[bool]
    ) -> list[pa.Array]:
        self.file.check_unchanged()  # Only the text that was checked may be indexed.
        if number in self._uniform and all(path in self._template.cells for path in paths):
            return self._template.values(run, paths, coded)
        index = JsonIndex(_COMMENT.sub(b"", run) if self._commented else run)
        columns = (self._column(index, path) for path in paths)
        arrays = columns if index.filled.all() else (one.filter(arrow(index.filled)) for one in columns)
        return [one.dictionary_encode() if few else one for one, few in zip(arrays, coded, strict=True)]

    def _column(self, index: JsonIndex, path: Keys) -> pa.Array:
        """The index follows objects alone, and neither lists nor JSON within a string."""
        if len(path) == 1 or not (any(map(str.isdigit, path[1:])) or index.quotes_objects):
            return index.values(path)
        try:
            return Records(index.values(path[:1]), path[0]).at(path[1:])
        except BrokenCellError:
            raise DataError(
                f"A string within {path[0]!r} in {self.name} holds JSON that is cut short or malformed. "
                "Correct it, or make it null."
            ) from None


def _last_item(block: bytes, opening: bytes) -> int | None:
    """Where the last object starts that opens in this way, and follows another."""
    at = len(block)
    while (at := block.rfind(opening, 0, at)) > 0:
        if re.search(rb"\}\s*,\s*$", block[max(at - 64, 0) : at]):
            return at
    return None
