"""Dates as people write them, read a run of rows at a time and without pandas."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.data.arrow.arrays import as_text, blank_where, decoded, first_true, strings
from fairpipe.fairness.data.arrow.batches import Floats, raw_values
from fairpipe.fairness.data.cells.numbers import may_quote, without_blanks

TIMESTAMP = pa.timestamp("us")
_SECOND, _DAY = 10**6, 86_400 * 10**6
_NO_DATE = np.iinfo(np.int64).min
_Micros = NDArray[np.int64]

_MONTHS = (
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
_MONTH_NUMBERS = {name[:n]: at for at, name in enumerate(_MONTHS, 1) for n in range(3, len(name) + 1)}
_BLANKS = ["nat", "0000-00-00", "0000-00-00 00:00:00"]
_RESPELLINGS = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+", ""),
    (r"^([a-z]+ +\d+) (\d+:[\d:]+(?: [a-z]+)?) (\d{4})$", r"\1 \3 \2"),  # As `date` prints it.
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)[t ]?(\d\d):?(\d\d):?(\d\d)(z|[+-]\d{4})?$", r"\1-\2-\3 \4:\5:\6\7"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0+)?$", r"\1-\2-\3"),
    (r"^((?:19|20)\d\d)(?:[-/](\d\d?)|(\d\d))$", r"\1-\2\3-01"),
    (r"^([a-z]+|\d\d?)[-/ ]+(\d{4})$", r"\2-\1-01"),
    (r"^((?:19|20)\d\d)$", r"\1-01-01"),
    (r"^q([1-4])[-/ ]*(\d{4})$", r"\2q\1"),
    *((rf"^(\d{{4}})[-/ ]*q{quarter}$", rf"\1-{3 * quarter - 2}-01") for quarter in (1, 2, 3, 4)),
    (r"^(\d\d?)([a-z]{3})(\d\d)", r"\1 \2 \3"),  # As SAS and Stata print it.
)
_WEEK = r"^(\d{4})[-/ ]*w(\d\d?)(?:-?([1-7]))?$"
_BETWEEN = r"(?:st|nd|rd|th)?(?: of)?[-/., 年月]+"
_WRITTEN = (
    rf"^(?P<first>\d{{1,2}}|\d{{4}}|[a-z]+){_BETWEEN}(?P<second>\d\d?|[a-z]+){_BETWEEN}"
    r"(?P<third>\d{1,2}|\d{4})[.日]?(?:(?:t|[,:_ ]+(?:at )?)(?P<hour>\d\d?)"
    r"(?:[:.](?P<minute>\d\d)(?:[:.](?P<seconds>\d\d(?:[.,]\d+)?))?)?[\s\pZ]*(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<east>[+-]\d\d?):?(?P<east_minutes>\d\d)?(?: utc)?)?)?$"
)


@dataclass(frozen=True)
class _Count:
    """Dates written as a number of steps since some day."""

    step: float
    """In microseconds."""
    start: int = 0
    """In days since 1970."""
    evident: tuple[float, float] = (0, 0)
    """The numbers that could not well be another count."""


_COUNTS = {
    "excel": _Count(_DAY, -25_569, (30_000, 80_000)),
    "stata": _Count(_DAY, -3_653),
    "sas": _Count(_DAY, -3_653),
    "epoch": _Count(_SECOND, evident=(1e8, 1e10)),
    "epoch-ms": _Count(1000, evident=(1e11, 1e13)),
    "epoch-us": _Count(1, evident=(1e14, 1e16)),
    "epoch-ns": _Count(0.001, evident=(1e17, 9e18)),
    "epoch-days": _Count(_DAY),
}
_SYNONYMS = {"%s": "epoch", "unix": "epoch", "dayfirst": "dmy", "monthfirst": "mdy", "iso": "ymd"}
_LETTERS = (("yyyy", "%Y"), ("yy", "%y"), ("mmm", "%b"), ("mm", "%m"), ("dd", "%d"))


@dataclass(frozen=True)
class DateFormat:
    """What `date_format` says. Left empty, the cells decide."""

    order: str | None = None
    """Of day, month and year, such as `dmy`."""
    pattern: str | None = None
    """For `strptime`, which reads the cells that are in no usual form."""
    count: _Count | None = None

    @classmethod
    def parse(cls, given: str | None) -> "DateFormat":
        """From a pattern such as `%d/%m/%Y` or `DD/MM/YYYY`, an order such as `dmy`, or a count's name."""
        if given is None:
            return cls()
        key = _SYNONYMS.get(key := given.strip().lower(), key)
        if key in _COUNTS:
            return cls(count=_COUNTS[key])
        pattern = given
        if "%" not in given:
            pattern = key = re.split(r"[ t]*h", key)[0]
            for letters, code in _LETTERS:
                pattern = pattern.replace(letters, code)
        else:
            spelled = given.replace("%F", "%Y%m%d").replace("%D", "%m%d%y").replace("%j", "%m%d")
            key = "".join(re.findall("%-?([dembByY])", spelled)).lower().translate(str.maketrans("eb", "dm"))
        order = "".join(dict.fromkeys(re.findall("[dmy]", key)))
        if not {"m", "y"} <= set(order) or ("%" not in given and re.search("[^dmy\\W]", key)):
            raise ConfigError(
                f"`date_format` is {given!r}. Give a pattern such as %d/%m/%Y, or one of "
                f"{', '.join(_COUNTS)} for dates that are numbers."
            )
        return cls(order if "d" in order else None, pattern if "%" in pattern else None)


