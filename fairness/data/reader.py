"""Opening a table. The format is told from the content, and its module is imported only when needed."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fairpipe.fairness.core.errors import DataError, MissingFileError
from fairpipe.fairness.core.locations import locate
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.core.yaml_files import build, expand_home
from fairpipe.fairness.data.files import File, reading
from fairpipe.fairness.data.source import Source
from fairpipe.fairness.data.table import Table

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Reading", "Table", "load_data", "open_table", "table_from_frame"]

logger = logging.getLogger(__name__)

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*+(\[\s*)?\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|\})')


def open_table(
    source: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Mapping[str, Sequence[str | float]] | None = None,
    needs: Iterable[str | None] = (),
) -> Table:
    """Open a file, a folder of Parquet files, a URL of Parquet, or `-` for standard input.

    The keywords are the keys of `Reading`, but for `needs`: the columns that the user has named, by which a
    workbook's sheet is chosen.
    """
    if not os.fspath(source):
        raise MissingFileError("The data must be a file, a folder or a URL. Give its path.")
    given = {"columns": columns or None, "sheet": sheet, "encoding": encoding, "missing": missing}
    how = build(Reading, given, "")
    return Table(_source(locate(source), how, [name for name in (*needs, *how.missing) if name]), how)


def _source(place: Path | str, how: Reading, needs: Sequence[str]) -> Source:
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


def table_from_frame(
    frame: object, name: str = "the DataFrame", *, missing: Mapping[str, Sequence[str | float]] | None = None
) -> Table:
    """A pandas DataFrame or an Arrow table, to be read as a file is."""
    from fairpipe.fairness.data.frames import Frame

    return Table(Frame(frame, name), build(Reading, {"missing": missing}, ""))


def load_data(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Mapping[str, Sequence[str | float]] | None = None,
) -> "pd.DataFrame":
    """Read a CSV, TSV, xlsx, JSON Lines or Parquet table. Notices about how it was read are logged."""
    table = open_table(path, columns=columns, sheet=sheet, encoding=encoding, missing=missing)
    frame = table.to_pandas()
    for notice in table.notices:
        logger.warning(notice.message)
    return frame
