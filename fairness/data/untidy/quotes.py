"""Finding the rows that two stray quotes, such as ditto marks, have joined into one cell."""

import re
from collections.abc import Sequence

from fairpipe.fairness.data.cells.blanks import BLANK_WORDS
from fairpipe.fairness.data.cells.numbers import readings
from fairpipe.fairness.data.untidy.layout import TextLayout

_SURE_LINES = 10
"""So many lines that all have a row's number of cells are rows, whatever the cells hold."""


class RowShape:
    """What the first rows show of a row: its width, its columns of numbers and those of a few words."""

    def __init__(self, layout: TextLayout, delimiter: str) -> None:
        self._width, self._delimiter = layout.width, delimiter
        d = re.escape(delimiter)
        self._quoted = re.compile(rf'(?<![^{d}])"[^"]*"(?![^{d}])')
        self._numeric: set[int] = set()
        self._words: dict[int, set[str]] = {}
        for at, column in enumerate(zip(*layout.sample, strict=False)):
            cells = [cell for cell in column if cell.lower() not in BLANK_WORDS]
            if sum(bool(readings(cell)) for cell in cells[:50]) > 0.8 * len(cells[:50]):
                self._numeric.add(at)
            elif len(set(cells)) <= len(cells) / 2:
                self._words[at] = set(cells)

    def joins_rows(self, record: str) -> bool:
        """Whether the lines of a record with a line break in a cell each look like a whole row."""
        lines = [line for line in re.split(r"[\r\n]+", record) if line.strip()]
        if self._width < 2 or sum(self._delimiter in line for line in lines) < max(2, 0.8 * len(lines)):
            return False
        split = (self._quoted.sub("", line).split(self._delimiter) for line in lines[:200])
        rows = [row for row in split if len(row) == self._width]
        if len(lines) >= _SURE_LINES and len(rows) == len(lines[:200]):
            return True
        return sum(map(self._fits, rows)) >= max(2, 0.8 * len(lines[:200]))

    def _fits(self, row: Sequence[str]) -> bool:
        cells = {at: cell.strip() for at, cell in enumerate(row) if '"' not in cell}
        numbers = [
            bool(readings(cells[at])) for at in self._numeric if cells.get(at, "").lower() not in BLANK_WORDS
        ]
        return all(numbers) and (
            bool(numbers) or any(cells.get(at) in words for at, words in self._words.items())
        )
