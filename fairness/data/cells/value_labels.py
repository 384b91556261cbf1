"""Columns whose codes have labels, as in Stata and SPSS. A label names a group; a number needs its code."""

import pyarrow as pa

from fairpipe.fairness.data.arrow.arrays import as_text, is_text, strings
from fairpipe.fairness.data.source import DataSource


class ValueLabels:
    def __init__(self, source: DataSource) -> None:
        self._source = source
        self._coded: set[str] = set()

    def of(self, column: str) -> dict[str, str]:
        """Each label's code."""
        return self._source.value_labels.get(column, {})

    def use_codes(self, column: str, notice: str | None = None) -> None:
        """From now on, read this column's codes."""
        self._coded.add(column)
        if notice:
            self._source.note("value_codes", notice)

    def is_coded(self, column: str) -> bool:
        return column in self._coded

    def shown(self, values: pa.Array, column: str) -> pa.Array:
        """Labels, unless the column's codes were asked for."""
        return self.codes(values, column) if column in self._coded else values

    def codes(self, values: pa.Array, column: str) -> pa.Array:
        """The values with each label's code in its place."""
        if not (codes := self.of(column)) or not is_text(values.type):
            return values
        coded = as_text(values).dictionary_encode()
        cells = [codes.get(cell, cell) for cell in coded.dictionary.to_pylist()]
        return pa.DictionaryArray.from_arrays(coded.indices, strings(cells))
