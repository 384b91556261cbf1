"""A table's cells by field name, nested ones included, and the rows that a filter keeps."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from fairpipe.fairness.core.errors import DataError, suggest
from fairpipe.fairness.data.arrays import trimmed
from fairpipe.fairness.data.blanks import BLANK_WORDS
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.groups.naming import group_key

Cell = str | tuple[str, ...] | None
"""A JSON list is a tuple."""
_JSON_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


class Cells:
    """Reads each field once. Rows are counted from 0 here, and from 1 in messages."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._read: dict[tuple[str, bool], list[Any]] = {}

    def locate(self, field: str, key: str) -> tuple[str, list[str]]:
        """The field's column, and the steps into its JSON. A column may itself have dots in its name."""
        try:
            return self.table.resolve(field, key), []
        except DataError:
            head, *steps = field.split(".")
            if not steps or head not in self.table.columns:
                raise
            return head, steps

    def wrong(self, row: int, field: str, problem: str) -> DataError:
        return DataError(f"{self.table.name}, data row {row + 1:,}, field {field!r}: {problem}")

    def _column(self, name: str, numeric: bool = False, counts: bool = False) -> list[Any]:
        if (name, numeric) not in self._read:
            batches = self.table.batches([name], numeric=[name] * numeric, counts=[name] * counts)
            arrays = (batch[0] if numeric else trimmed(batch[0]) for batch in batches)
            self._read[name, numeric] = [value for array in arrays for value in array.to_pylist()]
        return self._read[name, numeric]

    def raw(self, field: str, key: str, rows: Sequence[int]) -> list[Cell]:
        name, steps = self.locate(field, key)
        values = self._column(name)
        return [self._nested(values[row], steps, row, field) if steps else values[row] for row in rows]

    def lists(self, field: str, key: str, rows: Sequence[int]) -> list[tuple[str, ...]]:
        """Each cell as a list: its JSON list's items, or else itself."""
        found = (
            self._nested(one, (), row, field) if isinstance(one, str) and one.startswith("[") else one
            for row, one in zip(rows, self.raw(field, key, rows), strict=True)
        )
        return [(one,) if isinstance(one, str) else one or () for one in found]

    def _nested(self, cell: str | None, steps: Sequence[str], row: int, field: str) -> Cell:
        try:
            value = json.loads(cell or "null", parse_int=str, parse_float=str, parse_constant=lambda _: None)
            for step in steps:
                if not isinstance(value, list | dict):
                    raise LookupError
                value = value[int(step)] if isinstance(value, list) else value[step]
        except (ValueError, LookupError, RecursionError):
            raise self.wrong(row, field, "the cell has no such part. Check the field's path.") from None
        if isinstance(value, dict):
            raise self.wrong(row, field, "this is an object, not a value. Name one of its keys.")
        return tuple(filter(None, map(_text, value))) if isinstance(value, list) else _text(value)

    def texts(self, field: str, key: str, rows: Sequence[int], blank: str | None = None) -> list[str]:
        """Text with no blanks, unless `blank` stands for them. A list is its items, joined by commas."""
        found = [", ".join(v) if isinstance(v, tuple) else v for v in self.raw(field, key, rows)]
        filled: list[str] = self._filled([value or blank for value in found], field, rows)
        return filled

    def numbers(self, field: str, key: str, rows: Sequence[int], *, counts: bool) -> list[float | None]:
        """None for a blank, which a count may not be."""
        name, steps = self.locate(field, key)
        if steps:
            texts = zip(rows, self.texts(field, key, rows, blank=""), strict=True)
            found = [self._number(text, row, field) for row, text in texts]
        else:
            found = list(map(self._column(name, numeric=True, counts=counts).__getitem__, rows))
        return self._filled(found, field, rows, "there is no number") if counts else found

    def _number(self, text: str, row: int, field: str) -> float | None:
        # JSON has a decimal point, whatever mark the file around it uses.
        number = float(text) if _JSON_NUMBER.fullmatch(text) else self.table.parse_number(text)
        if number is None and text.lower() not in BLANK_WORDS:
            raise self.wrong(row, field, "there is no number. Correct the cell or leave it blank.")
        return number

    def _filled(
        self, values: list[Any], field: str, rows: Sequence[int], why: str = "it is blank"
    ) -> list[Any]:
        if None in values:
            remedy = "No row is dropped unasked: fill it in, or leave the row out with `where`."
            raise self.wrong(rows[values.index(None)], field, f"{why}. {remedy}")
        return values

    def rows(self, field: str, key: str) -> range:
        """Every row, counted in a field that is needed anyway: another column may not be readable."""
        return range(len(self._column(self.locate(field, key)[0])))

    def kept(self, every: range, where: Mapping[str, Sequence[str]], key: str) -> Sequence[int]:
        """The rows whose every named field has one of its listed values."""
        rows: Sequence[int] = every
        for field, wanted in where.items():
            values = self.texts(field, key, every, blank="")
            keys = {value: group_key(value) for value in dict.fromkeys(values)}
            # A misspelt value would quietly leave out its rows.
            if absent := [value for value in wanted if group_key(value) not in keys.values()]:
                near = suggest(absent[0], keys) if len(keys) <= 30 else ""
                raise DataError(
                    f"{key}: no row of {self.table.name} has {field} = {absent[0]!r}. {near}".strip()
                )
            asked = set(map(group_key, wanted))
            rows = [row for row in rows if keys[values[row]] in asked]
        if not rows:
            raise DataError(f"{key}: no row of {self.table.name} meets every condition. Loosen one.")
        return rows


def _text(value: Any) -> str | None:
    return None if value is None else (value if isinstance(value, str) else json.dumps(value)).strip() or None
