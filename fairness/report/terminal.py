"""The report in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fairpipe.fairness.report.model import Report
from fairpipe.fairness.report.outline import Bullets, Grid, Heading, Paragraph, outline, printable

_STYLES = {None: "bold", "pass": "bold green", "fail": "bold red"}


def _text(paragraph: Paragraph) -> Text:
    lead = (
        (printable(paragraph.lead) + " ", _STYLES.get(paragraph.status, "bold yellow"))
        if paragraph.lead
        else ""
    )
    return Text.assemble(lead, printable(paragraph.text))


def _tables(grid: Grid, width: int) -> list[Table]:
    """A table too wide for the terminal goes on below, with its first column again. No number is ever cut."""
    columns = [[printable(cell) for cell in column] for column in zip(grid.header, *grid.rows, strict=True)]
    widths = [min(40, max(map(len, column))) + 3 for column in columns]
    parts = [[0]]
    for place in range(1, len(columns)):
        if len(parts[-1]) > 1 and sum(widths[other] for other in (*parts[-1], place)) > width + 3:
            parts.append([0])
        parts[-1].append(place)
    tables = []
    for part in parts:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for place in part:
            table.add_column(Text(columns[place][0]), overflow="fold", max_width=40)
        for row in zip(*(columns[place][1:] for place in part), strict=True):
            table.add_row(*map(Text, row))
        tables.append(table)
    return tables


def print_report(report: Report) -> None:
    """Print the report, ending on its verdict, since the end is what stays on the screen."""
    console = Console(highlight=False)
    title, *blocks = outline(report)
    first = next((place for place, block in enumerate(blocks) if isinstance(block, Heading)), len(blocks))
    for block in (title, *blocks[first:], *[Heading("Verdict")][:first], *blocks[:first]):
        if isinstance(block, Heading):
            console.print(
                "\n", Text(printable(block.text), "bold" if block.level > 2 else "bold underline"), sep=""
            )
        elif isinstance(block, Paragraph):
            console.print(_text(block))
        elif isinstance(block, Bullets):
            items = Table.grid(padding=(0, 1))
            items.add_column()
            items.add_column(overflow="fold")
            for item in block.items:
                items.add_row("-", _text(item))
            console.print(items)
        else:
            for place, table in enumerate(_tables(block, console.width)):
                console.print(*([""] if place else []), table)
