"""Tables that are already in memory."""

import hashlib
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairpipe.fairness.data.arrays import as_text, decoded, is_text
from fairpipe.fairness.data.source import BATCH_ROWS, Batches, Column, DataOrigin, DataSource

if TYPE_CHECKING:
    import pandas as pd


def open_if_own(origin: DataOrigin) -> DataSource | None:
    """An Arrow table, or a pandas DataFrame without its index."""
    if (frame := origin.frame) is None:
        return None
    import pandas as pd

    if isinstance(frame, pd.DataFrame):
        columns = [_from_series(series) for _, series in frame.items()]
        frame = pa.Table.from_arrays(columns, names=[str(label) for label in frame.columns])
    return Frame(frame, origin.name) if isinstance(frame, pa.Table) else None


def _from_series(series: "pd.Series[Any]") -> pa.Array | pa.ChunkedArray:
    try:
        values = pa.array(series, from_pandas=True)
        # Intervals and periods would otherwise lose their readable form.
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if not isinstance(kind, pa.BaseExtensionType):
            return values
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    cells = [None if blank else str(cell) for cell, blank in zip(series, series.isna(), strict=True)]
    return pa.chunked_array([cells], pa.string())


class Frame(DataSource):
    def __init__(self, table: pa.Table, name: str) -> None:
        super().__init__(name, (Column(field.name, field.type) for field in table.schema))
        self._table = table

    def fingerprint(self) -> str:
        # Arrow's buffers differ with slicing and chunking; the cells as text do not.
        kinds = ["text" if is_text(kind) else str(kind) for _, kind in self.schema]
        digest = hashlib.sha256(repr((self.names, kinds)).encode())
        for batch in self._table.to_batches(BATCH_ROWS):
            text = pa.BufferOutputStream()
            cells = pa.RecordBatch.from_arrays([as_text(column) for column in batch.columns], self.names)
            arrow_csv.write_csv(cells, text, arrow_csv.WriteOptions(include_header=False))
            digest.update(text.getvalue())
        return digest.hexdigest()

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        for batch in self._table.select(positions).to_batches(BATCH_ROWS):
            yield [_stored(array, at in plain) for at, array in zip(positions, batch.columns, strict=True)]


def _stored(values: pa.Array, plain: bool) -> pa.Array:
    if not is_text(values.type):
        return decoded(values)
    # Encoding afresh also drops the categories that no row has.
    return values if plain else as_text(values).dictionary_encode()
