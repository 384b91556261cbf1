"""The files of a folder, a pattern or a URL, as one table."""

import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.data.places.deferred import Deferred, deferring
from fairpipe.fairness.data.places.files import PARQUET_MAGIC, File, OnDisk
from fairpipe.fairness.data.places.listing import Listing, is_named_as_table, partition_of
from fairpipe.fairness.data.places.small_files import open_together
from fairpipe.fairness.data.places.stack import StackedTable, TableStack
from fairpipe.fairness.data.source import DataOrigin, DataSource, name_key
from fairpipe.fairness.data.sources import open_source
from fairpipe.fairness.data.sources.parquet import Parquet
from fairpipe.fairness.data.untidy.layout import split_rows

_TAIL_BYTES = 1 << 16


def open_if_own(origin: DataOrigin) -> DataSource | None:
    """Any place that is not one file on disk."""
    if origin.place is None or origin.file:
        return None
    listing = Listing.at(origin.place)
    source = _as_parquet(listing) or ManyFiles(listing, origin)
    note_skipped(source, listing.skipped)
    return source


def note_skipped(source: DataSource, names: Iterable[str]) -> None:
    if names := listed(names):
        source.note("files_skipped", f"Files of {source.name} that are not tables were skipped: {names}.")


def _as_parquet(listing: Listing) -> DataSource | None:
    """Parquet files are read where they lie, and can be shared among machines."""

    def is_parquet(name: str) -> bool:
        return name.endswith((".parquet", ".pq")) or listing.files[name].head(4) == PARQUET_MAGIC

    names = [name for name, file in listing.files.items() if file.size != 0]
    tables = [name for name in names if is_named_as_table(name)]
    if not all(map(is_parquet, tables)) or not (tables or any(map(is_parquet, names[:3]))):
        return None
    with ThreadPoolExecutor(8) as pool:
        found = dict(zip(names, pool.map(is_parquet, names), strict=True))
    source = Parquet(listing, [name for name in names if found[name]])
    note_skipped(source, (name for name in names if not found[name]))
    # It matches names only as they are spelled.
    return source if len(set(map(name_key, source.names))) == len(set(source.names)) else None


def members(files: Mapping[str, File], origin: DataOrigin) -> list[StackedTable]:
    """The files that are not empty, opened. `files` has them by their names within the place."""

    def open_file(file: File) -> DataSource | None:
        if len(file.head) < 4096 and not file.head.strip(b" \t\r\n\xef\xbb\xbf"):
            return None
        source = open_source(replace(origin, name=file.name, place=None, member=file))
        return source if source.schema else None

    open_later = deferring(open_file)
    found = [
        StackedTable(source, constants, partial(_check_last_row, source))
        for constants, names in groupby(files, partition_of)
        for source in open_together([files[name] for name in names], open_later)
        if source
    ]
    if not found:
        raise DataError(
            f"{origin.name} has no rows of data: {'every file is empty' if files else 'it holds no table'}. "
            "Give a table with a header and at least one row."
        )
    first = found[0].source
    first = first.twin if isinstance(first, Deferred) else first
    if other := next((one.source for one in found if type(one.source) not in (type(first), Deferred)), None):
        raise DataError(
            f"{first.name} and {other.name} are in different formats, so they may hold the same rows. "
            "Name the files of one format, as with a pattern such as '*.csv'."
        )
    return found


def _check_last_row(source: DataSource) -> None:
    """A text file that stops within a row is still being written, or was cut off."""
    codes = {notice.code for notice in source.notices}
    if not (source.file and source.delimiter and codes & {"short_rows", "footer_rows"}):
        return
    tail = b""
    for block in source.file.text(source.note):
        tail = (tail + block)[-_TAIL_BYTES:]
    last = tail[max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1 :].decode(errors="ignore")
    cells = next(split_rows(last, source.delimiter), [])
    if not 0 < len(cells) < len(source.schema):
        return
    # A lone cell is a note, unless it starts as the cells above it do.
    like_data = re.match(r"\S*\d\S*$", cells[0]) or any(row[0].startswith(cells[0]) for row in source.sample)
    if like_data or "footer_rows" not in codes:
        raise DataError(
            f"{source.name} stops in the middle of a row, so it is half written. Run again once it is whole, "
            "or leave it out."
        )


class ManyFiles(TableStack):
    """Files of one format. Those in a store are first copied to a temporary folder."""

    def __init__(self, listing: Listing, origin: DataOrigin) -> None:
        def fetch(name: str) -> File:
            if isinstance(stored := listing.files[name], OnDisk):
                return File(stored.path, origin.how.encoding, listing.label(name))
            with stored.open() as stream:
                return File(stream, origin.how.encoding, listing.label(name))

        with ThreadPoolExecutor(8) as pool:
            fetched = (pool.map if isinstance(listing.place, str) else map)(fetch, listing.files)
            files = dict(zip(listing.files, fetched, strict=True))
        super().__init__(listing.name, members(files, replace(origin, name=listing.name)))
        self.listing = listing

    def fingerprint(self) -> str:
        return self.listing.digest(self.listing.files)

    def check_unchanged(self) -> None:
        self.listing.check_unchanged()
