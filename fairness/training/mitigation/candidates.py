"""Choosing among the mitigations of a comparison, by their reports on the validation rows."""

import math
from collections.abc import Iterable, Mapping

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
    gates = {name: report.gate for name, report in trials.items() if report.gate}

    def rank(name: str) -> tuple[bool, bool, float, float]:
        worst = max(0.0, *map(_excess, gates[name].rules))
        return name in lopsided, not _met(gates[name].rules), worst, -(_accuracy(trials[name]) or 0)

    rules = gates[chosen := min(trials, key=rank)].rules
    lead = next((rule for rule in rules if rule.attribute), rules[0])
    rows = tuple(
        {
            "model": name,
            "gap": max((rule for rule in gates[name].rules if rule.metric == lead.metric), key=_excess).value,
            "accuracy": _accuracy(report),
            "verdict": "selects too few or too many" if name in lopsided else gates[name].status,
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
    bound = getattr(lead, METRICS[lead.metric].bound)
    return chosen, Report(
        sections=(Section(key="candidates", title="Mitigations compared", note=note, rows=rows),),
        warnings=() if _met(rules) else (Notice(code="policy_not_met", message=message),),
        provenance={"comparison": {"chosen": chosen, "metric": lead.metric, "bound": bound}},
    )


def _met(rules: Iterable[RuleResult]) -> bool:
    """Validation rows only choose, so their being few is held against no candidate."""
    return all(rule.passed or rule.reason == "thin_evidence" for rule in rules)


def _excess(rule: RuleResult) -> float:
    """A model that selects nobody has no gap and no claim to be near."""
    if rule.value is None or rule.status == "undefined":
        return math.inf
    side = METRICS[rule.metric].bound
    return float((rule.value - getattr(rule, side)) * (1 if side == "max" else -1))


def _selected(report: Report) -> float:
    rows = [row for row in report.groups if row.attribute == report.groups[0].attribute]
    selected = sum(row.n * (row.estimate("selection_rate")[0] or 0) for row in rows)
    return selected / sum(row.n for row in rows)


def _accuracy(report: Report) -> float | None:
    return next((r.value for r in report.metrics if r.metric == "accuracy" and r.status == "ready"), None)
