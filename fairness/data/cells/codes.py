"""Codes for "no value", such as an age of 8888: blanking those that are named, and finding the others."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.data.arrow.arrays import as_text, blank_where, floats, is_text
from fairpipe.fairness.data.arrow.batches import Floats, Ints, floats_of, raw_values
from fairpipe.fairness.data.cells.numbers import readings
from fairpipe.fairness.data.names import ColumnNames
from fairpipe.fairness.data.source import DataSource

# One digit repeated, or nines with another last digit, as surveys number their kinds of refusal.
_CODE = re.compile(r"-?(?:([1-9])\1{2,}|66|77|88|9+[5-9]|9{2,}\.9+|9{3,}0+)|-[1-9]")
_KEPT = 32
_MOST_STRAYS = 8
SWAMPS = 10
"""A code this many ranges away leaves a model that scales the column no room to tell real values apart."""


def _is_missing(values: pa.Array, codes: Sequence[str]) -> pa.Array:
    """Which cells hold one of the codes. 1111 is also `1111.0`, and a word may be in any case."""
    if pa.types.is_dictionary(values.type):
        return _is_missing(values.dictionary, codes).take(values.indices)
    numbers = [found["."] for found in map(readings, codes) if "." in found]
    if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
        kind = values.type if values.type == pa.float32() else pa.float64()
        return pc.is_in(values.cast(kind, safe=False), floats(numbers).cast(kind))
    spelled = [re.escape(code.strip()) for code in codes]
    spelled += [rf"{number:.0f}(?:[.,]0{{1,2}})?" for number in numbers if number.is_integer()]
    return pc.match_substring_regex(as_text(values), rf"(?i)^\s*(?:{'|'.join(spelled)})\s*$")


class Suspect(NamedTuple):
    code: str
    rows: int
    ranges_away: float


class Extremes:
    """The lowest and highest values of a column, each with its rows. Those of partitions add up."""

    def __init__(self, ends: Iterable[tuple[float, int]] = ()) -> None:
        self._rows: Counter[float] = Counter(dict(ends))

    @property
    def ends(self) -> list[tuple[float, int]]:
        return list(self._rows.items())

    def add(self, values: pa.Array, times: Floats | None = None) -> "Extremes":
        """Take in a run of float64, in which each value stands for one row, or for so many `times`."""
        if times is not None:
            finite = np.isfinite(numbers := floats_of(values))
            distinct, place = np.unique(numbers[finite], return_inverse=True)
            return self._with_ends(distinct, np.bincount(place, times[finite]).astype(np.int64))
        if not len(values := values.drop_null()):
            return self
        numbers = raw_values(values)
        if len(known := sorted(self._rows)) == 2 * _KEPT:
            numbers = numbers[(numbers <= known[_KEPT - 1]) | (numbers >= known[_KEPT])]
        return self._with_ends(*np.unique(numbers[np.isfinite(numbers)], return_counts=True))

    def _with_ends(self, distinct: Floats, rows: Ints) -> "Extremes":
        ends = np.r_[:_KEPT, -_KEPT:0] if len(distinct) > 2 * _KEPT else slice(None)
        return self._update(Counter(dict(zip(distinct[ends].tolist(), rows[ends].tolist(), strict=True))))

    def merge(self, other: "Extremes") -> "Extremes":
        return self._update(other._rows)

    def _update(self, rows: Counter[float]) -> "Extremes":
        self._rows.update(rows)
        for value in sorted(self._rows)[_KEPT:-_KEPT]:
            del self._rows[value]
        return self

    def suspects(self) -> list[Suspect]:
        """The repeated values that are written like a code and lie far outside all the others."""
        codes = {value for value in self._rows if _CODE.fullmatch(f"{value:.12g}")}
        found = []
        for side in (-1, 1):
            rest = [side * value for value in self._rows if value not in codes]
            for code in sorted(side * value for value in codes):
                rows = self._rows[side * code]
                # A slip or two further out must not hide a code that many rows share.
                beyond = [value for value in rest if value > code]
                hidden = len(beyond) > _MOST_STRAYS or sum(self._rows[side * v] for v in beyond) > rows / 10
                if hidden or len(within := [value for value in rest if value < code]) < 2:
                    continue
                if abs(code) < 10 and len(within) < 5 and max(map(abs, within)) < 10:
                    continue  # A few small numbers are a scale.
                span = max(within) - min(within)
                away = (code - max(within)) / span
                step = 1 / (len(within) - 1)
                only_negative = side == -1 and code > 0 >= max(within) and len(within) >= 5
                # 777 after 760 is likelier to be real than 999 or 1111 after 850.
                digits = f"{abs(code):.0f}"
                plausible = digits[0] != "9" and len(digits) == len(f"{max(within):.0f}")
                if away <= (1.5 * step if only_negative else max(1 if plausible else 0.25, 3 * step)):
                    rest.append(code)
                elif rows > 1:
                    found.append(Suspect(f"{side * code:.12g}", rows, away))
        return found


class MissingCodes:
    """What the user said of each column's codes."""

    def __init__(self, source: DataSource) -> None:
        self._source = source
        self._named: dict[str, list[str]] = {}
        self.real: set[str] = set()
        """The columns that are known to hold no code for a blank."""

    def add(self, column: str, codes: Sequence[str]) -> None:
        labels = [label for label, code in self._source.value_labels.get(column, {}).items() if code in codes]
        self._named.setdefault(column, []).extend([*codes, *labels])
        self.real = {name for name, named in self._named.items() if not named}

    def has_codes(self, column: str) -> bool:
        return bool(self._named.get(column))

    def blank(self, values: pa.Array, column: str) -> pa.Array:
        """The values, with null for the column's codes."""
        if not (codes := self._named.get(column)) or not (mask := _is_missing(values, codes)).true_count:
            return values
        self._source.note("missing_codes", f"In column {column!r}, {listed(codes)} was read as a blank.")
        if pa.types.is_dictionary(values.type):
            return pa.DictionaryArray.from_arrays(blank_where(mask, values.indices), values.dictionary)
        return blank_where(mask, as_text(values) if is_text(values.type) else values)

    def refuse_unnamed(self, extremes: Mapping[str, Extremes]) -> None:
        for column, ends in extremes.items():
            if found := ends.suspects():
                raise DataError(self.described(found, column))
            self.real.add(column)

    def described(self, found: Sequence[Suspect], column: str) -> str:
        """What was found, and both answers to it."""
        codes = ",".join([*self._named.get(column, ()), *(one.code for one in found)])
        rows = ", and ".join(f"{one.code} in {one.rows:,} rows" for one in found)
        return (
            f"Column {column!r} of {self._source.name} holds {rows}, far from all its other values, like a "
            f"code for \"no value\". If it is one, give --missing '{column}={codes}' (in Python or a config, "
            f"missing: {{{column!r}: [{codes}]}}) to read it as a blank. If it is a real value, give "
            f"--missing '{column}=' (an empty list)."
        )


def named_codes(source: DataSource, missing: Mapping[str, Sequence[str]]) -> MissingCodes:
    """The source's own codes, and those that `missing` names."""
    codes, names = MissingCodes(source), ColumnNames(source)
    for name, given in (*source.missing.items(), *missing.items()):
        codes.add(names.find(name, "`missing`"), given)
    return codes
