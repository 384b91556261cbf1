"""What every command shares: options, logging, and how a report comes out."""

import csv
import logging
import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Option

from fairpipe.cli import stdout
from fairpipe.fairness.core.errors import ConfigError

if TYPE_CHECKING:
    from fairpipe.fairness.report.model import Report


class ReportFormat(StrEnum):
    MARKDOWN = "markdown"
    JSON = "json"
    HTML = "html"


ConfigPath = Annotated[Path, Option("--config", envvar="FAIRPIPE_CONFIG_PATH", help="The YAML config.")]
Profile = Annotated[str | None, Option("--profile", help="The profile of the config to use.")]
Data = Annotated[
    str | None,
    Option("--csv", "--data", help="The table: CSV, TSV, xlsx, JSON Lines or Parquet; - for standard input."),
]
Columns = Annotated[
    str | None, Option("--columns", metavar="A,B,C", help="The column names of a file with no header.")
]
Sheet = Annotated[str | None, Option("--sheet", help="The sheet of a workbook to read.")]
Encoding = Annotated[
    str | None,
    Option("--encoding", help="A text file's encoding, such as cp1250. By default, detected."),
]
Missing = Annotated[
    list[str] | None,
    Option("--missing", metavar="COLUMN=A,B", help="Values that stand for no value in a column. Repeatable."),
]
LowerIsBetter = Annotated[
    bool,
    Option(
        "--lower-is-better", help="A decision of 1, or a high score, is a harm, such as a denial or a risk."
    ),
]
MinGroupSize = Annotated[
    int,
    Option(
        "--min-group-size",
        min=0,
        envvar="FAIRPIPE_MIN_GROUP_SIZE",
        help="Smaller groups are reported, but not compared.",
    ),
]
Level = Annotated[float, Option("--ci-level", min=0.5, max=0.9999, help="The level of every interval.")]
Resamples = Annotated[int, Option("--bootstrap-B", min=1, max=1_000_000, help="Resamples and permutations.")]
RandomState = Annotated[int, Option("--random-state", min=0, max=2**32 - 1, help="The seed of every draw.")]
OutputDir = Annotated[
    Path | None, Option("--output-dir", help="A folder for the report, the config and the evidence.")
]
Experiment = Annotated[
    str | None,
    Option(
        "--mlflow-experiment", envvar="FAIRPIPE_MLFLOW_EXPERIMENT", help="By default, named after the config."
    ),
]
RunName = Annotated[str | None, Option("--mlflow-run-name", help="The MLflow run's name.")]
NoServer = Annotated[bool, Option("--no-server", help="Run the same stages without Prefect.")]
Refresh = Annotated[bool, Option("--refresh", help="Recompute every stage, cached or not.")]
DryRun = Annotated[bool, Option("--dry-run", help="Count the calls and tokens that recording would take.")]
Rerecord = Annotated[
    bool, Option("--refresh", help="Ask the model again, and replace the recording once that is whole.")
]
Format = Annotated[
    ReportFormat | None,
    Option("--format", case_sensitive=False, help="By default, what --out ends in, or else Markdown."),
]
Out = Annotated[Path | None, Option("--out", help="Write the report to this file as well.")]
Quiet = Annotated[bool, Option("--quiet", help="Log errors only.")]
Verbose = Annotated[bool, Option("--verbose", help="Log progress even when piped, and trace crashes.")]


def split_list(text: str) -> list[str]:
    """The items of a comma-separated option. An item with a comma in it goes in double quotes."""
    return [
        item.strip()
        for row in csv.reader(text.splitlines(), skipinitialspace=True)
        for item in row
        if item.strip()
    ]


def labels(given: Iterable[str] | None) -> str | list[str] | None:
    """The values of a repeatable `--positive-label`. Whether a comma separates labels, the data decides."""
    names = list(dict.fromkeys(given or ()))
    return names if len(names) > 1 else next(iter(names), None)


def assignments(given: Iterable[str] | None, option: str) -> dict[str, list[str]]:
    """The values that each `COLUMN=A,B` gives its column."""
    found: dict[str, list[str]] = {}
    for item in given or []:
        column, equals, values = item.partition("=")
        if not (equals and column and (values or option == "--missing")):
            raise ConfigError(f"{option} takes COLUMN=VALUE,VALUE, but got {item!r}.")
        found.setdefault(column, []).extend(split_list(values))
    return found


def reading(
    columns: str | None, sheet: str | None, encoding: str | None, missing: Iterable[str] | None
) -> dict[str, Any]:
    """Those of the options on how to read a table that were given, by their keys in a config."""
    given = {
        "columns": split_list(columns or ""),
        "sheet": sheet,
        "encoding": encoding,
        "missing": assignments(missing, "--missing"),
    }
    return {key: value for key, value in given.items() if value}


def column_names(given: Iterable[str], columns: Iterable[str]) -> list[str]:
    """Split each at commas, then at spaces, but never within the name of a column."""
    known = {column.strip().casefold() for column in columns}

    def split(text: str) -> list[str]:
        for parts in ([text], split_list(text), text.replace(",", " ").split()):
            if parts and all(part.strip().casefold() in known for part in parts):
                return parts
        return split_list(text)

    return [name for text in given for name in split(text)]


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar swaps the stream to keep its own line clear.
        print(self.format(record), file=sys.stderr)


def start_logging(quiet: bool, verbose: bool) -> None:
    """INFO logs go to stderr when stdout is a terminal. Piped, the report's warnings say it all."""
    logger = logging.getLogger("fairpipe")
    handler = _Stderr()
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    logger.handlers, logger.propagate = [handler], False
    if quiet or not (verbose or stdout.is_terminal()):
        logger.setLevel(logging.ERROR)
    else:
        logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    # Libraries' warnings follow the same rule.
    logging.captureWarnings(True)
    warned = logging.getLogger("py.warnings")
    warned.handlers, warned.propagate = [handler if verbose and not quiet else logging.NullHandler()], False


def emit(
    report: "Report", format: ReportFormat | None, out: Path | None, exit_code: int | None = None
) -> NoReturn:
    """Print the report, write it to `out` too if that is given, and exit with its verdict's code."""
    from fairpipe.fairness.core.output import write_text

    views = {"markdown": report.to_markdown, "json": report.to_json, "html": report.to_html}
    # A reader such as `head` may leave early. The verdict still decides the exit code.
    with suppress(BrokenPipeError), stdout.released():
        if out is not None:
            by_suffix = {".json": "json", ".html": "html", ".htm": "html"}.get(out.suffix.lower(), "markdown")
            write_text(out, views[format or by_suffix]())
        if format is None and sys.stdout.isatty():
            from fairpipe.fairness.report.terminal import print_report

            print_report(report)
        else:
            sys.stdout.write(views[format or "markdown"]())
    raise typer.Exit(report.exit_code if exit_code is None else exit_code)
