"""What a report says, as blocks of plain text. Each format only escapes the blocks and lays them out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from fairpipe.fairness.gate import GateResult
from fairpipe.fairness.report.model import GroupRow, Report
from fairpipe.fairness.results import MetricResult

MAX_ROWS = 200
_HEADINGS = {
    "n": "n",
    "tpr": "TPR",
    "fpr": "FPR",
    "auc": "AUC",
    "mae": "MAE",
    "ci": "Interval",
    "p_value": "p",
}
_CONFUSION = ("tn", "fp", "fn", "tp")
_MEANINGS = {
    "pass": "Every rule is met.",
    "fail": "At least one rule is broken.",
    "illustrative": "The results are only illustrative, so they cannot pass.",
    "undefined": "There is nothing to measure for at least one rule, so this is not a pass.",
    "inconclusive": "The evidence does not settle at least one rule, so this is not a pass.",
}


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""
    """Words set in bold before the text."""
    status: str | None = None
    """The verdict that colours the lead."""


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Paragraph]


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = Heading | Paragraph | Bullets | Grid


def outline(report: Report) -> Iterator[Block]:
    """The verdict, the warnings, the groups, the gaps that derive from them, and how it was all made."""
    yield Heading(report.title, 1)
    if report.gate or report.metrics:
        yield from _verdict(report.gate)
    if report.warnings:
        yield Heading("Warnings")
        yield Bullets([Paragraph(notice.message, f"{notice.code}:") for notice in report.warnings])
    level = report.provenance.get("ci_level")
    interval = f"{level * 100:g}% interval" if level else "Interval"
    if report.groups:
        yield Heading("Groups")
        yield Paragraph(f"Each value is followed by its {interval.lower()}.")
        for (attribute, model), rows in groupby(report.groups, lambda row: (row.attribute, row.model)):
            yield Heading(_scope(attribute, model), 3)
            yield from _grid([_group_cells(row) for row in rows])
    if report.metrics:
        yield Heading("Metrics")
        yield from _metrics(report.metrics, interval)
    for section in report.sections:
        yield Heading(section.title)
        if section.note:
            yield Paragraph(section.note)
        yield from _grid(
            [{_heading(key): _cell(value, key) for key, value in row.items()} for row in section.rows]
        )
    if caveats := dict.fromkeys(result.caveat for result in report.metrics if result.caveat):
        yield Heading("Caveats")
        yield Bullets([Paragraph(caveat, "*") for caveat in caveats])
    if report.provenance:
        yield Heading("Provenance")
        yield Bullets(
            [
                Paragraph(_plain(value), f"{key}:")
                for key, value in report.provenance.items()
                if value is not None
            ]
        )


def _verdict(gate: GateResult | None) -> Iterator[Block]:
    if gate is None:
        yield Paragraph("No threshold or policy was given, so nothing was judged.", "Not gated.")
        return
    by = "whole intervals" if gate.decide == "interval" else "estimates"
    models = " and of the ".join(dict.fromkeys(f"{rule.model} model" for rule in gate.rules if rule.model))
    whose = models and f" of the {models}"
    text = f"{_MEANINGS[gate.status]} The rules judge the {by}{whose}. Exit code {gate.exit_code}."
    yield Paragraph(text, f"Verdict: {gate.status.upper()}.", gate.status)
    yield Bullets([Paragraph(rule.message, f"{rule.status}:", rule.status) for rule in gate.rules])


def _scope(attribute: str | None, model: str | None) -> str:
    return (f"By {attribute}" if attribute else "Over all rows") + (f", {model} model" if model else "")


def _heading(key: str) -> str:
    return (
        " ".join(_HEADINGS.get(word, word) for word in key.split("_")).capitalize()
        if key not in _HEADINGS
        else _HEADINGS[key]
    )


def _number(value: float, digits: int = 4) -> str:
    value = round(value, 12) + 0.0
    return f"{value:.{digits}f}" if value == 0 or 10**-digits <= abs(value) < 1e9 else f"{value:.2g}"


def _cell(value: Any, key: str = "", digits: int = 4) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return _number(value, digits)
    if isinstance(value, tuple | list):
        return " to ".join(_cell(end, key, digits) for end in value)
    return str(value)


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(item)}" for key, item in value.items())
    return ", ".join(map(_plain, value)) if isinstance(value, list | tuple) else str(value)


def _grid(rows: Sequence[dict[str, str]]) -> Iterator[Block]:
    """A table of the columns that have anything in them."""
    keys = dict.fromkeys(key for row in rows for key in row)
    header = [key for key in keys if any(row.get(key) for row in rows)]
    if header:
        yield Grid(header, [[row.get(key, "") for key in header] for row in rows[:MAX_ROWS]])
    if len(rows) > MAX_ROWS:
        yield Paragraph(f"{len(rows) - MAX_ROWS:,} more rows are in the JSON report.")


def _group_cells(row: GroupRow) -> dict[str, str]:
    extra = row.model_extra or {}
    cells = {"Group": row.group, "n": f"{row.n:,}"}
    for key, value in extra.items():
        # Under a control, one crude column is enough to show what standardising did.
        minor = key.startswith("crude_") and key not in ("crude_selection_rate", "crude_mae")
        if not (minor or key.endswith("_ci") or key in ("selected", *_CONFUSION)):
            interval = extra.get(f"{key}_ci")
            cells[_heading(key)] = _cell(value, key, 3) + (
                f" ({_cell(interval, key, 3)})" if interval else ""
            )
    if "tn" in extra:
        cells["TN / FP / FN / TP"] = " / ".join(str(extra[key]) for key in _CONFUSION)
    return cells | {"Not compared": {"small": "too small", "missing": "no group", None: ""}[row.excluded]}


def _metrics(results: Sequence[MetricResult], interval: str) -> Iterator[Block]:
    # What the data as a whole cannot give is said once, not under every attribute.
    absent: dict[str, dict[str, None]] = {}
    shown = []
    for result in results:
        if result.status in ("blocked", "not_applicable"):
            absent.setdefault(f"{result.status.replace('_', ' ')}. {result.explanation}", {})[
                result.metric
            ] = None
        else:
            shown.append(result)
    for (attribute, model), scope in groupby(shown, lambda result: (result.attribute, result.model)):
        yield Heading(_scope(attribute, model), 3)
        yield from _grid([_metric_cells(result, interval) for result in scope])
    if absent:
        yield Heading("Not measured", 3)
        yield Bullets([Paragraph(f"{', '.join(names)}: {why}") for why, names in absent.items()])


def _metric_cells(result: MetricResult, interval: str) -> dict[str, str]:
    details = result.details

    def extreme(side: str) -> str:
        return (
            f"{details[f'{side}_group']} ({_number(details[f'{side}_value'], 3)})"
            if f"{side}_group" in details
            else ""
        )

    of = (
        [_HEADINGS.get(details["quantity"], "" if "class" in details else details["quantity"])]
        if "parts" in details
        else []
    )
    of += [f"class {details['class']}"] if "class" in details else []
    value = _number(result.value) if result.status == "ready" else result.status
    return {
        "Metric": result.metric,
        "Value": value + ("*" if result.caveat else ""),
        interval: _cell(result.ci) if result.ci else "",
        "p": "" if result.p_value is None else _number(result.p_value),
        "Effect size": "" if result.effect_size is None else _number(result.effect_size, 2),
        "Highest": extreme("highest"),
        "Lowest": extreme("lowest"),
        "Note": result.explanation
        or details.get("note")
        or (f"widest in {', '.join(filter(None, of))}" if any(of) else ""),
    }


def printable(text: str) -> str:
    """One line, with no control character that could move a cursor or reorder the text."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text)
