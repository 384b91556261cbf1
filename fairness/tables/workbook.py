"""Spreadsheets. A sheet has the titles, gaps and totals that a CSV file has, so it is read as one."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from fairpipe.fairness.errors import DataError, listed
from fairpipe.fairness.tables.delimited import Delimited
from fairpipe.fairness.tables.files import BLOCK_BYTES, File
from fairpipe.fairness.tables.numbers import TWO_WAYS


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < 1e18:  # A spreadsheet stores 1 as 1.0.
        return str(int(cell))
    # Unlike the text "1.234", the number cannot mean 1234. A fourth decimal shows that.
    return f"{cell}0" if re.match(TWO_WAYS, str(cell)) else str(cell)


def _as_csv(sheet: CalamineSheet) -> bytes:
    rows: list[list[Any]] = sheet.to_python()
    top, left = sheet.start or (0, 0)
    # A cell merged down a column, as a group's name often is, belongs to each of its rows.
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
        if column == last_column and first >= top and rows and 0 <= column - left < len(rows[0]):
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    text = io.StringIO()
    csv.writer(text).writerows(map(_text, row) for row in rows)
    return text.getvalue().encode()


class Workbook(Delimited):
    """The first visible sheet that holds a table, passing over covers and short notes."""

    def __init__(self, file: File, columns: Sequence[str] | None) -> None:
        try:
            with file.open() as stream, CalamineWorkbook.from_filelike(io.BytesIO(stream.read())) as book:
                sheets = [
                    book.get_sheet_by_name(sheet.name)
                    for sheet in book.sheets_metadata
                    if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
                ]
        except CalamineError:
            raise DataError(
                f"{file.name} is a zip archive, or a workbook that is damaged or has a password. "
                "Unpack it, or save it again as xlsx or CSV."
            ) from None
        sheets = [sheet for sheet in sheets if sheet.height]
        tables = [sheet for sheet in sheets if sheet.height > 1 and sheet.width > 1] or sheets
        if not tables:
            raise DataError(f"{file.name} is empty. Give a table with a header and at least one row.")
        tallest = max(sheet.height for sheet in tables)
        chosen = next(sheet for sheet in tables if sheet.height >= tallest / 10)
        self._csv = _as_csv(chosen)
        super().__init__(file, columns, ",")
        if others := [sheet.name for sheet in sheets if sheet is not chosen]:
            self.hint = (
                f"Sheet {chosen.name!r} of {self.name} was read, and not {listed(others)}. "
                "To use another, save it as a file of its own."
            )
            self.note("sheet", self.hint)

    def _blocks(self) -> Iterator[bytes]:
        return (self._csv[at : at + BLOCK_BYTES] for at in range(0, len(self._csv), BLOCK_BYTES))
