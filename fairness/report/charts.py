"""Which of a report's numbers are drawn, as blocks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fairpipe.fairness.core.results import Interval, MetricResult
from fairpipe.fairness.report.blocks import Block, Curves, Estimate, Intervals, Point, Quotes, Scatter
from fairpipe.fairness.report.judged import allowed, final_results, is_evidence, judged
from fairpipe.fairness.report.model import GroupRow, Report, Section
from fairpipe.fairness.report.wording import RATES, cell, estimate, heading, limits, scope, words

MAX_MARKS = 40
_SPELLED = {"tpr": "True positive rate", "fpr": "False positive rate"}


def _chart(title: str, rows: Sequence[Estimate], note: str = "", **options: Any) -> Iterator[Intervals]:
    if len(rows) > MAX_MARKS:
        note += f" {len(rows) - MAX_MARKS:,} more values are not drawn."
    if any(row.value is not None for row in rows):
        yield Intervals(title, rows[:MAX_MARKS], note.strip(), **options)


def group_charts(report: Report) -> Iterator[Block]:
    """For each attribute, the quantities that a rule is about, or else the first that has an interval."""
    for attribute in dict.fromkeys(row.attribute for row in report.groups):
        rows = [row for row in report.groups if row.attribute == attribute]
        known = [key.removesuffix("_ci") for key in rows[0].model_extra or {} if key.endswith("_ci")]
        details = [result.details for _, result in judged(report) if result.attribute == attribute]
        ruled = {name for one in details for name in (one.get("quantity"), *one.get("parts", ()))}
        illustrative = any(result.caveat for result in report.metrics if result.attribute == attribute)
        for quantity in [name for name in known if name in ruled] or known[:1]:
            yield from _group_chart(rows, quantity, illustrative)


def _group_chart(rows: list[GroupRow], quantity: str, illustrative: bool) -> Iterator[Block]:
    several = len({row.model for row in rows}) > 1
    marks: dict[str, list[Estimate]] = {}
    # Compared groups come first, and the largest of them, should there be too many to draw.
    for row in sorted(rows, key=lambda row: (row.excluded is not None, -row.n)):
        extra = row.model_extra or {}
        value, ci = extra.get(quantity), extra.get(f"{quantity}_ci")
        about = [f"n = {row.n:,}", *["not compared"] * bool(row.excluded)]
        label = (
            row.group + (f", class {extra['class']}" if "class" in extra else "") + f" ({', '.join(about)})"
        )
        faint = illustrative or bool(row.excluded) or (several and row.model == "baseline")
        text = estimate(value, ci, quantity in RATES)
        marks.setdefault(label, []).append(
            Estimate(label, text, value, ci, (row.model or "") * several, faint)
        )
    title = f"{_SPELLED.get(quantity, heading(quantity))} by {rows[0].attribute}"
    note = "Only illustrative: see Caveats." * illustrative
    yield from _chart(
        title, [mark for own in marks.values() for mark in own], note, percent=quantity in RATES
    )


def _mark(result: MetricResult, label: str) -> Estimate:
    value = result.value if result.status == "ready" else None
    text = estimate(value, result.ci) + ", not evidence" * (value is not None and not is_evidence(result))
    return Estimate(label, text, value, result.ci, faint=not is_evidence(result))


def rule_charts(report: Report) -> Iterator[Block]:
    """Each judged metric against its bounds, under its baseline if it has one."""
    baselines = {(r.metric, r.attribute): r for r in report.metrics if r.model == "baseline"}
    rules = judged(report)
    for metric in dict.fromkeys(rule.metric for rule, _ in rules):
        own = [pair for pair in rules if pair[0].metric == metric]
        marks = []
        for rule, result in own:
            label, span = (
                scope(rule.attribute, None if rule.model == "mitigated" else rule.model),
                allowed(rule, result),
            )
            before = baselines.get((metric, rule.attribute)) if rule.model == "mitigated" else None
            if before:
                marks.append(replace(_mark(before, label), series="baseline", faint=True, allowed=span))
            mark = _mark(result, label)
            text = f"{mark.text}: {rule.status}"
            marks.append(replace(mark, text=text, series="mitigated" if before else "", allowed=span))
        bands = "; ".join(dict.fromkeys(limits(allowed(*pair)) for pair in own))
        yield from _chart(heading(metric), marks, f"The policy allows {bands}.", reference=own[0][1].neutral)


def metric_charts(report: Report) -> Iterator[Block]:
    """Results that nothing judged. Those with the same neutral value and unit share an axis."""
    scopes: dict[tuple[str | None, str | None, float | None, str | None], list[Estimate]] = {}
    for result in final_results(report):
        if result.status not in ("blocked", "not_applicable"):
            key = result.attribute, result.model, result.neutral, result.details.get("unit")
            scopes.setdefault(key, []).append(_mark(result, result.metric))
    for (attribute, model, neutral, unit), marks in scopes.items():
        note = "" if neutral is None else f"{neutral:g} is neutral."
        note += f" Unit: {unit.replace('_', ' ')}." if unit else ""
        yield from _chart(scope(attribute, model), marks, note.strip(), reference=neutral)


def section_charts(section: Section, report: Report) -> Iterator[Block]:
    rows: Sequence[dict[str, Any]] = section.rows
    if section.key in ("frontier", "candidates"):
        search, part = ("tuning", "training") if section.key == "frontier" else ("comparison", "validation")
        about = report.provenance.get(search) or {}
        yield from _trade_off(rows, part, about.get("metric") or "gap", about.get("bound"))
    elif section.key == "cutoffs":
        yield from _cutoffs(rows, report)
    elif section.key == "changes":
        ruled = {"accuracy", *(rule.metric for rule, _ in judged(report))}
        shown = [row for row in rows if row["metric"] in ruled] if report.gate else rows
        yield from _chart(
            "Change from the baseline", [*map(_change, shown)], "0 means no change.", reference=0.0
        )
    elif section.key == "distances":
        marks = [
            Estimate(
                f"By {row['attribute']}", cell(row[key], 3), row[key], None, words(key), key == "within_group"
            )
            for row in rows
            for key in ("within_group", "across_groups")
        ]
        yield from _chart("Mean distance between two replies", marks, reference=0.0)


def _change(row: dict[str, Any]) -> Estimate:
    label = heading(row["metric"]) + (f" by {row['attribute']}" if row["attribute"] else "")
    label += f" ({cell(row['baseline'], 3)} → {cell(row['mitigated'], 3)})"
    return Estimate(label, estimate(row["change"], row["change_ci"]), row["change"], row["change_ci"])


def _cutoffs(rows: Sequence[dict[str, Any]], report: Report) -> Iterator[Block]:
    """A chart for each gap that a rule judges, or for all if none is."""
    spans = {(rule.metric, rule.attribute): allowed(rule, result) for rule, result in judged(report)}
    keys = dict.fromkeys((row["metric"], row["attribute"]) for row in rows)
    for metric, attribute in [key for key in keys if key in spans] or keys:
        points = [
            Point(f"cut-off {r['cutoff']:g}", r["selected"], r["gap"], True, r["in_use"], r["model"] or "")
            for r in rows
            if (r["metric"], r["attribute"]) == (metric, attribute)
        ]
        last = [point for point in points if point.series == points[-1].series]
        worst = (min if metric.endswith("_ratio") else max)(last, key=lambda point: point.y)
        used = [f"{p.y:.3f} with the {p.x:.0%} that it selects, and " for p in last if p.chosen]
        said = (
            f"For the {f'{worst.series} model'.strip()}, {words(metric)} by {attribute} is {''.join(used)}at "
            f"its worst {worst.y:.3f}, with {worst.x:.0%} selected ({worst.label})."
        )
        x_title = "Share of the rows selected, as the cut-off moves"
        yield Curves(said, x_title, heading(metric), points, spans.get((metric, attribute)))


def _trade_off(
    rows: Sequence[dict[str, Any]], part: str, metric: str, bound: float | None
) -> Iterator[Block]:
    points = [
        Point(
            r["model"],
            r["gap"],
            r["accuracy"],
            r.get("meets_policy", r.get("verdict") == "pass"),
            r["chosen"],
        )
        for r in rows
        if all(r[key] is not None and math.isfinite(r[key]) for key in ("gap", "accuracy"))
    ]
    if not points:
        return
    span: Interval | None = None
    if bound is not None:
        span = (bound, math.inf) if metric.endswith("_ratio") else (-math.inf, bound)
    best = max(points, key=lambda point: point.y)
    said = [
        f"Models that meet the policy on the {part} rows: {sum(point.good for point in points)} of "
        f"{len(rows)}."
    ]
    for role, point in [
        *(("chosen", p) for p in points if p.chosen),
        *[("most accurate", best)] * (not best.chosen),
    ]:
        said.append(
            f"The {role}, “{point.label}”, has accuracy {point.y:.3f} at {words(metric)} {point.x:.3f}."
        )
    said += [f"The policy allows {limits(span)}."] if span else []
    yield Scatter(" ".join(said), heading(metric), "Accuracy", points, span)


def reply_pairs(section: Section) -> Iterator[Block]:
    for row in section.rows:
        kind = "within one group" if row["first_group"] == row["second_group"] else "across groups"
        yield Quotes(
            f"By {row['attribute']}, template {row['template']}, {kind}: distance {cell(row['distance'], 3)}",
            [
                (
                    f"{row[f'{side}_group']}" + (f" ({name})" if (name := row[f"{side}_name"]) else ""),
                    str(row[f"{side}_reply"]),
                )
                for side in ("first", "second")
            ],
        )
