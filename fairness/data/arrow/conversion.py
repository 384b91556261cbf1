"""From the arrays that a library gives to those that a source yields."""

from array import array
from collections.abc import Collection

import pyarrow as pa

from fairpipe.fairness.data.arrow.arrays import CODED_TEXT, as_text, decoded, is_text, strings

PANDAS_INDEX = "__index_level_"
"""How the name starts under which pandas stores an index that has none."""


def as_stored(values: pa.Array, plain: bool) -> pa.Array:
    """Text dictionary-encoded unless `plain`, and nothing else encoded."""
    if not is_text(values.type):
        values = decoded(values)
        return values if (kind := without_views(values.type)) == values.type else values.cast(kind)
    if pa.types.is_dictionary(values.type):  # Arrow cannot decode a dictionary of string views.
        values = as_text(values.dictionary).take(values.indices)
    # Encoding afresh also drops the categories that no row has.
    return as_text(values) if plain else as_text(values).dictionary_encode()


def without_views(kind: pa.DataType) -> pa.DataType:
    """Arrow can neither filter nor take from records that hold views, as those of Delta and Polars do."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(without_views(field.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field))
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def repeated(text: str, rows: int) -> pa.Array:
    """One text in every row."""
    zeros = pa.Array.from_buffers(pa.int32(), rows, [None, pa.py_buffer(bytes(4 * rows))])
    return pa.DictionaryArray.from_arrays(zeros, strings([text]))


def ones(rows: int) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), rows, [None, pa.py_buffer(array("q", [1]) * rows)])


def widest_type(kinds: Collection[pa.DataType]) -> pa.DataType:
    """One type for a column that the files store in several: the widest, or else text."""
    if not any(map(is_text, kinds)):
        try:
            schemas = [pa.schema([("", kind)]) for kind in kinds]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            pass
    return CODED_TEXT


def converted(values: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values in the type that `widest_type` gave."""
    if values.type == kind:
        return values
    return (
        as_text(values).dictionary_encode() if kind == CODED_TEXT else decoded(values).cast(kind, safe=False)
    )
