"""The rows of any source of which an expression is true. They are tested as they stream by."""

import copy
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.data.arrow.arrays import without_unused
from fairpipe.fairness.data.arrow.batches import raw_values
from fairpipe.fairness.data.cells.codes import named_codes
from fairpipe.fairness.data.engine.condition import RowCondition
from fairpipe.fairness.data.engine.derived import Derived
from fairpipe.fairness.data.engine.operands import OperandReader
from fairpipe.fairness.data.names import ColumnNames
from fairpipe.fairness.data.source import Batches, DataSource, Piece, gathered

_MOST_HEAD_ROWS = 1 << 20


class Filtered(Derived):
    """A source without the rows that `where` leaves out."""

    def __init__(self, source: DataSource, how: Reading) -> None:
        assert how.where
        self._how, names = how, ColumnNames(source)
        self._condition = condition = RowCondition(how.where, partial(_column, names, how.where))
        source = names.source  # With the fields that the expression names.
        super().__init__([source], [how.where, how.date_format, condition.clock])
        self.unfiltered = source
        self._codes = named_codes(source, how.missing)
        self._of_whole: list[OperandReader] | None = None
        """In a piece, the readers of the whole table, which say what kind of value a column holds."""

    def _readers(self) -> list[OperandReader]:
        if self._of_whole is not None:
            return list(map(copy.copy, self._of_whole))
        source, words = self._parts[0], self._condition.words
        return [
            OperandReader(one, source, self._codes, words, self._date_format(one.column))
            for one in self._condition.operands
        ]

    def _date_format(self, column: str) -> str | None:
        own = (table.date_format for table in self.matches if column in table.columns)
        return next(own, None) or self._how.date_format

    def _tested(
        self, runs: Batches, read: Sequence[int], readers: Sequence[OperandReader]
    ) -> Iterator[tuple[list[pa.Array], pa.Array]]:
        """Each run of the columns `read`, with whether the expression is true of its rows."""
        row = 1
        for run in gathered(runs):
            operands = [reader.read(run[read.index(reader.position)], row) for reader in readers]
            yield run, self._condition.test(operands, len(run[0]))
            row += len(run[0])

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        readers = self._readers()
        read = _with_operands(positions, readers)
        counts = np.zeros(3, np.int64)
        for run, keep in self._tested(self._parts[0].batches(read, plain), read, readers):
            counts += len(keep), keep.true_count, keep.null_count
            yield [without_unused(run[read.index(at)].filter(keep)) for at in positions]
        self._report(*counts)

    def distinct_rows(self, positions: Sequence[int]) -> Batches | None:
        return self._grouped(positions, self._parts[0].distinct_rows)

    def distinct_days(self, positions: Sequence[int], timezone: str) -> Batches | None:
        return self._grouped(positions, partial(self._parts[0].distinct_days, timezone=timezone))

    def _grouped(
        self, positions: Sequence[int], group: Callable[[Sequence[int]], Batches | None]
    ) -> Batches | None:
        """The source groups by the expression's columns too, and each group is tested once."""
        readers = self._readers()
        kinds = [self.schema[reader.position].type for reader in readers]
        if any(pa.types.is_floating(kind) or pa.types.is_timestamp(kind) for kind in kinds):
            return None  # There would be about as many groups as rows.
        runs = group(read := _with_operands(positions, readers))
        return runs and self._kept_groups(runs, read, readers, positions)

    def _kept_groups(
        self, runs: Batches, read: Sequence[int], readers: Sequence[OperandReader], positions: Sequence[int]
    ) -> Batches:
        counts = np.zeros(3, np.int64)
        try:
            for run, keep in self._tested(runs, read, readers):
                times = run[-1].cast(pa.int64())
                chosen = times, times.filter(keep), times.filter(keep.is_null())
                counts += [raw_values(part).sum() if len(part) else 0 for part in chosen]
                yield [without_unused(run[at].filter(keep)) for at in (*map(read.index, positions), -1)]
        except DataError:
            # Only the rows themselves can tell in which of them a bad cell is.
            deque(self.batches(positions[:1], ()), maxlen=0)
            raise
        self._report(*counts)

    def head(self, positions: Sequence[int], rows: int) -> list[pa.Array]:
        readers, asked = self._readers(), rows
        read = _with_operands(positions, readers)
        # A join gives its first rows far sooner than all of them.
        while self.matches and (asked := 8 * asked) <= _MOST_HEAD_ROWS:
            if not (first := self._parts[0].head(read, asked)):
                return []
            [(run, keep)] = self._tested(iter([first]), read, readers)
            if keep.true_count >= rows or (len(keep) < asked and keep.true_count):
                return [run[read.index(at)].filter(keep)[:rows] for at in positions]
        return super().head(positions, rows)

    def pieces(self) -> Sequence[Piece] | None:
        if not (pieces := self._parts[0].pieces()):
            return None
        readers = self._readers()
        recipe = [self._recipe, [reader.settled() for reader in readers]]
        where = " ".join(self._condition.text.split())
        self.note(
            "filtered_rows", f"Of {self.name}, only the rows that the filter keeps are counted: {where}."
        )
        return [Piece(f"{stamp} {recipe}", self._of(source, readers)) for stamp, source in pieces]

    def _of(self, source: DataSource, readers: list[OperandReader]) -> "Filtered":
        piece = copy.copy(self)
        piece._parts, piece.notices, piece._of_whole = [source], source.notices, readers
        return piece

    def place_of(self, row: int, column: str) -> str:
        return f"column {column!r} of {self.holder_of(column).name}, in row {row:,} of those that are kept"

    def holder_of(self, column: str) -> DataSource:
        return self._parts[0].holder_of(column)

    def _report(self, rows: int, kept: int, open_: int) -> None:
        if self._of_whole is not None:
            return
        where = " ".join(self._condition.text.split())
        blanks = f" Blank cells leave it undecided in {open_:,} rows, which are not kept." * bool(open_)
        if rows and not kept:
            raise DataError(
                f"`where` keeps none of the {rows:,} rows of {self.name}: {where}.{blanks} "
                "Check its values against the table's."
            )
        self.note(
            "filtered_rows",
            f"Of the {rows:,} rows of {self.name}, {kept:,} were kept by the filter {where}.{blanks}",
        )


def _column(names: ColumnNames, where: str, name: str) -> str:
    try:
        return names.resolve(name, "`where`")
    except DataError as error:
        if not re.search(rf'(?i)(?:[=>,]|\bin *\(|\blike) *"?{re.escape(name)}', where):
            raise
        raise DataError(f"{error} If it is a value, put it in single quotes: '{name}'.") from None


def _with_operands(positions: Sequence[int], readers: Sequence[OperandReader]) -> list[int]:
    return list(dict.fromkeys([*positions, *(reader.position for reader in readers)]))
