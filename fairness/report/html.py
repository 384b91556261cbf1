"""The report as one self-contained HTML file."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairpipe.fairness.report.axes import ChartAxis, Trace
from fairpipe.fairness.report.blocks import IntervalChart, printable
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.report.outline import body, summary
from fairpipe.fairness.report.wording import described


def _text(text: str) -> str:
    """A mark after a quoted Hebrew or Arabic name keeps the number that follows from changing sides."""
    return re.sub("[\u0590-\u08ff]”", "\\g<0>\u200e", printable(text))


def _axis(chart: IntervalChart) -> ChartAxis:
    values = (value for row in chart.rows for value in (row.value, *(row.ci or ()), *(row.allowed or ())))
    # Rates start at 0, so that a small gap looks small.
    return ChartAxis([*values, 0.0 if chart.percent else chart.reference], chart.percent)


@cache
def templates() -> Environment:
    """The report's templates. A page that shares its theme or charts overlays this with its own loader."""
    environment = Environment(
        loader=PackageLoader("fairpipe.fairness.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": _text, "kind": lambda block: type(block).__name__, "axis": _axis}
    environment.filters["described"] = described
    environment.globals |= {"ChartAxis": ChartAxis, "Trace": Trace}
    return environment


def render_html(report: Report) -> str:
    about = report.about
    page = templates().get_template("report.html.j2")
    return page.render(
        title=report.title,
        audited=[name for name in (about.data, about.model) if name],
        summary=[*summary(report)],
        body=[*body(report)],
    )
