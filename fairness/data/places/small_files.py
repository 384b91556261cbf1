"""Many small text files, read as a few large ones.

Finding a file's layout takes far longer than reading a few hundred rows. So files that start alike are read
end to end, but only if nothing in the result is untidy; else each is read by itself, under its own name.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.places.files import File
from fairpipe.fairness.data.source import DataSource

_SMALL_BYTES = 128 << 10
_FEWEST, _MOST = 8, 500
_POINT = re.compile(rb"\d\.\d")
_COMMA, _QUOTED_COMMA = re.compile(rb"\d,\d"), re.compile(rb'"[-+\d.]+,\d')


class _Kind(NamedTuple):
    """What files must share in order to be read as one."""

    header: bytes
    """Empty for JSON Lines."""
    decimal_comma: bool


class _Loaded(NamedTuple):
    file: File
    kind: _Kind | None = None
    rows: bytes = b""


def _load(file: File) -> _Loaded:
    with file.open() as stream:
        content = stream.read(_SMALL_BYTES)
    first, _, rows = content.partition(b"\n")
    if not 0 < len(content) < _SMALL_BYTES or b"\0" in content or not _is_utf8(content):
        return _Loaded(file)
    if first.startswith(b"{"):
        # One line by itself may be a document that holds a table.
        is_lines = first.rstrip().endswith(b"}") and (
            rows.strip() or re.search(r"\.(?:jsonl|ndj)", file.name)
        )
        kind = _Kind(b"", bool(_QUOTED_COMMA.search(content)))
        return _Loaded(file, kind if is_lines else None, content)
    only_commas = not re.search(rb"[;\t|]", first) and b"," in first
    comma = bool((_QUOTED_COMMA if only_commas else _COMMA).search(rows))
    if (
        first.startswith(b"[")
        or b"\r" in first[:-1]
        or rows.count(b'"') % 2
        or (comma and _POINT.search(rows))
    ):
        return _Loaded(file)
    return _Loaded(file, _Kind(first + b"\n", comma), rows)


def _is_utf8(content: bytes) -> bool:
    return content.isascii() or content.decode(errors="ignore").encode() == content


def open_together(
    files: Sequence[File], open_file: Callable[[File], DataSource | None]
) -> Iterator[DataSource | None]:
    """The sources that hold the files' rows, in their order."""
    if len(files) < _FEWEST:
        yield from map(open_file, files)
        return
    for kind, alike in groupby(map(_load, files), lambda loaded: loaded.kind):
        while run := list(islice(alike, _MOST)):
            yield from _opened(run, kind, open_file)


def _opened(
    run: Sequence[_Loaded], kind: _Kind | None, open_file: Callable[[File], DataSource | None]
) -> Iterator[DataSource | None]:
    if kind is None or len(run) < _FEWEST:
        yield from (open_file(loaded.file) for loaded in run)
    elif whole := _as_one(run, kind, open_file):
        yield whole
    else:
        step = max(1, len(run) // _FEWEST)
        for start in range(0, len(run), step):
            yield from _opened(run[start : start + step], kind, open_file)


def _as_one(
    run: Sequence[_Loaded], kind: _Kind, open_file: Callable[[File], DataSource | None]
) -> DataSource | None:
    content = b"".join([kind.header, *(one.rows.removesuffix(b"\n") + b"\n" for one in run if one.rows)])
    name = f"{run[0].file.name} to {run[-1].file.name}"
    try:
        source = open_file(File(io.BytesIO(content), name=name))
        if source is None or source.notices or source.headerless:
            return None
        rows = sum(len(batch[0]) for batch in source.batches([0], ()))
    except DataError:
        return None
    # Otherwise the first line is not the whole header, or is no header.
    lines = sum(map(bool, map(bytes.strip, content.splitlines()))) - bool(kind.header)
    return None if source.notices or rows != lines else source
