"""The user's table as the input of a stage: known by its content, and read only on a cache miss."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.data.stored import objects_at
from fairpipe.fairness.data.table import Table, open_table


class Dataset:
    """An open table. `place` is the path or URL that it came from, if any."""

    def __init__(self, table: Table, place: Path | str | None = None, stamps: object = None) -> None:
        self.table, self._place = table, place
        self._opened_as = stamps or _stamps(place)

    @cached_property
    def digest(self) -> str:
        return self.table.digest()

    @property
    def identity(self) -> object:
        """Its part of a cache key. The name is in it because warnings quote it."""
        return [self.digest, self.table.name, self.table.columns, self.table.reading]

    @contextmanager
    def reading(self) -> Iterator[Table]:
        """The table. If its file changes meanwhile, the result must not be cached under the old digest."""
        yield self.table
        if _stamps(self._place) != self._opened_as:
            raise DataError(
                f"{self.table.name} changed during the audit. Run it again once the file is whole."
            )


def _stamps(place: Path | str | None) -> object:
    if isinstance(place, str):
        return objects_at(place)
    paths = [] if place is None else [place, *sorted(place.rglob("*"))]
    return [(path, (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths if path.is_file()]


_opened: ContextVar[dict[tuple[Path | str, str], Dataset]] = ContextVar("opened")


def open_dataset(
    place: Path | str, columns: Sequence[str] | None = None, *, needs: Iterable[str | None] = (), **how: Any
) -> Dataset:
    """Open a `Path`, or a URL given as text. The other arguments are those of `open_table`."""
    opened = _opened.get({})
    if (key := (place, repr((columns, how)))) not in opened:
        # A store's digest comes from the listing at opening, so a change from just before then must show.
        stamps = _stamps(place) if isinstance(place, str) else None
        table = open_table(place, columns=columns, needs=needs, **how)
        opened[key] = Dataset(table, place if isinstance(place, str) else expand_home(place), stamps)
    return opened[key]


@contextmanager
def opening_once() -> Iterator[None]:
    """Within the block a path is opened once, so that a pipe can be checked first and audited after."""
    token = _opened.set({})
    try:
        yield
    finally:
        _opened.reset(token)
