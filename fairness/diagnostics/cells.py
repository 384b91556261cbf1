"""A table's cells by field name, nested ones included, and the rows that a filter keeps."""

import json
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

from fairpipe.fairness.core.errors import DataError, suggest
from fairpipe.fairness.data.arrow.arrays import trimmed
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.groups.naming import group_key

_Content = str | tuple[str, ...] | None
"""A JSON list is a tuple."""


class Cells:
    """The cells of the rows that `where` keeps. Each column is read once.

    `fields` has the key of the spec that names each field. Rows are counted from 0, and from 1 in messages.
    """

    def __init__(self, table: Table, fields: Mapping[str, str], where: Mapping[str, Sequence[str]]) -> None:
        self.table = table
        named = {**fields, **dict.fromkeys(where, "where")}
        self.names = {field: table.resolve(field, key) for field, key in named.items()}
        self._read: dict[tuple[str, bool], list[Any]] = {}
        # Counted in a field that is needed anyway: another column may not be readable.
        self.total = len(self._column(self.names[next(iter(fields))]))
        self.rows: Sequence[int] = range(self.total)
        if where:
            met = zip(*(self._meets(field, wanted) for field, wanted in where.items()), strict=True)
            self.rows = list(compress(self.rows, map(all, met)))
        if not self.rows:
            raise DataError(f"where: no row of {table.name} meets every condition. Loosen one.")

    def _meets(self, field: str, wanted: Sequence[str]) -> list[bool]:
        values = self.texts(field, blank="")
        keys = {value: group_key(value) for value in dict.fromkeys(values)}
        # A misspelt value would quietly leave out its rows.
        if absent := [value for value in wanted if group_key(value) not in keys.values()]:
            near = suggest(absent[0], keys) if len(keys) <= 30 else ""
            raise DataError(f"where: no row of {self.table.name} has {field} = {absent[0]!r}. {near}".strip())
        asked = set(map(group_key, wanted))
        return [keys[value] in asked for value in values]

    def wrong(self, row: int, field: str, problem: str) -> DataError:
        return DataError(f"{self.table.name}, data row {row + 1:,}, field {field!r}: {problem}")

    def _column(self, name: str, numeric: bool = False, counts: bool = False) -> list[Any]:
        if (name, numeric) not in self._read:
            batches = self.table.batches([name], numeric=[name] * numeric, counts=[name] * counts)
            arrays = (batch[0] if numeric else trimmed(batch[0]) for batch in batches)
            self._read[name, numeric] = [value for array in arrays for value in array.to_pylist()]
        return self._read[name, numeric]

    def _contents(self, field: str, *, lists: bool = False) -> list[_Content]:
        """A field within a record may be a JSON list, and with `lists` so may a column."""
        values, inner = self._column(name := self.names[field]), name not in self.table.columns
        opening = ("[", "{") if inner else ("[",) * lists
        cells = ((row, None if inner and values[row] == "NaN" else values[row]) for row in self.rows)
        return [
            self._items(cell, row, field) if cell and cell.startswith(opening) else cell
            for row, cell in cells
        ]

    def lists(self, field: str) -> list[tuple[str, ...]]:
        """Each cell as a list: its JSON list's items, or else itself."""
        return [(one,) if isinstance(one, str) else one or () for one in self._contents(field, lists=True)]

    def _items(self, cell: str, row: int, field: str) -> _Content:
        try:
            value = json.loads(cell, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except (ValueError, RecursionError):
            if self.names[field] not in self.table.columns:
                return cell  # Prose may start with a bracket.
            raise self.wrong(row, field, "the cell starts as a JSON list, but is none. Correct it.") from None
        if isinstance(value, dict):
            raise self.wrong(row, field, "this is an object, not a value. Name one of its keys.")
        return tuple(filter(None, map(_text, value)))

    def texts(self, field: str, blank: str | None = None) -> list[str]:
        """Text with no blanks, unless `blank` stands for them. A list is its items, joined by commas."""
        found = [", ".join(one) if isinstance(one, tuple) else one for one in self._contents(field)]
        return self._filled([value or blank for value in found], field, "it is blank")

    def numbers(self, field: str, *, counts: bool) -> list[float | None]:
        """None for a blank, which a count may not be."""
        found = list(map(self._column(self.names[field], numeric=True, counts=counts).__getitem__, self.rows))
        return self._filled(found, field, "there is no number") if counts else found

    def _filled(self, values: list[Any], field: str, why: str) -> list[Any]:
        if None in values:
            remedy = "No row is dropped unasked: fill it in, or leave the row out with `where`."
            raise self.wrong(self.rows[values.index(None)], field, f"{why}. {remedy}")
        return values


def _text(value: object) -> str | None:
    return None if value is None else (value if isinstance(value, str) else json.dumps(value)).strip() or None
