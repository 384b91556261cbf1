"""One table of a join, as DuckDB reads it: by itself if it can, or else from a private copy."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.arrays import CODED_TEXT, as_text, blank_where, decoded, is_text, strings
from fairpipe.fairness.data.codes import named_codes
from fairpipe.fairness.data.engine.connection import Rows
from fairpipe.fairness.data.engine.keys import KeyColumn, is_number
from fairpipe.fairness.data.source import DataSource, gathered

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class _NotWholeError(Exception):
    """A key that began with plain whole numbers holds other text too."""


class Side:
    """A source called `t0`, `t1`... in SQL. By position, its columns are `c0`... and its keys `k0`..."""

    def __init__(
        self, source: DataSource, missing: Mapping[str, Sequence[str]], number: int, folder: Path
    ) -> None:
        self.source, self.alias = source, f"t{number}"
        self.keys: set[int] = set()
        self.needed: set[int] = set()
        """The columns to copy along with any others, so that the source is read once."""
        self._codes = named_codes(source, missing)
        self._copy = folder / f"{self.alias}.parquet"
        self._copied: set[int] | None = None
        self._wordy: set[int] = set()
        """The keys of text that are known to hold more than plain whole numbers."""
        self._whole: set[int] = set()
        """Those that DuckDB was last given as numbers."""

    def add_key(self, position: int) -> None:
        if position not in self.keys:
            self.keys.add(position)
            self._copied = None

    def key(self, position: int) -> KeyColumn:
        """Once it is attached."""
        name, kind = self.source.schema[position]
        given = pa.int64() if position in self._whole else kind
        return KeyColumn(f"{self.alias}.k{position}", given, is_number(kind), name not in self._codes.real)

    def attach(self, database: "DuckDBPyConnection", positions: Collection[int]) -> None:
        """Make it a view that has these columns, and its keys."""
        coded = any(self._codes.has_codes(self.source.names[at]) for at in self.keys)
        if not coded and (rows := self.source.relation(database)) is not None:
            named = [f"#{at + 1} AS c{at}" for at in positions] + [f"#{at + 1} AS k{at}" for at in self.keys]
            rows.project(", ".join(named)).create_view(self.alias)
            self._whole = set()
            return
        # A database may give its rows in another order each time, so columns are never added to a copy.
        while self._copied is None or not self._copied.issuperset(positions):
            with suppress(_NotWholeError):
                self._write(wanted := sorted({*positions, *self.needed, *(self._copied or ())}))
                self._copied = set(wanted)
        database.read_parquet(str(self._copy), hive_partitioning=False).create_view(self.alias)
        self._whole = self._of_text() - self._wordy

    def attach_head(self, database: "DuckDBPyConnection", rows: int) -> None:
        """Make it a table of the keys of its first rows."""
        if not (head := self.source.head(keys := sorted(self.keys), rows)):
            raise self.no_rows()
        for at, values in zip(keys, head, strict=True):
            with suppress(_NotWholeError):
                self._stored_key(values, at)
        arrays = list(map(self._stored_key, head, keys))
        database.register("head", Rows(arrays, [f"k{at}" for at in keys]))
        database.execute(f"CREATE TABLE {self.alias} AS FROM head")
        self._whole = self._of_text() - self._wordy

    def _of_text(self) -> set[int]:
        return {at for at in self.keys if is_text(self.source.schema[at].type)}

    def _write(self, positions: Sequence[int]) -> None:
        import pyarrow.parquet as pq

        read = sorted({*positions, *self.keys})
        with ExitStack() as stack:
            writer = None
            for run in gathered(self.source.batches(read, self.keys)):
                arrays = dict(zip(read, run, strict=True))
                columns = {f"c{at}": _storable(arrays[at], self.source.schema[at].type) for at in positions}
                columns |= {f"k{at}": self._stored_key(arrays[at], at) for at in self.keys}
                rows = pa.Table.from_arrays(list(columns.values()), list(columns))
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(
                        self._copy,
                        rows.schema,
                        compression="none",
                        use_dictionary=[name for name in columns if columns[name].type == CODED_TEXT],
                        write_statistics=[
                            name for name in columns if pa.types.is_integer(columns[name].type)
                        ],
                        store_schema=False,
                    )
                )
                writer.write_table(rows)
        if writer is None:
            raise self.no_rows()

    def _stored_key(self, values: pa.Array, position: int) -> pa.Array:
        """Whole numbers are joined several times faster than their text."""
        name, kind = self.source.schema[position]
        values = self._codes.blank(values, name)
        if not is_text(kind):
            return _storable(values, kind)
        if position in self._wordy:
            return as_text(values)
        if (whole := _whole_numbers(as_text(values))) is None:
            self._wordy.add(position)
            raise _NotWholeError
        return whole

    def no_rows(self) -> DataError:
        return DataError(
            f"{self.source.name} has no rows of data, so it cannot be joined. Give one that has."
        )


def _whole_numbers(text: pa.Array) -> pa.Array | None:
    """The cells as numbers, if that loses nothing, not even a leading zero."""
    text = blank_where(pc.equal(text, strings([""])[0]), text)
    padded = text.filter(pc.starts_with(text, "0"))
    if pc.ascii_is_decimal(text).false_count or pc.match_substring_regex(padded, "^0.").true_count:
        return None
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.int64())
    return None


def _storable(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """A run in the one type that all runs of its column have."""
    if is_text(kind) or pa.types.is_null(kind):
        return values if values.type == CODED_TEXT else as_text(values).dictionary_encode()
    return decoded(values).cast(kind.value_type if pa.types.is_dictionary(kind) else kind)
