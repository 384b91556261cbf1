"""The report as one self-contained HTML file."""

import math
import re
from collections.abc import Iterable
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from fairpipe.fairness.report.blocks import IntervalChart, printable
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.report.outline import body, summary


def _text(text: str) -> str:
    """A mark after a quoted Hebrew or Arabic name keeps the number that follows from changing sides."""
    return re.sub("[\u0590-\u08ff]”", "\\g<0>\u200e", printable(text))


class ChartAxis:
    """Round ticks, and values as percentages of the length, so that a chart fits any width."""

    def __init__(self, values: Iterable[float | None], percent: bool = False) -> None:
        finite = [value for value in values if value is not None and math.isfinite(value)]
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


def _axis(chart: IntervalChart) -> ChartAxis:
    values = (value for row in chart.rows for value in (row.value, *(row.ci or ()), *(row.allowed or ())))
    # Rates start at 0, so that a small gap looks small.
    return ChartAxis([*values, 0.0 if chart.percent else chart.reference], chart.percent)


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("fairpipe.fairness.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _text, "kind": lambda block: type(block).__name__, "axis": _axis}
    environment.globals["ChartAxis"] = ChartAxis
    return environment.get_template("report.html.j2")


def render_html(report: Report) -> str:
    about = report.about
    return _template().render(
        title=report.title,
        audited=[name for name in (about.data, about.model) if name],
        summary=[*summary(report)],
        body=[*body(report)],
    )
