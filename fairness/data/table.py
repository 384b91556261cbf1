"""The table that every command reads, whatever format it came in."""

import logging
import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError, MissingFileError, listed, suggest
from fairpipe.fairness.core.locations import expand_home, locate
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import build
from fairpipe.fairness.data.arrays import (
    as_text,
    blank_where,
    decoded,
    first_true,
    is_text,
    release_memory,
    trimmed,
)
from fairpipe.fairness.data.codes import SWAMPS, Extremes, Suspect, blanked, described, is_missing
from fairpipe.fairness.data.inference import infer
from fairpipe.fairness.data.numbers import NumberColumn, file_mark, marks_in, readings
from fairpipe.fairness.data.source import BATCH_ROWS, DataSource, Origin, name_key
from fairpipe.fairness.data.sources import open_source

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)
R = TypeVar("R")
Missing = Mapping[str, Sequence[str | float]]


def _first_difference(one: pa.Array, other: pa.Array) -> int | None:
    if one.equals(other):
        return None
    one, other = trimmed(one), trimmed(other)
    return first_true(pc.or_kleene(pc.not_equal(one, other), pc.xor(one.is_null(), other.is_null())))


def _gathered(runs: Iterable[list[pa.Array]]) -> Iterator[list[pa.Array]]:
    """Join short runs of rows, since the reader of a batch pays a fixed price for each."""
    held: list[list[pa.Array]] = []
    rows = 0
    for run in runs:
        held.append(run)
        rows += len(run[0])
        if rows >= BATCH_ROWS // 2:
            yield _joined(held)
            held, rows = [], 0
    if rows:
        yield _joined(held)


def _joined(runs: Sequence[list[pa.Array]]) -> list[pa.Array]:
    return runs[0] if len(runs) == 1 else [pa.concat_arrays(parts) for parts in zip(*runs, strict=True)]


