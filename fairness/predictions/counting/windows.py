"""From a column of times to windows. A window goes by its first day, counted from 1970."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.config import Period, Windowing
from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.data.arrow.batches import Ints, raw_values
from fairpipe.fairness.data.cells.dates import DateColumn
from fairpipe.fairness.data.table import Table

MAX_WINDOWS = 20_000
"""Over 50 years of days."""

_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAY = 86_400 * 10**6
_MONDAY = 4


def window_of(days: Ints, period: Period) -> Ints:
    """The number of each day's window. Consecutive windows have consecutive numbers."""
    if period in _MONTHS:
        return days.astype("M8[D]").astype("M8[M]").view(np.int64) // _MONTHS[period]
    return (days - _MONDAY) // 7 if period == "week" else days


def first_day(windows: Ints, period: Period) -> Ints:
    """The day on which each of these windows starts."""
    if period in _MONTHS:
        return (windows * _MONTHS[period]).astype("M8[M]").astype("M8[D]").view(np.int64)
    return windows * 7 + _MONDAY if period == "week" else windows


class WindowColumn:
    """Reads each row's window, in the table or in any partition of it."""

    def __init__(self, table: Table, windowing: Windowing, taken: Collection[str] = ()) -> None:
        """`taken` are the columns that have another role."""
        self.name = name = table.resolve(str(windowing.time), "time")
        if name in taken:
            raise ConfigError(f"'time' names {name!r}, which has another role. Name the column of times.")
        self.period, self.timezone = windowing.window, windowing.timezone
        self._table = table
        self.identity = [name, self.period, self.timezone]

        def scan() -> Iterator[pa.Array]:
            return (batch.column(0) for batch, _ in (table.unfiltered() or table).counted([name]))

        own = (joined.date_format for joined in table.matches if name in joined.columns)
        written = next(own, None) or table.reading.date_format
        self._dates = DateColumn(name, table.name, scan, written, self.timezone)

    def local_times(self) -> Iterator[pa.Array]:
        """The whole column in the table's order, on the clock of the time zone."""
        return (
            self._dates.read(batch.column(0)) for batch in self._table.batches([self.name], ids=[self.name])
        )

    def encode(self, batch: pa.RecordBatch) -> tuple[Ints, Sequence[int | None]]:
        """Codes into a list of first days, in which a day may repeat. The last is None, for a blank."""
        times = self._dates.read(batch.column(self.name))
        known = times.drop_null() if times.null_count else times
        if not len(known):
            return np.zeros(len(times), np.int8), [None]
        codes = raw_values(known) // _DAY
        if (last := codes.max()) - (first := codes.min()) < len(codes) // 16:
            days, codes = np.arange(first, last + 1), codes - first
        else:
            days, codes = np.unique(codes, return_inverse=True)
        if times.null_count:
            dated, codes = codes, np.full(len(times), len(days))
            codes[raw_values(times.is_valid().cast(pa.int8())) > 0] = dated
        return codes, [*first_day(window_of(days, self.period), self.period).tolist(), None]

    def too_many(self, column: str) -> DataError:
        return DataError(
            f"the times in {column!r} fall on over {MAX_WINDOWS:,} days, the limit. Check that it holds the "
            "times of the decisions, or keep fewer years with `where`."
        )


def in_order(seen: Sequence[str | None], codes: Ints) -> tuple[tuple[int, ...], Ints]:
    """The first days that the codes stand for, sorted, and each code's place among them, or -1."""
    starts = sorted(int(day) for code in np.unique(codes) if (day := seen[code]) is not None)
    places = {str(day): place for place, day in enumerate(starts)}
    return tuple(starts), np.array([places.get(str(day), -1) for day in seen])[codes]
