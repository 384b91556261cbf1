"""Opening a table. The format is told from the content, and its module is imported only when needed."""

import logging
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fairpipe.fairness.errors import DataError, MissingFileError
from fairpipe.fairness.tables.files import File, reading
from fairpipe.fairness.tables.locations import locate
from fairpipe.fairness.tables.source import Source
from fairpipe.fairness.tables.table import Table
from fairpipe.fairness.yaml_files import expand_home

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Table", "load_data", "open_table", "table_from_frame"]

logger = logging.getLogger(__name__)

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON = re.compile(r'\s*(?:(?:#|//|```).*\n\s*)*+(\[\s*)?\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|\})')


def open_table(source: str | os.PathLike[str], *, columns: Sequence[str] | None = None) -> Table:
    """Open a file, a folder of Parquet files, a URL of Parquet, or `-` for standard input.

    `columns` names the columns of a text file or sheet that has no header.
    """
    if not os.fspath(source):
        raise MissingFileError("The data must be a file, a folder or a URL. Give its path.")
    if isinstance(place := locate(source), str):
        from fairpipe.fairness.tables.parquet import Parquet

        return _self_named(Parquet(place), columns)
    path = expand_home(place)
    with reading(path.name):
        is_folder = path.is_dir()
    if is_folder:
        from fairpipe.fairness.tables.parquet import Parquet

        return _self_named(Parquet(path.resolve()), columns)
    file = File(path)
    start = file.head.decode(file.encoding, errors="ignore")
    if file.head.startswith(b"PAR1") and not start[4:5].isprintable():
        from fairpipe.fairness.tables.parquet import Parquet

        return _self_named(Parquet(file), columns)
    if file.head.startswith(_WORKBOOK_MAGIC):
        from fairpipe.fairness.tables.workbook import Workbook

        return Table(Workbook(file, columns or None))
    if match := _JSON.match(start):
        from fairpipe.fairness.tables.json_lines import JsonLines

        return _self_named(JsonLines(file, array=bool(match[1])), columns)
    if re.match(r"\s*(?:<!doctype|<html|<\?xml|%PDF)", start, re.IGNORECASE):
        raise DataError(f"{file.name} is a web page or a document, not a table. Export the data as CSV.")
    from fairpipe.fairness.tables.delimited import Delimited

    return Table(Delimited(file, columns or None))


def _self_named(source: Source, columns: Sequence[str] | None) -> Table:
    if columns and list(columns) != source.names:
        source.note("columns_ignored", f"{source.name} names its own columns, so --columns was not used.")
    return Table(source)


def table_from_frame(frame: object, name: str = "the DataFrame") -> Table:
    """A pandas DataFrame or an Arrow table, to be read as a file is."""
    from fairpipe.fairness.tables.frames import Frame

    return Table(Frame(frame, name))


def load_data(path: str | os.PathLike[str], *, columns: Sequence[str] | None = None) -> "pd.DataFrame":
    """Read a CSV, TSV, xlsx, JSON Lines or Parquet table. Notices about how it was read are logged."""
    table = open_table(path, columns=columns)
    frame = table.to_pandas()
    for notice in table.notices:
        logger.warning(notice.message)
    return frame
