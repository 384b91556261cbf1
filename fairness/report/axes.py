"""Where values and days lie in a chart, as percentages of its size, so that it fits any width."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, timedelta
from itertools import groupby

from fairpipe.fairness.report.blocks import GapReading, Timeline

_MOST_DATES = 5
"""As many as a phone has room for."""


class ChartAxis:
    """Values, between round ticks."""

    def __init__(self, values: Iterable[float | None], percent: bool = False) -> None:
        finite = [value for value in values if value is not None and math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        if high - low <= 1e-9 * max(1, abs(high)):
            high = low + (abs(low) / 10 if abs(low) > 1e-6 else 0.1)
        power = 10 ** math.floor(math.log10((high - low) / 4))
        step = next(size * power for size in (1, 2, 5, 10, 20) if size * power >= (high - low) / 4)
        steps = range(math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9) + 1)
        self.low, self.high = steps[0] * step, steps[-1] * step
        self.ticks = [(n * step, f"{n * step * 100:g}%" if percent else f"{n * step:g}") for n in steps]

    def at(self, value: float, flipped: bool = False) -> float:
        """Where a value lies. The ends keep a margin, in which a band with no end runs out."""
        share = min(100.0, max(0.0, 4 + 92 * (value - self.low) / (self.high - self.low)))
        return round(100 - share if flipped else share, 2)


class DateAxis:
    """Days, with ticks on the calendar's own steps."""

    def __init__(self, first: date, last: date) -> None:
        self.first, self.last = first, last

    def at(self, day: date) -> float:
        span = self.last - self.first
        return round(min(100.0, max(0.0, 2 + 96 * (day - self.first) / span)), 2) if span else 50.0

    @property
    def ticks(self) -> list[tuple[date, str]]:
        return next(ticks for ticks in self._finest_first() if len(ticks) <= _MOST_DATES)

    def _finest_first(self) -> Iterator[list[tuple[date, str]]]:
        first, last = self.first, self.last
        for step in (1, 2, 3, 7, 14, 21):
            days = (first + timedelta(n) for n in range(0, (last - first).days + 1, step))
            yield [(day, f"{day.day} {day:%b}") for day in days]
        years = range(first.year, last.year + 1)
        starts = (first.replace(year, month, 1) for year in years for month in range(1, 13))
        months = [day for day in starts if first <= day <= last]
        for step in (1, 2, 3, 6):
            yield [(day, f"{day:%b %Y}") for day in months if (day.month - 1) % step == 0]
        for step in (1, 2, 5, 10, 20, 50, 500, 5000):
            yield [(day, f"{day:%Y}") for day in months if day.month == 1 and day.year % step == 0]


class Trace:
    """A timeline as SVG paths in a square of 100. A reading with no value breaks them."""

    def __init__(self, chart: Timeline, banded: bool = True) -> None:
        self.readings = chart.readings
        ends = [end for one in chart.readings for end in one.ci or ()] if banded else []
        values = [one.value for one in chart.readings]
        self.x = DateAxis(chart.readings[0].day, chart.readings[-1].day)
        self.y = ChartAxis([*values, *ends, *(chart.allowed or ()), chart.reference])

    def _runs(self, banded: bool) -> Iterator[Sequence[GapReading]]:
        runs = groupby(self.readings, lambda one: one.value is not None and bool(one.ci or not banded))
        return (list(run) for drawn, run in runs if drawn)

    def _point(self, day: date, value: float) -> str:
        return f"{self.x.at(day):g},{self.y.at(value, flipped=True):.1f}"

    @property
    def line(self) -> str:
        """`h0` gives a reading that stands alone a length, and so a round cap to be seen by."""
        runs = self._runs(banded=False)
        return "".join(f"M{' '.join(self._point(r.day, r.value or 0) for r in run)}h0" for run in runs)

    @property
    def band(self) -> str:
        outlines = []
        for run in self._runs(banded=True):
            upper = [self._point(one.day, one.ci[1]) for one in run if one.ci]
            lower = [self._point(one.day, one.ci[0]) for one in reversed(run) if one.ci]
            outlines.append(f"M{' '.join(upper + lower)}z")
        return "".join(outlines)
