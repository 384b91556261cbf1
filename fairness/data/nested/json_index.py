"""Cutting the values of a key out of many JSON objects at once, exactly as they were written.

DuckDB and Arrow would turn `1.10` into `1.1`, which may be another group.
"""

import json
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairpipe.fairness.data.arrow.arrays import strings
from fairpipe.fairness.data.arrow.batches import arrow

Places = NDArray[np.intp]
Keys = tuple[str, ...]
RUN_BYTES = 1 << 20
"""What is best indexed at a time, since it fits a core's cache."""
_SPACE, _AFTER_VALUE = (np.isin(np.arange(256), list(some)) for some in (b" \t\r\n", b", \t\r\n"))


def unescaped(cells: pa.Array, among: pa.Array | None = None) -> pa.Array:
    """What the insides of JSON strings say. `among` marks the cells that are such, if not all are."""
    escaped = pc.match_substring(cells, "\\")
    if not (escaped := escaped if among is None else pc.and_(escaped, among)).true_count:
        return cells
    coded = cells.filter(escaped).dictionary_encode()
    meant = json.loads('["' + '","'.join(coded.dictionary.to_pylist()) + '"]')
    return pc.replace_with_mask(cells, escaped, strings(meant).take(coded.indices))


class JsonIndex:
    """Where the strings and brackets lie in a run of JSON objects, which must be known to be valid."""

    def __init__(self, text: bytes) -> None:
        self._text = text + bytes(8)
        self._bytes = np.frombuffer(self._text, np.uint8)
        self._words = np.ndarray(len(text), "<u8", self._text, strides=(1,))
        """The eight bytes from each place on, by which keys are compared."""
        self._escapes = b"\\" in text
        bare = text.replace(b"\\\\", b"\\_").replace(b'\\"', b"\\_") if self._escapes else text
        quotes = np.flatnonzero(np.frombuffer(bare, np.uint8) == ord('"'))
        self._starts, self._ends = quotes[::2], quotes[1::2]
        self._hints = (self._ends - self._starts).astype(np.uint8) + 16 * self._bytes[1:][self._starts]
        """Of each string's length and first letter, to rule most of them out at a glance."""
        self._found: dict[tuple[str, int], tuple[Places, Places, Places]] = {}
        folded = self._bytes | 0x20  # Square brackets become braces.
        brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        before = np.searchsorted(quotes, brackets)
        outside = before & 1 == 0
        self._brackets, before = brackets[outside], before[outside] >> 1
        self._opens = folded[self._brackets] == ord("{")
        self._depth = np.cumsum(np.where(self._opens, 1, -1))
        """After each bracket."""
        self._last_bracket = np.repeat(np.arange(len(before) - 1), np.diff(before))
        """Before each string."""
        self.filled = before[self._opening(1)] < before[self._closing(1)]
        """Which objects have a key."""

    def _opening(self, depth: int) -> NDArray[np.bool_]:
        return np.asarray(self._opens & (self._depth == depth))

    def _closing(self, depth: int) -> NDArray[np.bool_]:
        return np.asarray(~self._opens & (self._depth == depth - 1))

    def _past(self, skipped: NDArray[np.bool_], places: Places, step: int = 1) -> Places:
        """Each place, moved on until its byte is not one to skip."""
        while (moving := skipped.take(self._bytes.take(places))).any():
            places = places + step * moving
        return places

    def _spelled(self, spelling: bytes) -> Places:
        """The strings that are written in just this way, quotes included."""
        found: Places = np.flatnonzero(self._hints == (len(spelling) - 1 + 16 * spelling[1]) % 256)
        found = found[self._ends[found] - self._starts[found] == len(spelling) - 1]
        for at in range(1, len(spelling) - 1, 8):
            word = spelling[at : at + 8]
            mask = np.uint64((1 << 8 * len(word)) - 1)
            found = found[self._words[self._starts[found] + at] & mask == int.from_bytes(word, "little")]
        return np.asarray(found)

    @cached_property
    def _escaped_keys(self) -> dict[bytes, str]:
        """The keys that are written with escapes, each with what it says."""
        slashes = np.flatnonzero(self._bytes == ord("\\"))
        found = np.flatnonzero(np.diff(np.searchsorted(slashes, self._ends), prepend=0))
        return self._meanings(found[self._bytes[self._past(_SPACE, self._ends[found] + 1)] == ord(":")])

    def _meanings(self, found: Places) -> dict[bytes, str]:
        keys = self._cut(self._starts[found], self._ends[found] + 1, np.arange(len(found)), len(found))
        return {key.encode(): json.loads(key) for key in keys.unique().to_pylist()}

    def _members(self, key: str, depth: int) -> tuple[Places, Places, Places]:
        """For each use of a key at a depth: its string, where its value starts, and its object's number."""
        found = np.arange(0) if "\\" in key else self._spelled(f'"{key}"'.encode(errors="replace"))
        for spelling, meant in self._escaped_keys.items() if self._escapes else ():
            if meant == key:
                found = np.union1d(found, self._spelled(spelling))
        colons, brackets = self._past(_SPACE, self._ends[found] + 1), self._last_bracket[found]
        if not (kept := (self._bytes[colons] == ord(":")) & (self._depth[brackets] == depth)).all():
            found, colons, brackets = found[kept], colons[kept], brackets[kept]
        return found, self._past(_SPACE, colons + 1), np.cumsum(self._opening(depth))[brackets] - 1

    @property
    def quotes_objects(self) -> bool:
        """Whether some string may itself be JSON."""
        return self._escapes and bool((self._bytes[self._past(_SPACE, self._starts + 1)] == ord("{")).any())

    def keys(self) -> list[str]:
        """The keys of the objects, in the order in which they first come."""
        is_key = self._bytes[self._past(_SPACE, self._ends + 1)] == ord(":")
        return list(self._meanings(np.flatnonzero(is_key & (self._depth[self._last_bracket] == 1))).values())

    def values(self, path: Keys) -> pa.Array:
        """Each object's value at the end of these keys, as text. It is empty where there is none."""
        rows = np.arange(len(self.filled))
        for depth, key in enumerate(path, 1):
            if (key, depth) not in self._found:
                self._found[key, depth] = self._members(key, depth)
            found, starts, objects = self._found[key, depth]
            rows = rows[objects]
            if not (kept := rows >= 0).all():
                found, starts, rows = found[kept], starts[kept], rows[kept]
            if depth < len(path):
                inner = self._brackets[self._opening(depth + 1)]
                leads, outer, rows = self._bytes[starts] == ord("{"), rows, np.full(len(inner), -1)
                rows[np.searchsorted(inner, starts[leads])] = outer[leads]
        return self._read(found, starts, rows, len(path))

    def _read(self, keys: Places, starts: Places, rows: Places, depth: int) -> pa.Array:
        first = self._bytes[starts]
        quoted = first == ord('"')
        after = np.minimum(keys + 1, len(self._starts) - 1)
        ends = self._ends[after]
        if not quoted.all():
            # A number ends before the next key or bracket.
            limits = self._brackets[self._last_bracket[keys] + 1]
            following = self._starts[after]
            limits = np.where((starts < following) & (following < limits), following, limits)
            ends = np.where(quoted, ends, self._past(_AFTER_VALUE, limits - 1, -1) + 1)
            ends = np.where(first == ord("n"), starts, ends)
            if (inner := first | 0x20 == ord("{")).any():
                number = np.searchsorted(self._brackets[self._opening(depth + 1)], starts[inner])
                ends[inner] = self._brackets[self._closing(depth + 1)][number] + 1
        cells = self._cut(starts + quoted, ends, rows, len(self.filled))
        if not self._escapes:
            return cells
        is_string = np.zeros(len(cells), bool)
        is_string[rows] = quoted
        return unescaped(cells, arrow(is_string))

    def _cut(self, starts: Places, ends: Places, rows: Places, length: int) -> pa.Array:
        """A column with these stretches of the text in these rows."""
        offsets = np.zeros(2 * len(starts) + 2, np.int32)
        offsets[2::2], offsets[3::2] = starts, ends
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._text)]
        chosen = np.zeros(length, np.int32)
        chosen[rows] = np.arange(2, len(offsets), 2)
        return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers).take(arrow(chosen))
