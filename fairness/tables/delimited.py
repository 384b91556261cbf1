"""CSV and its relatives, read in pieces of whole rows.

Arrow parses the pieces whose rows are all regular. The others, and the end of the file, where totals and
notes stand, go through `csv` and `RowFilter`. Arrow's own streaming reader would read far ahead, and could
not fall back for a single piece.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import pyarrow as pa
from pyarrow import csv as arrow_csv

from fairpipe.fairness.errors import DataError
from fairpipe.fairness.tables.arrays import CODED_TEXT, search, strings
from fairpipe.fairness.tables.files import File
from fairpipe.fairness.tables.layout import MAX_ROW_BYTES, find_delimiter, find_layout, split_rows
from fairpipe.fairness.tables.row_filter import RowFilter, irregular_row_pattern
from fairpipe.fairness.tables.source import Source

HEAD_BYTES = 1 << 20
_HEAD_LINES = 2000
TAIL_BYTES = 4096
_SEP_LINE = re.compile(rb'\s*"?sep=([^\w\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)


def _row_pattern(delimiter: str) -> str:
    """One whole row. Text may follow a closing quote only on the line where the quote opened."""
    d = rf"\x{ord(delimiter):02x}"
    space = "" if delimiter == " " else " *+"
    quoted = rf'"[^"]*+(?:""[^"]*+)*+"{space}'
    trailed = rf'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"[^"{d}\r\n][^{d}\r\n]*+'
    cell = rf'{space}(?:[^" {d}\r\n][^{d}\r\n]*+|{quoted}|{trailed}|)'
    return rf"{cell}(?:{d}{cell})*(?:\r\n?|\n)"


class Delimited(Source):
    """A text file with a delimiter between its cells."""

    def __init__(self, file: File, columns: Sequence[str] | None, delimiter: str | None = None) -> None:
        super().__init__(file.name)
        self._file = file
        head = b""
        for block in self._blocks():
            head += block[: HEAD_BYTES - len(head)]
            if len(head) == HEAD_BYTES:
                head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
                break
        head = b"".join(head.splitlines(keepends=True)[:_HEAD_LINES])
        if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head[:4096])) > len(head[:4096]) / 50:
            raise DataError(f"{self.name} is not a table. Give CSV, TSV, xlsx, JSON Lines or Parquet.")
        if declared := _SEP_LINE.match(head):
            delimiter = declared[1].decode()
        self._offset = declared.end() if declared else 0
        text = head[self._offset :].decode(errors="ignore")
        self.delimiter = self._delimiter = delimiter or find_delimiter(text)
        self._layout = find_layout(text, self._delimiter, columns, self)
        self.names, self.sample = self._layout.names, self._layout.sample
        # Titles are skipped as `csv` split them, since their quotes need not be balanced.
        self._offset += _length_of_rows(text, self._delimiter, self._layout.skip)

    def digest(self) -> str:
        return self._file.digest()

    def _blocks(self) -> Iterator[bytes]:
        return self._file.text(self.note)

    def _pieces(self, rows: RowFilter) -> Iterator[tuple[bytes, bool]]:
        """Runs of whole rows after the header, and whether each is the last."""
        row = _row_pattern(self._delimiter)
        whole_rows = re.compile(f"(?:{row})*+".encode())
        all_whole = f"^(?:{row.replace('*+', '*')})*$"
        rest, skip = b"", self._offset
        for block in self._blocks():
            rest, skip = rest + block[skip:], max(0, skip - len(block))
            end = max(0, len(rest) - TAIL_BYTES)
            piece = rest[: (rest.rfind(b"\n", 0, end) + 1) or (rest.rfind(b"\r", 0, end) + 1)]
            if b'"' in piece and not search(all_whole, piece):
                piece = piece[: _match_length(whole_rows, piece)]
            if piece:
                yield piece, False
                rest = rest[len(piece) :]
            if len(rest) > MAX_ROW_BYTES:
                break
        else:
            rest += b"\n"
            length = _match_length(whole_rows, rest)
            yield rest[:length], True
            if length == len(rest):
                return
        raise DataError(
            f"Data row {rows.seen + 1:,} of {self.name} has a quote that is not closed, or is over "
            f'{MAX_ROW_BYTES >> 20} MB long. Put the cell in quotes and double each quote inside it ("").'
        )

    def read(self, positions: Sequence[int], plain: Collection[int]) -> Iterator[list[pa.Array]]:
        fields = [self._layout.fields[position] for position in positions]
        types = [pa.string() if position in plain else CODED_TEXT for position in positions]
        rows = RowFilter(self._layout, self)
        irregular = irregular_row_pattern(self._layout, self._delimiter)
        for piece, last in self._pieces(rows):
            regular = not (last or rows.undecided or search(irregular, piece))
            if regular and (table := self._parse(piece, fields, types)) is not None:
                rows.seen += table.num_rows
                yield from (batch.columns for batch in table.to_batches())
                continue
            kept = rows.filter(split_rows(piece.decode(), self._delimiter), last=last)
            while run := [[row[field] for field in fields] for row in islice(kept, 20_000)]:
                arrays = [strings(cells) for cells in zip(*run, strict=True)]
                yield [
                    a if a.type == t else a.dictionary_encode() for a, t in zip(arrays, types, strict=True)
                ]
        rows.report()

    def _parse(self, piece: bytes, fields: Sequence[int], types: Sequence[pa.DataType]) -> pa.Table | None:
        wanted = [str(field) for field in fields]
        try:
            return arrow_csv.read_csv(
                pa.BufferReader(piece),
                arrow_csv.ReadOptions(column_names=[str(field) for field in range(self._layout.width)]),
                arrow_csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=b'"' in piece),
                arrow_csv.ConvertOptions(
                    include_columns=wanted,
                    column_types=dict(zip(wanted, types, strict=True)),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None


def _match_length(pattern: re.Pattern[bytes], data: bytes) -> int:
    return match.end() if (match := pattern.match(data)) else 0


def _length_of_rows(text: str, delimiter: str, count: int) -> int:
    """How many bytes the first `count` rows take."""
    reader = split_rows(text, delimiter)
    for _ in islice(reader, count):
        pass
    return sum(map(len, text.encode().splitlines(keepends=True)[: reader.line_num]))
