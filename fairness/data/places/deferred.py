"""Text files that start as an earlier one does. Finding a layout is slow, and a monitor reads few of them."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.places.files import File
from fairpipe.fairness.data.source import Batches, DataSource

Open = Callable[[File], DataSource | None]


class Deferred(DataSource):
    """It has the columns of its twin, and is opened when its rows are first wanted."""

    file: File

    def __init__(self, file: File, twin: DataSource, open_file: Open) -> None:
        super().__init__(file.name, twin.schema, file)
        self.twin, self._open = twin, open_file
        self.delimiter, self.sample = twin.delimiter, twin.sample

    @cached_property
    def _opened(self) -> DataSource:
        source = self._open(self.file)
        if source is None or (source.schema, source.delimiter) != (self.schema, self.delimiter):
            raise DataError(
                f"{self.name} starts as {self.twin.name} does, but has other columns. Save both alike."
            )
        self.notices, self.sample = source.notices, source.sample
        return source

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        return self._opened.batches(positions, plain)

    def distinct_rows(self, positions: Sequence[int]) -> Batches | None:
        return self._opened.distinct_rows(positions)

    def holder_of(self, column: str) -> DataSource:
        return self._opened


def deferring(open_file: Open) -> Open:
    """`open_file`, put off for a file with the header of a tidy one, and digits in the same first cells."""
    twins: dict[tuple[bytes, bytes], DataSource] = {}

    def opened(file: File) -> DataSource | None:
        header, first, rest = [*file.head.split(b"\n", 2), b"", b""][:3]
        start = header, re.sub(rb"[^\d,;\t|]+", b"a", re.sub(rb"\d[^,;\t|]*", b"0", first))
        if rest and start in twins:
            return Deferred(file, twins[start], open_file)
        source = open_file(file)
        if rest and source and source.delimiter and not source.notices and b"0" in start[1]:
            names = header.decode(errors="ignore").replace('"', "").strip().split(source.delimiter)
            if names == source.names and len(names) > 1:
                twins[start] = source
        return source

    return opened
