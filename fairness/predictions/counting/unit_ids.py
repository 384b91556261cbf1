"""The values of a column of units as numbers of 64 bits, which are the same however a source stores them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairpipe.fairness.data.arrays import as_text, decoded, strings
from fairpipe.fairness.data.batches import Ints, raw_values
from fairpipe.fairness.data.blanks import BLANK_WORDS

Ids = NDArray[np.uint64]
BLANK = 0

_WHOLE = r"^-?[0-9]{1,18}([.,]0*)?$"
_LONGEST_WHOLE = 24
_BLANKS = sorted(BLANK_WORDS | {"undefined", "unknown", "missing", "nat"})
_LONGEST_BLANK = max(len(word.encode()) for word in _BLANKS)
_KEPT_BYTES = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def unit_ids(values: pa.Array) -> Ids:
    """One id for each row, evenly spread, or `BLANK`. `7`, `"7"` and `7.0` have the same.

    Whole numbers never share an id. Among a billion texts, the chance that some two do is 3%.

    Examples:
        >>> len({*unit_ids(pa.array([7])), *unit_ids(pa.array([7.0])), *unit_ids(pa.array(["7", " 7.0"]))})
        1
    """
    values = decoded(values)
    if pa.types.is_integer(values.type):
        ids = _of_whole(values)
    elif pa.types.is_floating(values.type):
        ids = _of_floats(raw_values(values).astype(np.float64))
    else:
        ids = _of_text(as_text(values))
    if values.null_count:
        ids[_true(values.is_null())] = BLANK
    return ids


def mixed(ids: Ids) -> Ids:
    """Stir the bits in place, as SplitMix64 does. Different numbers stay different."""
    ids ^= ids >> 30
    ids *= 0xBF58476D1CE4E5B9
    ids ^= ids >> 27
    ids *= 0x94D049BB133111EB
    ids ^= ids >> 31
    return ids


def _true(mask: pa.Array) -> NDArray[np.bool_]:
    return raw_values(mask.cast(pa.uint8())).view(np.bool_)


def spread(numbers: Ints) -> Ids:
    """A number as good as random for each whole number."""
    return mixed(numbers.astype(np.uint64) + 0x9E3779B97F4A7C15)


def _of_whole(values: pa.Array) -> Ids:
    return spread(raw_values(values))


def _of_floats(values: NDArray[np.float64]) -> Ids:
    whole = (values == np.floor(values)) & (np.abs(values) < 2.0**63)
    ids = spread(np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64)))
    ids[np.isnan(values)] = BLANK
    return ids


def _of_text(text: pa.Array) -> Ids:
    if text.null_count:
        text = pc.coalesce(text, strings([""])[0])
    data, starts, sizes = _bytes_of(text)
    if sizes.min(initial=1) > 0 and sizes.max(initial=0) <= 18:
        digits = data[:-8]
        if digits.min(initial=48) >= ord("0") and digits.max(initial=48) <= ord("9"):
            return _of_whole(text.cast(pa.int64()))
    first, last = data[starts], data[starts + sizes - 1]
    # As bytes with a sign, spaces and all that is not ASCII come before "!".
    if min(first.view(np.int8).min(initial=33), last.view(np.int8).min(initial=33)) < ord("!"):
        data, starts, sizes = _bytes_of(text := pc.utf8_trim_whitespace(text))
        first, last = data[starts], data[starts + sizes - 1]
    ids = _hashed(data, starts, sizes)

    rows = np.flatnonzero((first <= ord("9")) & (last <= ord("9")) & (sizes > 0) & (sizes <= _LONGEST_WHOLE))
    if len(rows := rows[_true(pc.match_substring_regex(_taken(text, rows), _WHOLE))]):
        whole = pc.replace_substring_regex(_taken(text, rows), "[.,]0*$", "")
        ids[rows] = _of_whole(whole.cast(pa.int64()))
    rows = np.flatnonzero((last - np.uint8(ord("0")) > 9) & (sizes <= _LONGEST_BLANK))
    ids[rows[_true(pc.is_in(pc.utf8_lower(_taken(text, rows)), strings(_BLANKS)))]] = BLANK
    ids[sizes == 0] = BLANK
    return ids


def _taken(text: pa.Array, rows: NDArray[np.intp]) -> pa.Array:
    return text.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))


def _bytes_of(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.intp], NDArray[np.intp]]:
    """All the text with eight bytes to spare, and where each cell starts and how long it is."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset).astype(np.intp)
    padded = np.concatenate([np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], np.zeros(8, np.uint8)])
    return padded, ends[:-1] - ends[0], np.diff(ends)


def _hashed(data: NDArray[np.uint8], starts: NDArray[np.intp], sizes: NDArray[np.intp]) -> Ids:
    """Eight bytes of every cell at a time, which is several times faster than a dictionary of the cells."""
    words: Ids = np.ndarray(len(data) - 7, "<u8", data.data, strides=(1,))
    ids = spread(~sizes)
    rows: slice | NDArray[np.intp] = slice(None)
    for done in range(0, sizes.max(initial=0), 8):
        if sizes[rows].min() <= done:
            rows = np.arange(len(ids))[rows][sizes[rows] > done]
        word = words[starts[rows] + done] & _KEPT_BYTES[np.minimum(sizes[rows] - done, 8)]
        ids[rows] = mixed(ids[rows] ^ word)
    return ids
