"""Opening a table. The format is told from the content, and its module is imported only when needed."""

import re
from collections.abc import Sequence
from pathlib import Path

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.data.files import File, reading
from fairpipe.fairness.data.source import Source

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*+(\[\s*)?\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|\})')


def open_source(place: Path | str, how: Reading, needs: Sequence[str]) -> Source:
    if isinstance(place, Path):
        place = expand_home(place)
        with reading(place.name):
            is_folder = place.is_dir()
        if not is_folder:
            return _file_source(File(place, how.encoding), how, needs)
        place = place.resolve()
    from fairpipe.fairness.data.formats.parquet import Parquet

    return _self_named(Parquet(place), how)


def _file_source(file: File, how: Reading, needs: Sequence[str]) -> Source:
    if file.head.startswith(b"PAR1") and not file.head[4:5].decode("latin-1").isprintable():
        from fairpipe.fairness.data.formats.parquet import Parquet

        return _self_named(Parquet(file), how)
    if file.head.startswith(_WORKBOOK_MAGIC):
        from fairpipe.fairness.data.formats.workbook import Workbook

        return Workbook(file, how, needs)
    start = next(file.text(lambda *_: None), b"")[:4096].decode(errors="ignore")
    if match := _JSON.match(start):
        from fairpipe.fairness.data.formats.json_lines import JsonLines

        return _self_named(JsonLines(file, array=bool(match[1])), how)
    if re.match(r"\s*\[\s*\[", start):
        raise DataError(
            f"{file.name} is JSON whose rows name no columns. Save each row as an object, or use CSV."
        )
    if re.match(r"\s*(?:<!doctype|<html|<\?xml|%PDF)", start, re.IGNORECASE):
        raise DataError(f"{file.name} is a web page or a document, not a table. Export the data as CSV.")
    from fairpipe.fairness.data.formats.delimited import Delimited

    return _sheetless(Delimited(file, how.columns), how)


def _sheetless(source: Source, how: Reading) -> Source:
    if how.sheet is not None:
        raise DataError(
            f"{source.name} is not a workbook, so it has no sheet {how.sheet!r}. Leave --sheet out."
        )
    return source


def _self_named(source: Source, how: Reading) -> Source:
    if how.columns and how.columns != source.names:
        source.note("columns_ignored", f"{source.name} names its own columns, so --columns was not used.")
    return _sheetless(source, how)
