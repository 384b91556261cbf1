"""The report as one self-contained HTML file."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from fairpipe.fairness.report.model import Report
from fairpipe.fairness.report.outline import outline, printable


def render_html(report: Report) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["text"] = printable
    template = files("fairpipe.fairness.report").joinpath("report.html.j2").read_text(encoding="utf-8")
    blocks = [(type(block).__name__, block) for block in outline(report)]
    return environment.from_string(template).render(title=report.title, blocks=blocks)
