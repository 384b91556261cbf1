"""From what the user gave to a table: its source, then its joins, then its filter."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpipe.fairness.core.errors import MissingFileError
from fairpipe.fairness.core.locations import locate, revealed
from fairpipe.fairness.core.reading import IN_MEMORY, Parsing, Reading
from fairpipe.fairness.core.settings import build
from fairpipe.fairness.data.nested.fields import with_fields
from fairpipe.fairness.data.source import DataOrigin, DataSource
from fairpipe.fairness.data.sources import open_source
from fairpipe.fairness.data.table import Table

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)
Missing = Mapping[str, Sequence[str | float]]


def open_table(
    data: object, *, needs: Iterable[str | None] = (), awaited: bool = False, **reading: Any
) -> Table:
    """Open a path, a URL, `-` for standard input, or a table in memory.

    The keywords are the keys of `Reading`, but for `needs`: the columns that the user has named, by which a
    workbook's sheet is chosen; and `awaited`: whether a joined table may have no rows yet.
    """
    how = build(Reading, reading | {"columns": reading.get("columns") or None}, "")
    named = [name for name in (*needs, *how.missing) if name]
    joins = how.joins()
    keys = [part for join in joins for key in join.key for part in key.split("=")]
    source = _open(data, how, IN_MEMORY, named + keys)
    # Only these then pass through a join or a filter, and not the records that hold them.
    fields = [*named, *keys, *re.findall(r"\w+(?:\.\w+)+", re.sub(r"'[^']*'", "", how.where or ""))]
    if joins or how.where:
        source = with_fields(source, fields)
    if joins:
        from fairpipe.fairness.data.engine.joined import LeftJoin

        others = (_open(join.data, join, "the joined DataFrame", named + keys) for join in joins)
        sources = [source, *(with_fields(other, fields) for other in others)]
        source = LeftJoin(sources, joins, how.missing, named, awaited=awaited)
    if how.where:
        from fairpipe.fairness.data.engine.filtered import Filtered

        source = Filtered(source, how)
    return Table(source, how)


def _open(data: object, how: Parsing, unnamed: str, needs: Sequence[str]) -> DataSource:
    if not isinstance(data, str | os.PathLike):
        return open_source(DataOrigin(unnamed, how, frame=data))
    if not os.fspath(data):
        raise MissingFileError("The data must be a file, a folder or a URL. Give its path.")
    place = revealed(given := locate(data))
    return open_source(DataOrigin(Path(given).name, how, place, needs=needs))


def table_from_frame(frame: object, name: str = IN_MEMORY, *, missing: Missing | None = None) -> Table:
    """A table in memory, to be read as a file is. `name` is what messages call it."""
    how = build(Reading, {"missing": missing}, "")
    return Table(open_source(DataOrigin(name, how, frame=frame)), how)


def load_data(
    path: object,
    *,
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing: Missing | None = None,
    query: str | None = None,
    date_format: str | None = None,
    join: object = None,
    key: str | Sequence[str] | None = None,
    where: str | None = None,
) -> "pd.DataFrame":
    """Read a table of any format. Notices about how it was read are logged.

    Args:
        path: A file, a folder, a pattern, a URL, `-` for standard input, or a table in memory.
        columns: The column names of a file with no header.
        sheet: The sheet of a workbook.
        encoding: The encoding of a text file. By default it is detected.
        missing: For each column, the codes in it that mean "no value".
        query: The SQL that selects the rows of a database.
        date_format: How dates are written, such as `%d/%m/%Y`. By default it is detected.
        join: A table or a list of them, whose columns are added: a path, a frame, or a config's mapping.
        key: The column to join by: one for all the joined tables, or one each.
        where: Keep only the rows of which this SQL expression is true.

    Returns:
        The rows of data, without titles, totals and notes, each column typed from all its rows.

    Examples:
        >>> _ = Path("loans.csv").write_text("sex;score\\nf;0,5\\nm;0,25\\n")
        >>> load_data("loans.csv").to_dict("list")
        {'sex': ['f', 'm'], 'score': [0.5, 0.25]}
    """
    parsing: dict[str, Any] = {"columns": columns, "sheet": sheet, "encoding": encoding, "missing": missing}
    table = open_table(path, **parsing, query=query, date_format=date_format, join=join, key=key, where=where)
    frame = table.to_pandas()
    for notice in table.notices:
        logger.warning(notice.message)
    return frame
