"""Choosing the type of a column of text, from all of its rows."""

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.errors import DataError
from fairpipe.fairness.tables.arrays import decoded, is_text, strings, trimmed
from fairpipe.fairness.tables.numbers import NumberColumn
from fairpipe.fairness.tables.source import Source

_LEADING_ZERO = r"^0\d+$"
_LONG_INTEGER = r"^[+-]?\d{16,}$"
_FIGURES = r"^[+-]?[\d.,]+$"
_DOTTED_DATE = r"^\d+\.\d\d?\.\d+$"


def infer(values: pa.Array, name: str, source: Source) -> pa.Array:
    """The column as numbers or truth values if every cell is one, and otherwise as trimmed text."""
    if not is_text(values.type):
        numeric = pa.types.is_decimal(values.type) or pa.types.is_null(values.type)
        return trimmed(values).cast(pa.float64()) if numeric else decoded(values)
    text = trimmed(values)

    def count(pattern: str) -> int:
        return int(pc.match_substring_regex(text, pattern).true_count)

    if pc.is_in(pc.ascii_lower(text), strings(["true", "false"])).true_count == len(text):
        return text.cast(pa.bool_())
    if count(_LEADING_ZERO):
        return text
    if count(r"^-?\d{1,18}$") == len(text):
        return text.cast(pa.int64())
    if count(_LONG_INTEGER):  # A float would round these, and so merge different identifiers.
        return text
    try:
        return NumberColumn(source, name).read(text)
    except DataError as error:
        if count(_FIGURES) - count(_DOTTED_DATE) > (len(text) - text.null_count) / 2:
            source.note("mixed_column", f"Column {name!r} is mostly numbers but was read as text. {error}")
        return text