def _numbers(text: pa.Array, read: Callable[[str], float] = float) -> Floats:
    """A part of each date, which takes few values, with NaN where there is none."""
    coded = text.dictionary_encode(null_encoding="encode")
    values = [read(cell) if cell else np.nan for cell in coded.dictionary.to_pylist()]
    numbers: Floats = np.array(values, dtype=np.float64)[raw_values(coded.indices)]
    return numbers


def _field(cell: str) -> float:
    """A day, month or year. A month's name is negative, and a year of four digits at least 100."""
    if not cell.isdigit():
        return -_MONTH_NUMBERS.get(cell, np.nan)
    return int(cell) if len(cell) < 4 or int(cell) >= 100 else np.nan


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Days since 1970, with NaN for what the calendar does not have."""
    year = np.where(year < 100, year + np.where(year < 50, 2000, 1900), year)
    real = (year >= 100) & ((month := np.abs(month)) >= 1) & (month <= 12) & (day >= 1)
    months = np.where(real, (year - 1970) * 12 + month - 1, 0).astype(np.int64).view("M8[M]")
    start, end = (edge.astype("M8[D]").view(np.int64) for edge in (months, months + np.timedelta64(1, "M")))
    return np.where(real & (start + day <= end), start + day - 1, np.nan)


def _without_weeks(text: pa.Array) -> pa.Array:
    """An ISO week such as 2024-w01 as its Monday, or as the day of it that is named."""

    def day(cell: str) -> str:
        year, week, weekday = re.findall(_WEEK, cell)[0]
        with suppress(ValueError):
            return date.fromisocalendar(int(year), int(week), int(weekday or 1)).isoformat()
        return cell

    if not (weeks := pc.match_substring_regex(text, _WEEK)).true_count:
        return text
    days = strings([day(cell) for cell in text.filter(weeks).to_pylist()])
    return pc.replace_with_mask(text, weeks, days.cast(text.type))


class _Written:
    """Cells of text, taken apart."""

    def __init__(self, cells: pa.Array) -> None:
        text = _without_weeks(pc.utf8_lower(cells))
        for pattern, respelled in _RESPELLINGS:
            text = pc.replace_substring_regex(text, pattern, respelled)
        found = pc.extract_regex(text, _WRITTEN)
        self._parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
        self.fields = [_numbers(self._parts[name], _field) for name in ("first", "second", "third")]
        first, second, _ = self.fields
        self.unordered = (first >= 0) & (first < 100) & (second >= 0)
        """The cells that do not show which of their fields is the day."""

    def days(self, order: str | None) -> Floats:
        """`order` holds for the cells that do not show their own."""
        first, second, _ = self.fields

        def read(order: str) -> Floats:
            return _days(*(self.fields[order.index(letter)] for letter in "ymd"))

        stated = order or ""
        year_first = read(stated if stated[:1] == "y" else "ymd")
        by_name = np.where(first < 0, read("mdy"), year_first if stated[:1] == "y" else read("dmy"))
        others = np.where(self.unordered, read(order or "dmy"), by_name)
        return np.where((first < 0) & (second < 0), np.nan, np.where(first >= 100, year_first, others))

    def clock(self) -> Floats:
        """Seconds since midnight, with NaN for what no clock shows."""
        hour, minute, seconds = (
            np.nan_to_num(_numbers(self._parts[name], lambda cell: float(cell.replace(",", "."))))
            for name in ("hour", "minute", "seconds")
        )
        half = _numbers(self._parts["half"], "ap".index)
        real = (hour <= np.where(np.isnan(half), 24, 12)) & (minute < 60) & (seconds < 61)
        hour = np.where(np.isnan(half), hour, hour % 12 + 12 * half)
        return np.where(real, hour * 3600 + minute * 60 + seconds, np.nan)

    def east(self) -> Floats:
        """Seconds ahead of UTC, with NaN where no zone is written."""
        hours, minutes = _numbers(self._parts["east"]), np.nan_to_num(_numbers(self._parts["east_minutes"]))
        named = _numbers(self._parts["utc"], lambda _: 0)
        return np.where(np.isnan(hours), named, hours * 3600 + np.copysign(minutes, hours) * 60)


def _cells(values: pa.Array) -> pa.Array:
    """Each distinct cell once, and null for the blanks."""
    coded = as_text(values).dictionary_encode()
    cells = without_blanks(coded.dictionary)
    cells = blank_where(pc.is_in(pc.utf8_lower(cells), strings(_BLANKS)), cells)
    return pa.DictionaryArray.from_arrays(coded.indices, cells)


def _timestamps(micros: _Micros, kind: pa.DataType = TIMESTAMP) -> pa.Array:
    known = np.packbits(micros != _NO_DATE, bitorder="little")
    return pa.Array.from_buffers(kind, len(micros), [pa.py_buffer(known), pa.py_buffer(micros)])


class DateColumn:
    """Reads one column of any type as timestamps, on the clock of `timezone`.

    A date that names no zone is taken to be on that clock already. `scan` gives the runs of the whole column,
    and is called only if the order of day and month has to be found.
    """

    def __init__(
        self,
        name: str,
        table: str,
        scan: Callable[[], Iterable[pa.Array]],
        date_format: str | None = None,
        timezone: str = "UTC",
    ) -> None:
        self._place = f"column {name!r} of {table}"
        self._scan, self._format = scan, DateFormat.parse(date_format)
        self._zoned = pa.timestamp("us", timezone)

    def runs(self) -> Iterator[pa.Array]:
        """The whole column."""
        return map(self.read, self._scan())

    def read(self, values: pa.Array) -> pa.Array:
        """A run of the column as `TIMESTAMP`, with null for blanks. A cell that is no date is an error."""
        kind = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
        if pa.types.is_timestamp(kind) and kind.tz:
            return pc.local_timestamp(decoded(values).cast(self._zoned, safe=False))
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            return decoded(values).cast(TIMESTAMP, safe=False)
        if self._format.order != "ydm":
            for iso in (TIMESTAMP, self._zoned):
                with suppress(pa.ArrowInvalid):
                    (text := as_text(values))[:10].cast(iso)  # A cast that fails is slow to.
                    return self.read(text.cast(iso))
        coded = _cells(values)
        dates = self._distinct(coded.dictionary)
        if (at := first_true(pc.and_(dates.is_null(), coded.dictionary.is_valid()))) is not None:
            raise self._no_date(coded.dictionary[at].as_py())
        return dates.take(coded.indices)

    def _distinct(self, cells: pa.Array) -> pa.Array:
        micros, east = np.full(len(cells), _NO_DATE), np.full(len(cells), np.nan)
        numeric = pc.match_substring_regex(cells, r"^-?\d+(?:\.\d+)?(?:[eE]\+?\d\d?)?$")
        at = raw_values(pc.indices_nonzero(numeric)) if numeric.true_count else np.zeros(0, np.intp)
        if len(at) and not self._format.pattern:
            micros[at], east[at] = self._counted(raw_values(cells.filter(numeric).cast(pa.float64())))
        left = np.setdiff1d(np.arange(len(cells)), at if self._format.pattern else (), assume_unique=True)
        if len(left := left[micros[left] == _NO_DATE]):
            micros[left], east[left] = self._written(_Written(cells.take(_timestamps(left, pa.int64()))))
        if pattern := self._format.pattern:
            for one in np.flatnonzero(micros == _NO_DATE):
                micros[one], east[one] = _by_pattern(cells[int(one)].as_py(), pattern)
        zoned = ~np.isnan(east) & (micros != _NO_DATE)
        if zoned.any():
            utc = micros[zoned] - (east[zoned] * _SECOND).astype(np.int64)
            micros[zoned] = raw_values(pc.local_timestamp(_timestamps(utc, self._zoned)))
        return _timestamps(micros)

    def _counted(self, numbers: Floats) -> tuple[_Micros, Floats]:
        micros, east = np.full(len(numbers), _NO_DATE), np.full(len(numbers), np.nan)
        for count in [self._format.count] if self._format.count else _COUNTS.values():
            least, most = count.evident
            own = (numbers >= least) & (numbers < most)
            if self._format.count:
                own = np.abs(numbers) * count.step < 1e17
            # A fraction of a day is exact only to about a microsecond, which can cross midnight.
            grain = 1000 if count.step == _DAY else 1
            steps = np.rint(numbers[own] * count.step / grain).astype(np.int64)
            micros[own] = steps * grain + count.start * _DAY
            east[own] = np.nan if count.step == _DAY else 0
        return micros, east

    def _written(self, written: _Written) -> tuple[_Micros, Floats]:
        order = self._format.order or (self._order if written.unordered.any() else None)
        days, clock = written.days(order), written.clock()
        real = ~np.isnan(days + clock)
        micros = np.full(len(days), _NO_DATE)
        micros[real] = days[real].astype(np.int64) * _DAY + np.rint(clock[real] * _SECOND).astype(np.int64)
        return micros, written.east()

    @cached_property
    def _order(self) -> str:
        """The one order of day, month and year in which every cell is a date."""
        refuted: dict[str, str] = {}
        example, firsts, thirds = None, set(), set()
        for run in self._scan():
            written = _Written(cells := _cells(run).dictionary)
            days = {order: written.days(order) for order in ("dmy", "mdy", "ymd")}
            # A cell that is no date in any order shows nothing, and is refused when it is read.
            telling = written.unordered & ~np.isnan([*days.values()]).all(axis=0)
            for order, found in days.items():
                if len(at := np.flatnonzero(telling & np.isnan(found))):
                    refuted.setdefault(order, cells[int(at[0])].as_py())
            if len(at := np.flatnonzero(telling & (days["dmy"] != days["mdy"]))):
                example = example or cells[int(at[0])].as_py()
            firsts |= set(np.unique(written.fields[0][telling]))
            thirds |= set(np.unique(written.fields[2][telling]))
            if len(refuted) >= 2:
                break
        # 24/12/31 is rare, so it is considered only if the first field changes less often than the last.
        orders = [o for o in ("dmy", "mdy", "ymd")[: 2 + (len(firsts) < len(thirds))] if o not in refuted]
        if not orders:
            raise DataError(
                f"The dates in {self._place} have the day first in {refuted['mdy']!r} and the month first in "
                f"{refuted['dmy']!r}. Write them all in one way, such as 2024-12-31."
            )
        if len(orders) > 1 and example:
            patterns = " or ".join("/".join(f"%{c}" for c in order).replace("y", "Y") for order in orders)
            raise DataError(
                f"Day and month cannot be told apart in {self._place}, as in {example!r}. "
                f"Give `date_format`: {patterns}."
            )
        return orders[0]

    def _no_date(self, cell: str) -> DataError:
        if re.fullmatch(r"\d{1,5}(?:\.\d+)?", cell):
            remedy = "If it counts days, give `date_format`: stata, sas, excel or epoch-days."
        else:
            remedy = "Correct the cell, or say how the dates are written with `date_format`, as in %d/%m/%Y."
        dated = len(cell) <= 40 and re.fullmatch(r"[\d\W]*(?:[A-Za-z]{1,4}[\d\W]*){0,3}", cell)
        shown = repr(cell) if dated or may_quote(cell, 1) else "text"
        order = self._format.order or self.__dict__.get("_order")
        day_first = {"dmy": " with the day first", "mdy": " with the month first"}.get(order or "", "")
        return DataError(f"There is {shown} in {self._place}, which is no date{day_first}. {remedy}")


def _by_pattern(cell: str | None, pattern: str) -> tuple[int, float]:
    """Microseconds since 1970 on the cell's own clock, and how far that is ahead of UTC."""
    if cell is None:
        return _NO_DATE, np.nan
    if cell.isdigit():  # Stored as a number, 01022024 has lost its zero.
        cell = cell.zfill(len(datetime(2000, 1, 1).strftime(pattern)))
    try:
        moment = datetime.strptime(cell, pattern)
    except (ValueError, re.error):
        return _NO_DATE, np.nan
    east = moment.utcoffset()
    micros = round(moment.replace(tzinfo=UTC).timestamp() * _SECOND)
    return micros, np.nan if east is None else east.total_seconds()
