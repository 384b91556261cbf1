"""Tables that are already in memory."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.arrays import as_text, decoded, is_text
from fairpipe.fairness.data.source import BATCH_ROWS, Source


def _from_series(series: "pd.Series[Any]") -> pa.ChunkedArray:
    try:
        values = pa.array(series, from_pandas=True)
        # Intervals and periods would otherwise lose their readable form.
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if not isinstance(kind, pa.BaseExtensionType):
            return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    cells = [None if blank else str(cell) for cell, blank in zip(series, series.isna(), strict=True)]
    return pa.chunked_array([cells], pa.string())


class Frame(Source):
    """A pandas DataFrame, without its index, or an Arrow table."""

    def __init__(self, frame: object, name: str) -> None:
        super().__init__(name)
        if isinstance(frame, pd.DataFrame):
            columns = [_from_series(series) for _, series in frame.items()]
            self._table = pa.Table.from_arrays(columns, names=[str(label) for label in frame.columns])
        elif isinstance(frame, pa.Table):
            self._table = frame
        else:
            raise DataError(
                f"{name} must be a pandas DataFrame or an Arrow table, not {type(frame).__name__}."
            )
        self.names = self._table.column_names

    def digest(self) -> str:
        # Arrow's buffers differ with slicing and chunking; the cells as text do not.
        kinds = ["text" if is_text(kind) else str(kind) for kind in self._table.schema.types]
        digest = hashlib.sha256(repr((self.names, kinds)).encode())
        for batch in self._table.to_batches(BATCH_ROWS):
            text = pa.BufferOutputStream()
            cells = pa.RecordBatch.from_arrays([as_text(column) for column in batch.columns], self.names)
            arrow_csv.write_csv(cells, text, arrow_csv.WriteOptions(include_header=False))
            digest.update(text.getvalue())
        return digest.hexdigest()

    def read(self, positions: Sequence[int], plain: Collection[int]) -> Iterator[list[pa.Array]]:
        for batch in self._table.select(positions).to_batches(BATCH_ROWS):
            yield [_stored(array, at in plain) for at, array in zip(positions, batch.columns, strict=True)]


def _stored(values: pa.Array, plain: bool) -> pa.Array:
    if not is_text(values.type):
        return decoded(values)
    if plain:
        return values
    # Encoding afresh also drops the categories that no row has.
    return as_text(values).dictionary_encode()
