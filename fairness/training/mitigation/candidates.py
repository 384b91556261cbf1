"""Choosing among the mitigations of a comparison, by their reports on the validation rows."""

import math
from collections.abc import Mapping

from fairpipe.fairness.core.gate import RuleResult
from fairpipe.fairness.core.metric_registry import METRICS
from fairpipe.fairness.core.pipeline_config import UNMITIGATED
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.predictions.guards.doubts import is_lopsided
from fairpipe.fairness.report.model import Report, Section


def choose(trials: Mapping[str, Report]) -> tuple[str, Report]:
    """The most accurate candidate that passes. With none, the one whose worst rule is nearest its bound."""
    usual = _selected(trials[UNMITIGATED])
    lopsided = {name for name, one in trials.items() if is_lopsided(_selected(one), usual)}
    chosen = min(trials, key=lambda name: (name in lopsided, *_rank(trials[name])))
    rules = {name: report.gate.rules if report.gate else () for name, report in trials.items()}
    lead = next((rule for rule in rules[chosen] if rule.attribute), rules[chosen][0])
    rows = tuple(
        {
            "model": name,
            "gap": max((rule for rule in rules[name] if rule.metric == lead.metric), key=_excess).value,
            "accuracy": _accuracy(report),
            "verdict": "selects too few or too many"
            if name in lopsided
            else report.gate and report.gate.status,
            "chosen": name == chosen,
        }
        for name, report in trials.items()
    )
    note = (
        "Each candidate was fitted on part of the training rows and measured on the rest; its gap is "
        f"{lead.metric}. The choice, {chosen}, was then fitted on all of them. Only it has seen the "
        "held-out rows."
    )
    message = f"No candidate passed on the validation rows. The nearest, {chosen}, was chosen."
    passed = _met(trials[chosen])
    bound = getattr(lead, METRICS[lead.metric].bound)
    return chosen, Report(
        sections=(Section(key="candidates", title="Mitigations compared", note=note, rows=rows),),
        warnings=() if passed else (Notice(code="policy_not_met", message=message),),
        provenance={"comparison": {"chosen": chosen, "metric": lead.metric, "bound": bound}},
    )


def _rank(report: Report) -> tuple[bool, float, float]:
    assert report.gate
    return not _met(report), max(0.0, *map(_excess, report.gate.rules)), -(_accuracy(report) or 0)


def _met(report: Report) -> bool:
    """Validation rows only choose, so their being few is held against no candidate."""
    assert report.gate
    return all(rule.passed or rule.reason == "thin_evidence" for rule in report.gate.rules)


def _excess(rule: RuleResult) -> float:
    """A model that selects nobody has no gap and no claim to be near."""
    if rule.value is None or rule.status == "undefined":
        return math.inf
    side = METRICS[rule.metric].bound
    return float((rule.value - getattr(rule, side)) * (1 if side == "max" else -1))


def _selected(report: Report) -> float:
    rows = [row for row in report.groups if row.attribute == report.groups[0].attribute]
    return float(
        sum(row.n * (getattr(row, "selection_rate", 0) or 0) for row in rows) / sum(row.n for row in rows)
    )


def _accuracy(report: Report) -> float | None:
    return next((r.value for r in report.metrics if r.metric == "accuracy" and r.status == "ready"), None)
