"""The lines of a delimited text, and whether they are its rows: a quoted cell may hold line breaks."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.untidy.layout import MAX_ROW_BYTES

TAIL_BYTES = 4096
"""The end of a file, where totals and notes stand."""
MAX_COLUMNS = 100_000
_SEARCHED_BYTES = 1 << 20
_QUOTED = re.compile(rb'"[^"]*+"?')


def row_pattern(delimiter: str, *, one_line: bool = False) -> str:
    """One whole row. Text may follow a closing quote only on the line where the quote opened."""
    d = rf"\x{ord(delimiter):02x}"
    space = "" if delimiter == " " else " *+"
    inside = r'[^"\r\n]' if one_line else '[^"]'
    quoted = rf'"{inside}*+(?:""{inside}*+)*+"{space}'
    trailed = rf'"[^"\r\n]*+(?:""[^"\r\n]*+)*+"[^"{d}\r\n][^{d}\r\n]*+'
    cell = rf'{space}(?:[^" {d}\r\n][^{d}\r\n]*+|{trailed}|{quoted}|)'
    return rf"{cell}(?:{d}{cell})*+(?:\r\n?|\n)"


def runs_of_lines(
    blocks: Iterable[bytes], skip: int, delimiter: str, name: str
) -> Iterator[tuple[bytes, bool]]:
    """Whole lines from byte `skip` on, and whether they are the tail. An overlong line ends them early."""
    rest = b""
    for block in blocks:
        text, skip = block[skip:], max(0, skip - len(block))
        if not (cut := text.rfind(b"\n", 0, -TAIL_BYTES) + 1):
            rest, text = b"", rest + text
            cut = (text.rfind(b"\n", 0, -TAIL_BYTES) + 1) or (text.rfind(b"\r", 0, -TAIL_BYTES) + 1)
        check_width(text, delimiter, name)
        if cut:
            yield b"".join([rest, memoryview(text)[:cut]]), False  # One copy, not two.
        rest = text[cut:]
        if len(rest) > MAX_ROW_BYTES:
            return
    yield rest + b"\n", True


def check_width(text: bytes, delimiter: str, name: str) -> None:
    """Refuse a last line of so many cells that splitting it would take gigabytes."""
    line = _last_line(text)[:_SEARCHED_BYTES]
    if len(line) > MAX_COLUMNS and len(_QUOTED.sub(b"", line).split(delimiter.encode())) > MAX_COLUMNS:
        raise DataError(
            f"A line of {name} has over {MAX_COLUMNS:,} cells, so it is not a row of a table. "
            "Check that the file is whole and has its line breaks."
        )


def each_is_a_row(lines: bytes, rows: int, delimiter: str) -> bool:
    """Whether no cell holds a line break, given the rows that Arrow found. Such a cell makes them fewer."""
    if b'"' not in lines:
        return True
    codes = np.frombuffer(lines, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in lines:
        ends |= codes == ord("\r")
    filled_lines = np.count_nonzero(ends[1:] > ends[:-1])
    # Arrow lets the end of the text close a quote.
    closed = re.fullmatch(row_pattern(delimiter, one_line=True).encode(), _last_line(lines) + b"\n")
    return bool(closed and rows == filled_lines)


def _last_line(text: bytes) -> bytes:
    """The last that is not empty, without its end."""
    text = text.rstrip(b"\r\n")
    start = text.rfind(b"\n") + 1
    return text[text.rfind(b"\r", start) + 1 or start :]
