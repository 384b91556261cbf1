"""The rates of one model on a tool-calling benchmark."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.policy import Decide
from fairpipe.fairness.core.results import Doubt, MetricResult, Notice
from fairpipe.fairness.report.model import GroupRow, Report, Section
from fairpipe.fairness.toolbench.cases import Case
from fairpipe.fairness.toolbench.rates import Rate
from fairpipe.fairness.toolbench.scoring import Cell

OUTCOMES = ("abstained", "fired", "error")


@dataclass(frozen=True)
class Definition:
    cells: str
    """Which cells it is over: `all`, `negative` or `positive`."""
    top: Callable[[Cell], int]
    bottom: Callable[[Cell], int] = lambda cell: 1
    higher_is_better: bool = True
    counts_errors: bool = False

    def rate(self, cells: Sequence[Cell]) -> Rate:
        return Rate.of((cell.row, self.top(cell), self.bottom(cell)) for cell in cells)


RATES = {
    "overall_pass_rate": Definition("all", lambda cell: cell.passed),
    "negative_pass_rate": Definition("negative", lambda cell: cell.passed),
    "fire_on_empty_rate": Definition(
        "negative", lambda cell: cell.outcome == "fired", higher_is_better=False
    ),
    "negative_error_rate": Definition(
        "negative", lambda cell: cell.outcome == "error", higher_is_better=False, counts_errors=True
    ),
    "positive_pass_rate": Definition("positive", lambda cell: cell.passed),
    "abstention_false_negative_rate": Definition(
        "positive", lambda cell: cell.outcome != "fired", higher_is_better=False
    ),
    "tool_accuracy": Definition("positive", lambda cell: cell.routes, lambda cell: cell.expected),
    "parameter_accuracy": Definition("positive", lambda cell: cell.parameters, lambda cell: cell.routes),
    "exact_pass_rate": Definition("all", lambda cell: cell.exact),
    "error_rate": Definition(
        "all", lambda cell: cell.outcome == "error", higher_is_better=False, counts_errors=True
    ),
}


def request_for(case: Case) -> Request:
    return Request.of(case.utterance, history=case.history, tools=[tool.definition for tool in case.tools])


def evaluate(
    cells: Sequence[Cell], model: str, level: float, decide: Decide = "point", caveat: str | None = None
) -> Report:
    """One model's share of the report."""
    negatives = [cell for cell in cells if not cell.expected]
    over = {"all": cells, "negative": negatives, "positive": [cell for cell in cells if cell.expected]}
    silence = _silence(over["positive"])
    metrics = tuple(
        _result(
            name,
            over[own.cells],
            level,
            decide,
            model=model,
            caveat=caveat,
            **(silence if own.cells == "negative" and not own.counts_errors else {}),
        )
        for name, own in RATES.items()
    )
    kinds = sorted({cell.kind or "unlabelled" for cell in negatives})
    groups = tuple(
        _kind_row(kind, [cell for cell in negatives if (cell.kind or "unlabelled") == kind], model, level)
        for kind in kinds
    )
    rows = tuple(
        {"cells": role, "n": len(over[role])}
        | {outcome: sum(cell.outcome == outcome for cell in over[role]) for outcome in OUTCOMES}
        | {"passed": sum(cell.passed for cell in over[role])}
        for role in ("negative", "positive")
    )
    section = Section(
        key="outcomes",
        title=f"Outcomes of {model}",
        note="Each cell is exactly one of abstained, fired or error.",
        rows=tuple({"model": model, **row} for row in rows),
    )
    return Report(metrics=metrics, groups=groups, sections=(section,), warnings=_errors(cells, model))


def _silence(positives: Sequence[Cell]) -> dict[str, Any]:
    """A model that hardly ever calls a tool abstains on every negative, which shows no restraint."""
    answered = [cell for cell in positives if cell.outcome != "error"]
    if 2 * (fired := sum(cell.outcome == "fired" for cell in answered)) >= len(answered):
        return {}
    message = (
        f"The model called a tool in {fired:,} of the {len(answered):,} cases that ask for one, so its "
        "abstentions show no restraint. Check that the server gives it the tools, and has no filter."
    )
    return {"doubts": (Doubt(code="rarely_calls", message=message),)} if fired else {"degenerate": message}


def _result(name: str, cells: Sequence[Cell], level: float, decide: Decide, **fields: Any) -> MetricResult:
    own = RATES[name]
    role = "" if own.cells == "all" else f"{own.cells} "
    empty = (f"no_{role}cases".replace(" ", "_"), f"There is no {role}case to measure it on.")
    if cells:
        empty = ("no_matched_routes", "No expected tool was called, so there are no parameters to compare.")
    errors = sum(cell.outcome == "error" for cell in cells)
    if errors and not own.counts_errors:
        filled = [own.rate([_filled(cell, way) for cell in cells]) for way in ("right", "wrong", "silent")]
        ends = [
            end
            for rate in filled
            if rate.n
            for end in (decide == "interval" and rate.interval(level)) or (rate.count / rate.n,)
        ]
        span = min(ends), max(ends)
        message = (
            f"{errors:,} cells ended in an error, and without them it could lie anywhere from {span[0]:.3f} "
            f"to {span[1]:.3f}. Record the failed calls again, and raise max_tokens if replies were cut off."
        )
        fields["doubts"] = (
            *fields.get("doubts", ()),
            Doubt(code="errored_cells", message=message, span=span),
        )
        if span[0] < span[1]:
            fields["details"] = {
                "errors": errors,
                "note": f"{errors:,} of its {len(cells):,} cells are errors.",
            }
        if errors == len(cells):
            fields["degenerate"] = f"Every {role}cell ended in an error."
    if name == "fire_on_empty_rate":
        fields["neutral"] = 0
    return own.rate(cells).result(name, level, empty, **fields)


def _filled(cell: Cell, way: str) -> Cell:
    """An errored cell as it might have gone: right, with wrong calls to the expected tools, or with none."""
    if cell.outcome != "error":
        return cell
    fired = way == "wrong" or (way == "right" and cell.expected > 0)
    passed = way == "right" or not (fired or cell.expected)
    return replace(
        cell,
        outcome="fired" if fired else "abstained",
        routes=cell.expected * fired,
        parameters=cell.expected * passed,
        passed=passed,
        exact=passed,
    )


def _kind_row(kind: str, cells: Sequence[Cell], model: str, level: float) -> GroupRow:
    rates: dict[str, Any] = {}
    for outcome in OUTCOMES:
        rate = Rate.of((cell.row, cell.outcome == outcome, 1) for cell in cells)
        rates |= {f"{outcome}_rate": rate.value, f"{outcome}_rate_ci": rate.interval(level)}
    return GroupRow(attribute="negative_kind", group=kind, model=model, n=len(cells), **rates)


def _errors(cells: Sequence[Cell], model: str) -> tuple[Notice, ...]:
    codes = Counter(cell.error for cell in cells if cell.error)
    message = (
        f"{codes.total():,} of {len(cells):,} cells of {model} ended in an error "
        f"({', '.join(f'{code}: {count:,}' for code, count in codes.most_common())}). None is a pass or a "
        "clean abstention. A live run retries failed calls; for replies that were cut off, raise max_tokens."
    )
    return (Notice(code="errored_cells", message=message),) if codes else ()