class Table:
    """Named columns that can be streamed any number of times, or loaded whole."""

    def __init__(self, source: DataSource, reading: Reading | None = None) -> None:
        self._source = source
        self.reading = reading or Reading()
        """What the user said about how to read it. With the digest, it settles what the cells are."""
        self._positions: dict[str, list[int]] = {}
        for position, name in enumerate(source.names):
            self._positions.setdefault(name, []).append(position)
        self._agreeing: set[str] = set()
        self.name = source.name
        self.columns = list(self._positions)
        self.notices = source.notices
        """What the user must know about how the table was read. Reading it may add to them."""
        self.sheet = source.sheet
        self.divisible = source.divisible
        self.spread: Callable[[Callable[[Table], Any], Table], Iterable[Any]] | None = None
        """If set, it runs a function on each partition of the table elsewhere. Results come in order."""
        if not self.columns:
            raise self._no_rows()
        self._missing: dict[str, list[str]] = {}
        for name, codes in self.reading.missing.items():
            self._missing.setdefault(self._find(name, "`missing`"), []).extend(codes)
        self._real = {name for name, codes in self._missing.items() if not codes}
        """The columns that are known to hold no code for a blank."""
        self._extremes: dict[str, Extremes] | None = None
        """In a partition, what the whole table needs in order to look for such codes."""

    def resolve(self, name: str, asked_by: str) -> str:
        """The column that a user means by `name`. `asked_by` is the option or key that named it."""
        if problem := self._source.unusable.get(found := self._find(name, asked_by)):
            raise DataError(problem)
        self._check_copies(found)
        return found

    def _find(self, name: str, asked_by: str) -> str:
        matches = (
            [name] if name in self._positions else [c for c in self.columns if name_key(c) == name_key(name)]
        )
        aliases = self._source.aliases.items()
        matches = matches or list({own: None for other, own in aliases if name_key(other) == name_key(name)})
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DataError(
                f"{asked_by} names column {name!r}, which in {self.name} could be any of {listed(matches)}. "
                "Write it exactly as the file does."
            )
        if self._source.headerless:
            remedy = f"The file seems to have no header: name its {len(self.columns)} columns with `columns`."
        else:
            remedy = f"{suggest(name, self.columns)} {self._source.hint}".strip()
        raise DataError(f"{asked_by} names column {name!r}, which {self.name} does not have. {remedy}")

    def _check_copies(self, name: str) -> None:
        """Columns of one name can be used only if they are equal."""
        if len(positions := self._positions[name]) == 1 or name in self._agreeing:
            return
        row = 1
        for first, *copies in self._source.batches(positions, positions):
            for copy in copies:
                if (at := _first_difference(first, copy)) is not None:
                    raise DataError(
                        f"{self.name} has {len(positions)} columns called {name!r}, which differ in data row "
                        f"{row + at:,}. Rename or remove all but one."
                    )
            row += len(first)
        self._agreeing.add(name)

    def split(self, most: int) -> list["Table"]:
        """Up to `most` partitions of about equal size. They hold where their rows are, and no rows."""
        pieces = [Table(source, self.reading) for source in self._source.split(most)]
        for piece in pieces:
            piece._agreeing, piece._real, piece._extremes = self._agreeing, self._real, {}
        return pieces

    def check_unchanged(self) -> None:
        """Raise unless the rows that this machine sees are still those that were opened."""
        self._source.check_unchanged()

    def scan(self, function: Callable[["Table"], R], *, numeric: Collection[str] = ()) -> Iterator[R]:
        """The result of `function` for each partition. Unless the table is spread, it is the only one."""
        self._find_marks(numeric)
        if self.spread is None:
            yield function(self)
            return
        whole: dict[str, Extremes] = defaultdict(Extremes)
        for result, notices, extremes in self.spread(partial(_with_findings, function), self):
            for notice in notices:
                self._source.note(notice.code, notice.message)
            for name, found in extremes.items():
                whole[name].merge(found)
            yield result
        self._refuse_codes(whole)

    def _refuse_codes(self, extremes: Mapping[str, Extremes]) -> None:
        for name, ends in extremes.items():
            if found := ends.suspects():
                raise DataError(described(found, name, self.name, self._missing.get(name, ())))
            self._real.add(name)

    def suspect_codes(self, name: str, values: "pd.Series[Any]") -> list[Suspect]:
        """The likely codes for "no value" in a column that `to_pandas` gave."""
        if name in self._real or values.dtype.kind not in "iuf":
            return []
        return Extremes().add(pa.array(values.astype(float))).suspects()

    def check_measures(self, columns: Sequence[str]) -> None:
        """Raise unless these columns hold only numbers and blanks, with no likely code among them."""
        deque(self.batches(columns, numeric=columns) if columns else (), maxlen=0)

    def check_features(self, features: "pd.DataFrame") -> None:
        """Raise if a model could not learn from one of these columns of `to_pandas`, for how it is written.

        A model is judged on what it was given, so a code that leaves the real values apart is only noted.
        """
        for name in features.columns:
            if problem := self._source.unusable.get(name) or self._source.unsettled.get(name):
                raise DataError(problem)
            if found := self.suspect_codes(name, features[name]):
                message = described(found, name, self.name, self._missing.get(name, ()))
                if max(one.ranges_away for one in found) >= SWAMPS:
                    raise DataError(message)
                self._source.note("code_like_value", message)

    def _without_codes(self, values: pa.Array, name: str) -> pa.Array:
        if not (codes := self._missing.get(name)) or not (mask := is_missing(values, codes)).true_count:
            return values
        self._source.note("missing_codes", f"In column {name!r}, {listed(codes)} was read as a blank.")
        return blanked(values, mask)

    def _find_marks(self, numeric: Collection[str]) -> None:
        for name in (self.resolve(name, "The audit") for name in numeric):
            at = self._positions[name][0]
            # Partitions are read apart, and must all read a cell such as 1,234 alike.
            if self.divisible and name not in self._source.marks and is_text(self._source.schema[at].type):
                self._source.marks[name] = set().union(*self.scan(partial(Table._marks_at, position=at)))

    def _marks_at(self, position: int) -> set[str]:
        name, runs = self._source.schema[position].name, self._source.batches([position], [position])
        return set().union(*(marks_in(self._without_codes(run[0], name)) for run in runs))

    def batches(
        self,
        columns: Sequence[str],
        *,
        numeric: Collection[str] = (),
        counts: Collection[str | None] = (),
        nested: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        """Stream one or more columns. Those in `numeric` are float64 with nulls; the rest are as stored.

        `counts` names those of them that count people. In the others, a likely code for "no value" is an
        error, which comes after the last batch. Cells may hold lists and records only if `nested`.
        """
        measured = {c: self.resolve(c, "The audit") for c in columns if c in numeric and c not in counts}
        extremes = {column: Extremes() for column, name in measured.items() if name not in self._real}
        for batch in self._batches(columns, numeric, counts=counts, nested=nested):
            for column, ends in extremes.items():
                ends.add(batch.column(list(columns).index(column)))
            yield batch
        found = {measured[column]: ends for column, ends in extremes.items()}
        if self._extremes is None:
            self._refuse_codes(found)
        else:
            self._extremes |= found

    def _batches(
        self,
        columns: Sequence[str],
        numeric: Collection[str],
        *,
        counts: Collection[str | None] = (),
        lenient: Collection[str] = (),
        nested: bool = False,
    ) -> Iterator[pa.RecordBatch]:
        names = [self.resolve(name, "The audit") for name in columns]
        positions = [self._positions[name][0] for name in names]
        self._find_marks(numeric)
        readers = {
            i: NumberColumn(self._source, names[i], counts=name in counts, lenient=name in lenient)
            for i, name in enumerate(columns)
            if name in numeric
        }
        row = self._source.first_row
        for arrays in _gathered(self._source.batches(positions, {positions[i] for i in readers})):
            for name, array in zip(names, arrays, strict=True):
                if pa.types.is_nested(array.type) and not nested:
                    raise DataError(
                        f"Column {name!r} of {self.name} holds lists or records. Give one value a row."
                    )
            arrays = list(map(self._without_codes, arrays, names))
            for i, reader in readers.items():
                arrays[i] = self._without_codes(self._numbers(arrays[i], names[i], reader, row), names[i])
            row += len(arrays[0])
            yield pa.RecordBatch.from_arrays(arrays, names=list(columns))
        if row == self._source.first_row:
            raise self._no_rows()

    def _numbers(self, values: pa.Array, name: str, reader: NumberColumn, row: int) -> pa.Array:
        kind = values.type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            numbers = values.cast(pa.float64(), safe=False)
        else:
            numbers = reader.read(as_text(values), row)
        if not pc.is_finite(numbers).false_count:
            return numbers
        if (at := first_true(pc.is_inf(numbers))) is not None:
            raise DataError(
                f"The number in data row {row + at:,} of column {name!r} in {self.name} is infinite. "
                "Correct the cell or leave it blank."
            )
        return blank_where(pc.is_nan(numbers), numbers)

    @cached_property
    def _mark(self) -> str:
        return file_mark(self._source) or "."

    def parse_number(self, text: str) -> float | None:
        """One cell as a number, by this file's decimal mark where it could be read in two ways."""
        found = readings(text)
        if len(set(found.values())) > 1:
            return found["." if "." in text and self._source.delimiter is None else self._mark]
        return next(iter(found.values()), None)

    def digest(self) -> str:
        """The SHA-256 of the content. It shares no state with reading, so another thread may call it."""
        return self._source.fingerprint()

    def to_pandas(self, *, text: Collection[str] = ()) -> "pd.DataFrame":
        """The whole table, with each column's type inferred from all its rows unless it is in `text`."""
        positions = range(len(self._source.names))
        runs = [run for run in self._source.batches(positions, positions) if len(run[0])]
        if not runs:
            raise self._no_rows()
        # A column's text is let go once it is typed, so that the table is never held twice.
        stored = deque(zip(*runs, strict=True))
        del runs
        kept: dict[str, pa.Array] = {}
        repeated: dict[str, pa.Array] = {}
        for name in self._source.names:
            label, values = name, pa.concat_arrays([_wide(part) for part in stored.popleft()])
            if len(self._positions[name]) > 1:
                repeated.setdefault(name, values)
            if name in kept:
                if _first_difference(repeated[name], values) is None:
                    continue
                label = next(new for n in count(1) if (new := f"{name}.{n}") not in {*kept, *self.columns})
                self._source.note(
                    "duplicate_column",
                    f"{self.name} has columns called {name!r} that differ. A later one is now {label!r}.",
                )
            values = as_text(values) if pa.types.is_nested(values.type) else values
            values = self._without_codes(values, name)
            values = trimmed(values) if name in text else infer(values, label, self._source)
            kept[label] = self._without_codes(values, name)
            release_memory()
        frame: pd.DataFrame = pa.table(kept).to_pandas()
        del kept
        release_memory()
        return frame

    def frames(
        self, columns: Sequence[str], rows: int, *, text: Collection[str] = (), numeric: Collection[str] = ()
    ) -> Iterator["pd.DataFrame"]:
        """Stream columns, `rows` at a time. A first pass gives each one type for all its rows."""
        kinds: dict[str, set[pa.DataType]] = {name: set() for name in columns if name not in text}
        for batch in self.batches(list(kinds)) if kinds else ():
            for name, values in zip(kinds, batch.columns, strict=True):
                typed = infer(values, name, self._source)
                holed = typed.null_count and pa.types.is_integer(typed.type)
                kinds[name].add(pa.float64() if holed else typed.type)
        whole = {name: next(iter(found)) for name, found in kinds.items() if len(found) == 1}
        floats = {
            name
            for name, found in kinds.items()
            if (pa.float64() in found and all(map(pa.types.is_integer, found - {pa.float64()})))
            or (name in numeric and whole.get(name) != pa.bool_())
        }
        lenient = {name for name, found in kinds.items() if pa.float64() in found}
        for batch in self._batches(columns, floats, lenient=lenient):
            arrays = {}
            for name, values in zip(columns, batch.columns, strict=True):
                if name in floats:
                    arrays[name] = values
                elif name not in whole or is_text(whole[name]):
                    arrays[name] = trimmed(values)
                else:
                    arrays[name] = (trimmed(values) if is_text(values.type) else decoded(values)).cast(
                        whole[name]
                    )
            for part in pa.table(arrays).to_batches(rows):
                yield part.to_pandas()

    def _no_rows(self) -> DataError:
        return DataError(f"{self.name} has no rows of data. Give a table with a header and at least one row.")


def _with_findings(
    function: Callable[[Table], R], piece: Table
) -> tuple[R, list[Notice], dict[str, Extremes]]:
    return function(piece), piece.notices, piece._extremes or {}


def _wide(values: pa.Array) -> pa.Array:
    """Text with 64-bit offsets, since a whole column may pass 2 GB."""
    return decoded(values).cast(pa.large_string()) if is_text(values.type) else values


def open_table(
    data: object,
    *,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Missing | None = None,
    needs: Iterable[str | None] = (),
) -> Table:
    """Open a path, a URL, `-` for standard input, or a table in memory.

    The keywords are the keys of `Reading`, but for `needs`: the columns that the user has named, by which a
    workbook's sheet is chosen.
    """
    given = {"columns": columns or None, "sheet": sheet, "encoding": encoding, "missing": missing}
    how = build(Reading, given, "")
    if not isinstance(data, str | os.PathLike):
        return Table(open_source(Origin("the DataFrame", how, frame=data)), how)
    if not os.fspath(data):
        raise MissingFileError("The data must be a file, a folder or a URL. Give its path.")
    place = expand_home(place) if isinstance(place := locate(data), Path) else place
    named = [name for name in (*needs, *how.missing) if name]
    return Table(open_source(Origin(Path(place).name, how, place, needs=named)), how)


def table_from_frame(frame: object, name: str = "the DataFrame", *, missing: Missing | None = None) -> Table:
    """A table in memory, to be read as a file is. `name` is what messages call it."""
    how = build(Reading, {"missing": missing}, "")
    return Table(open_source(Origin(name, how, frame=frame)), how)


def load_data(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Missing | None = None,
) -> "pd.DataFrame":
    """Read a CSV, TSV, xlsx, JSON Lines or Parquet table. Notices about how it was read are logged.

    Args:
        path: A file, a folder of Parquet files, a URL of Parquet, or `-` for standard input.
        columns: The column names of a file with no header.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file. By default it is detected.
        missing: For each column, the codes in it that mean "no value".

    Returns:
        The rows of data, without titles, totals and notes, each column typed from all its rows.

    Examples:
        >>> _ = Path("loans.csv").write_text("Loans in May\\n\\nsex;score\\nf;0,5\\nm;0,25\\n")
        >>> load_data("loans.csv").to_dict("list")
        {'sex': ['f', 'm'], 'score': [0.5, 0.25]}
    """
    table = open_table(path, columns=columns, sheet=sheet, encoding=encoding, missing=missing)
    frame = table.to_pandas()
    for notice in table.notices:
        logger.warning(notice.message)
    return frame
