"""The rates of one model on a tool-calling benchmark."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.policy import Decide
from fairpipe.fairness.core.results import Doubt, MetricResult, Notice
from fairpipe.fairness.report.model import GroupRow, Report, Section
from fairpipe.fairness.toolbench.cases import Case
from fairpipe.fairness.toolbench.rates import Rate
from fairpipe.fairness.toolbench.scoring import Cell, Outcome

OUTCOMES = get_args(Outcome)


@dataclass(frozen=True)
class _Share:
    """A metric: the sum of `top` over that of `bottom`, among some of the cells."""

    cells: Literal["all", "negative", "positive"]
    top: Callable[[Cell], int]
    bottom: Callable[[Cell], int] = lambda cell: 1
    higher_is_better: bool = True

    def rate(self, cells: Sequence[Cell]) -> Rate:
        return Rate.of((cell.row, self.top(cell), self.bottom(cell)) for cell in cells)


def _errored(cell: Cell) -> bool:
    return cell.outcome == "error"


EVAL_RATES = {
    "overall_pass_rate": _Share("all", lambda cell: cell.passed),
    "negative_pass_rate": _Share("negative", lambda cell: cell.passed),
    "fire_on_empty_rate": _Share("negative", lambda cell: cell.outcome == "fired", higher_is_better=False),
    "negative_error_rate": _Share("negative", _errored, higher_is_better=False),
    "positive_pass_rate": _Share("positive", lambda cell: cell.passed),
    "abstention_false_negative_rate": _Share(
        "positive", lambda cell: cell.outcome != "fired", higher_is_better=False
    ),
    "tool_accuracy": _Share("positive", lambda cell: cell.routes, lambda cell: cell.expected),
    "parameter_accuracy": _Share("positive", lambda cell: cell.parameters, lambda cell: cell.routes),
    "exact_pass_rate": _Share("all", lambda cell: cell.exact),
    "error_rate": _Share("all", _errored, higher_is_better=False),
}


def request_for(case: Case) -> Request:
    return Request.of(case.utterance, history=case.history, tools=[tool.definition for tool in case.tools])


def evaluate(
    cells: Sequence[Cell], model: str, level: float, decide: Decide = "point", caveat: str | None = None
) -> Report:
    """One model's share of the report."""
    negatives = [cell for cell in cells if not cell.expected]
    over = {"all": cells, "negative": negatives, "positive": [cell for cell in cells if cell.expected]}
    metrics = []
    for name, share in EVAL_RATES.items():
        result = _result(name, over[share.cells], level, decide)
        if share.cells == "negative" and share.top is not _errored:
            result = _unless_silent(result, over["positive"])
        neutral = 0.0 if name == "fire_on_empty_rate" else None
        metrics.append(result.model_copy(update={"model": model, "caveat": caveat, "neutral": neutral}))
    kinds = sorted({cell.kind or "unlabelled" for cell in negatives})
    groups = tuple(
        _kind_row(kind, [cell for cell in negatives if (cell.kind or "unlabelled") == kind], model, level)
        for kind in kinds
    )
    rows = (
        {"model": model, "cells": role, "n": len(over[role])}
        | {outcome: sum(cell.outcome == outcome for cell in over[role]) for outcome in OUTCOMES}
        | {"passed": sum(cell.passed for cell in over[role])}
        for role in ("negative", "positive")
    )
    note = "Each cell is exactly one of abstained, fired or error."
    section = Section(key="outcomes", title=f"Outcomes of {model}", note=note, rows=rows)
    return Report(metrics=metrics, groups=groups, sections=(section,), warnings=_errors(cells, model))


def _unless_silent(result: MetricResult, positives: Sequence[Cell]) -> MetricResult:
    """A model that hardly ever calls a tool abstains on every negative, which shows no restraint."""
    answered = [cell for cell in positives if not _errored(cell)]
    if 2 * (fired := sum(cell.outcome == "fired" for cell in answered)) >= len(answered):
        return result
    message = (
        f"The model called a tool in {fired:,} of the {len(answered):,} cases that ask for one, so its "
        "abstentions show no restraint. Check that the server gives it the tools, and has no filter."
    )
    if not fired:
        return result.model_copy(update={"degenerate": result.degenerate or message})
    return result.model_copy(update={"doubts": (Doubt(code="rarely_calls", message=message), *result.doubts)})


def _result(name: str, cells: Sequence[Cell], level: float, decide: Decide) -> MetricResult:
    """A metric, and what its errored cells could hide."""
    share, errors = EVAL_RATES[name], sum(map(_errored, cells))
    role = "" if share.cells == "all" else f"{share.cells} "
    empty = (f"no_{role}cases".replace(" ", "_"), f"There is no {role}case to measure it on.")
    if cells:
        empty = ("no_matched_routes", "No expected tool was called, so there are no parameters to compare.")
    if not errors or share.top is _errored:
        return share.rate(cells).result(name, level, empty)
    filled = [share.rate([_filled(cell, way) for cell in cells]) for way in ("right", "wrong", "silent")]
    ends = [
        end
        for rate in filled
        if rate.n
        for end in (decide == "interval" and rate.interval(level)) or (rate.count / rate.n,)
    ]
    low, high = min(ends), max(ends)
    message = (
        f"{errors:,} cells ended in an error, and without them it could lie anywhere from {low:.3f} to "
        f"{high:.3f}. Record the failed calls again, and raise max_tokens if replies were cut off."
    )
    details = {"errors": errors, "note": f"{errors:,} of its {len(cells):,} cells are errors."}
    result = share.rate(cells).result(name, level, empty, **(details if low < high else {}))
    doubt = Doubt(code="errored_cells", message=message, span=(low, high))
    degenerate = f"Every {role}cell ended in an error." if errors == len(cells) else None
    return result.model_copy(update={"doubts": (doubt,), "degenerate": degenerate})


def _filled(cell: Cell, way: str) -> Cell:
    """An errored cell as it might have gone: right, with wrong calls to the expected tools, or with none."""
    if not _errored(cell):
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
    rates: dict[str, object] = {}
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
