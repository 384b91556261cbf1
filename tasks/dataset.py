"""The user's table as the input of a stage: known by its content, and read only on a cache miss."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path

from fairpipe.fairness.errors import DataError
from fairpipe.fairness.tables.reader import Table, open_table


class Dataset:
    """An open table. `path` is where it came from, if from anywhere."""

    def __init__(self, table: Table, path: Path | None = None) -> None:
        self.table, self._path = table, path
        self._opened_as = self._stamps()

    @cached_property
    def digest(self) -> str:
        return self.table.digest()

    @property
    def identity(self) -> object:
        """Its part of a cache key. The name is in it because warnings quote it."""
        return [self.digest, self.table.name, self.table.columns]

    @contextmanager
    def reading(self) -> Iterator[Table]:
        """The table. If its file changes meanwhile, the result must not be cached under the old digest."""
        yield self.table
        if self._stamps() != self._opened_as:
            raise DataError(
                f"{self.table.name} changed during the audit. Run it again once the file is whole."
            )

    def _stamps(self) -> list[tuple[Path, int, int]]:
        paths = [] if self._path is None else [self._path, *sorted(self._path.rglob("*"))]
        return [(path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths if path.is_file()]


_opened: ContextVar[dict[tuple[Path, tuple[str, ...]], Dataset]] = ContextVar("opened")


def open_dataset(path: Path, columns: Sequence[str] | None) -> Dataset:
    opened = _opened.get({})
    if (key := (path, tuple(columns or ()))) not in opened:
        opened[key] = Dataset(open_table(path, columns=columns), path.expanduser())
    return opened[key]


@contextmanager
def opening_once() -> Iterator[None]:
    """Within the block a path is opened once, so that a pipe can be checked first and audited after."""
    token = _opened.set({})
    try:
        yield
    finally:
        _opened.reset(token)
