"""The findings in plain sentences: who is treated differently, by how much, and how sure that is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fairpipe.fairness.core.gate import EXIT_CODES, NO_PASS, RuleResult
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.report.blocks import Paragraph
from fairpipe.fairness.report.judged import allowed, final_results, is_evidence, judged, signs_of_difference
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.report.wording import (
    FAVOURED,
    RATES,
    cell,
    heading,
    interval_name,
    limits,
    number,
    subject,
    words,
)

MOST = 4
_CHANCE = {True: "Chance is unlikely to explain it.", False: "Chance alone could explain it."}


def findings(report: Report) -> Iterator[Paragraph]:
    """The rules, worst first. With no rules, the clearest results."""
    if report.gate is None:
        distinct: dict[tuple[str | None, ...], MetricResult] = {}
        ranked = sorted(
            final_results(report),
            key=lambda r: (signs_of_difference(r, report) != {True}, r.status != "ready", r.neutral is None),
        )
        for result in ranked:
            if result.status != "not_applicable":
                key = result.attribute, result.model, result.details.get("quantity", result.metric)
                distinct.setdefault(key, result)
        yield from (_finding(report, result) for result in list(distinct.values())[:MOST])
        return
    rules = sorted(judged(report), key=lambda pair: list(EXIT_CODES).index(pair[0].status))
    yield from (_finding(report, result, rule) for rule, result in rules[:MOST])
    if rest := [rule.status for rule, _ in rules[MOST:]]:
        counts = ", ".join(f"{rest.count(status)} {status}" for status in dict.fromkeys(rest))
        yield Paragraph(f"The other rules are listed under Rules: {counts}.")


def _finding(report: Report, result: MetricResult, rule: RuleResult | None = None) -> Paragraph:
    lead = heading(result.metric) + (f" by {result.attribute}" if result.attribute else "")
    if result.model and len({r.model for r in final_results(report)}) > 1:
        lead += f", {result.model} model"
    if result.status != "ready":
        said = [f"It has no value, which is not the same as no gap. {result.explanation}"]
    elif not is_evidence(result):
        said = [
            f"Its value, {number(result.value, 3)}, is not evidence. {result.caveat or result.degenerate}"
        ]
    elif open_ended := [d for d in result.doubts if d.undefines and rule and d.code == rule.reason]:
        said = [f"It is not evidence. {open_ended[0].message}"]
    else:
        said = list(_measured(report, result, rule))
    if rule and rule.status == "pass" and result.status != "ready":
        said = ["Some true outcomes are missing, so it has no value. Whatever they are, the rule is met."]
    lead += f": {rule.status}." if rule else "."
    return Paragraph(" ".join(filter(None, said)), lead, rule.status if rule else None)


def _measured(report: Report, result: MetricResult, rule: RuleResult | None) -> Iterator[str]:
    """Among several groups, the gaps that are proven come first. The rule judges the widest."""
    widest, *others = result.details.get("gaps") or [{"value": result.value, "ci": result.ci}]
    proven = [
        f"{_who(report, result.details | gap)} {_how_much(report, result, None, gap)}" for gap in others
    ]
    if proven and not widest["proven"]:
        yield from (*proven, f"Chance is unlikely to explain {'these' if others[1:] else 'that'}.")
    count = len(result.n_per_group)
    yield _who(report, result.details | widest, f", the widest gap among {count} groups" * (count > 2))
    yield _how_much(report, result, rule, widest)
    if "proven" in widest:
        yield _CHANCE[widest["proven"]]
    elif len(signs := signs_of_difference(result, report)) > 1:
        yield "It is unclear whether chance could explain it."
    else:
        yield from (_CHANCE[sign] for sign in signs)
    if others and widest["proven"]:
        also = [
            f"“{gap['lowest_group']}” against “{gap['highest_group']}”, {_size(report, result, gap)}"
            for gap in others
        ]
        yield f"Also beyond chance: {'; '.join(also)}."
    yield from _how_sure(result, rule)


def _who(report: Report, details: Mapping[str, Any], widest: str = "") -> str:
    if {"across_groups", "within_group"} <= details.keys():
        return (
            f"Replies are {details['across_groups']:.3f} apart across groups, and "
            f"{details['within_group']:.3f} apart within a group."
        )
    if not {"lowest_group", "highest_group", "lowest_value", "highest_value"} <= details.keys():
        return ""
    quantity, low, high = details.get("quantity", "value"), details["lowest_value"], details["highest_value"]
    values = [f"{value:.1%}" if quantity in RATES else number(value, 3) for value in (low, high)]
    given = f" for class “{details['class']}”" if "class" in details else ""
    given += f", at the same mix of {details['control']}" if "control" in details else ""
    if low == high:
        return f"The {words(quantity)} was {values[0]} in every compared group{given}."
    names = {"low": f"“{details['lowest_group']}”", "high": f"“{details['highest_group']}”"}
    saying = RATES.get(quantity, "The {what} was lower for {low} than for {high}")
    if report.provenance.get("lower_is_better"):
        saying = FAVOURED.get(quantity, saying)
    return f"{saying.format(what=words(quantity), **names)}{given}: {values[0]} against {values[1]}{widest}."


def _in_points(result: MetricResult) -> bool:
    return result.neutral == 0 and result.details.get("quantity") in RATES


def _size(report: Report, result: MetricResult, gap: Mapping[str, Any], bounds: Sequence[float] = ()) -> str:
    """A value with its unit and its interval."""
    scale, digits = (100, 1) if _in_points(result) else (1, 3)
    # Rounding must not put a value on its bound, or across it.
    while digits < 10 and any(1e-12 < abs(gap["value"] - end) * scale < 10**-digits for end in bounds):
        digits += 1
    text, *ends = (f"{one * scale:.{digits}f}" for one in (gap["value"], *(gap["ci"] or ())))
    if _in_points(result):
        text += " percentage points"
    elif unit := result.details.get("unit"):
        text += f" [{unit.replace('_', ' ')}]"
    return text + (f" ({interval_name(report)} {ends[0]} to {ends[1]})" if ends else "")


def _how_much(report: Report, result: MetricResult, rule: RuleResult | None, gap: Mapping[str, Any]) -> str:
    bounds = allowed(rule, result) if rule else ()
    size = _size(report, result, gap, bounds)
    if _in_points(result):
        text = f"That is {size}"
    elif {"lowest_group", "across_groups"} & result.details.keys() and not result.details.get("unit"):
        text = f"The {'ratio' if result.neutral == 1 else 'difference'} is {size}"
    else:
        text = f"It is {size}" + ("" if result.neutral is None else f", where {result.neutral:g} is neutral")
    scale = 100 if _in_points(result) else 1
    return text + (f"; the policy asks for {limits(bounds, scale)}." if bounds else ".")


def _how_sure(result: MetricResult, rule: RuleResult | None) -> Iterator[str]:
    if result.neutral is None:
        yield result.details.get("note", "")
    if rule and NO_PASS in rule.message:
        yield f"That is no pass. {rule.message.partition(NO_PASS)[2]}"
    elif result.ci is None:
        yield "It has no interval, so its precision is unknown."
    elif rule and rule.interval_supports:
        yield f"Even allowing for chance, the rule is {'met' if rule.status == 'pass' else 'broken'}."
    elif rule:
        yield "Another sample could land on the other side of the limit."
    if (
        rule
        and rule.status == "pass"
        and (small := [name for name in result.excluded_groups if name != "(missing)"])
    ):
        who = f"{len(small):,} groups" if small[3:] else ", ".join(f"“{name}”" for name in small)
        yield f"The pass does not cover {who}, too small to compare."


def before_and_after(report: Report) -> Iterator[Paragraph]:
    """What mitigation did to the judged metrics, and what it cost."""
    rules = sorted(judged(report), key=lambda pair: pair[0].status == "pass")
    gaps = [
        (rule.metric, rule.attribute) for rule, _ in rules if rule.attribute and rule.model == "mitigated"
    ]
    results = {(r.metric, r.attribute, r.model): r for r in report.metrics if is_evidence(r)}
    changes = {
        (row["metric"], row["attribute"]): row.get("change_ci")
        for section in report.sections
        if section.key == "changes"
        for row in section.rows
    }
    said = []
    for key in (*gaps[:1], ("accuracy", None)):
        before, after = (results.get((*key, model)) for model in ("baseline", "mitigated"))
        if before and after:
            text = f"{subject(*key)} went from {before.value:.3f} to {after.value:.3f}"
            if before.value == after.value:
                text = f"{subject(*key)} stayed at {after.value:.3f}"
            elif isinstance(ci := changes.get(key), tuple):
                chance = ", so it could be chance" * (ci[0] <= 0 <= ci[1])
                text += f" ({interval_name(report)} of the change {cell(ci, 3)}{chance})"
            said.append(text)
    if said:
        yield Paragraph(f"{', and '.join(said)}.", "With mitigation,")
