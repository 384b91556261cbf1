"""The user's table as the input of a stage: known by its content, and read only on a cache miss."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from uuid import uuid4

from fairpipe.fairness.core.locations import absolute
from fairpipe.fairness.core.reading import Reading
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.data.table import Table


class Dataset:
    """An open table. `place` is the absolute path or the URL that it came from, if any."""

    def __init__(self, table: Table, place: Path | str | None = None) -> None:
        self.table, self.place = table, place

    @cached_property
    def digest(self) -> str:
        return self.table.fingerprint()

    @property
    def identity(self) -> object:
        """Its part of a cache key. The name is in it because warnings quote it."""
        # The digest covers what the joined tables hold, wherever they are kept.
        reading = self.table.reading.model_dump(exclude={"join": {"__all__": {"data"}}})
        return [self.digest, self.table.name, self.table.columns, reading]

    def for_counting(self) -> "Dataset":
        """A live table's rows are not fetched for a digest, so its counts can never be found in the cache."""
        return self.undigested() if self.table.live else self

    def undigested(self) -> "Dataset":
        return _Undigested(self.table, self.place)

    @contextmanager
    def reading(self) -> Iterator[Table]:
        """The table. If its file changes meanwhile, the result must not be cached under the old digest."""
        yield self.table
        self.table.check_unchanged()


class _Undigested(Dataset):
    @property
    def identity(self) -> object:
        return uuid4().hex


def open_dataset(
    place: Path | str, how: Reading, needs: Iterable[str | None] = (), *, awaited: bool = False
) -> Dataset:
    """Open a `Path`, or a URL given as text. `needs` are the columns by which a workbook's sheet is found."""
    return Dataset(open_table(place, **how.reading(), needs=needs, awaited=awaited), absolute(place))
