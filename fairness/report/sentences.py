"""The findings in plain sentences: who is treated differently, by how much, and how sure that is."""

from collections.abc import Iterator

from fairpipe.fairness.gate import EXIT_CODES, NO_PASS, RuleResult
from fairpipe.fairness.report.blocks import Paragraph
from fairpipe.fairness.report.judged import allowed, final_results, is_evidence, judged, signs_of_difference
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.report.wording import (
    RATES,
    cell,
    heading,
    interval_name,
    limits,
    number,
    subject,
    words,
)
from fairpipe.fairness.results import MetricResult

MOST = 4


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
    else:
        said = [_who(result), _how_much(report, result, rule), *_how_sure(report, result, rule)]
    lead += f": {rule.status}." if rule else "."
    return Paragraph(" ".join(filter(None, said)), lead, rule.status if rule else None)


def _who(result: MetricResult) -> str:
    details = result.details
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
    widest = f", the widest gap among {count} groups" if (count := len(result.n_per_group)) > 2 else ""
    return f"{saying.format(what=words(quantity), **names)}{given}: {values[0]} against {values[1]}{widest}."


def _how_much(report: Report, result: MetricResult, rule: RuleResult | None) -> str:
    in_points = result.neutral == 0 and result.details.get("quantity") in RATES
    scale, digits = (100, 1) if in_points else (1, 3)
    bounds = allowed(rule, result) if rule else ()
    # Rounding must not put a value on its bound, or across it.
    while digits < 10 and any(1e-12 < abs(result.value - end) * scale < 10**-digits for end in bounds):
        digits += 1
    value, *ends = (f"{one * scale:.{digits}f}" for one in (result.value, *(result.ci or ())))
    if in_points:
        text = f"That is {value} percentage points"
    elif unit := result.details.get("unit"):
        text = f"It is {value} [{unit.replace('_', ' ')}]"
    elif "lowest_group" in result.details or "across_groups" in result.details:
        text = f"The {'ratio' if result.neutral == 1 else 'difference'} is {value}"
    else:
        text = f"It is {value}"
    text += f" ({interval_name(report)} {ends[0]} to {ends[1]})" if ends else ""
    if result.neutral is not None and text.startswith("It"):
        text += f", where {result.neutral:g} is neutral"
    return text + (f"; the policy asks for {limits(bounds, scale)}." if bounds else ".")


def _how_sure(report: Report, result: MetricResult, rule: RuleResult | None) -> Iterator[str]:
    if result.neutral is None:
        yield result.details.get("note", "")
    if signs := signs_of_difference(result, report):
        if len(signs) > 1:
            yield f"The interval and the test (p = {result.p_value:.2g}) disagree on whether this is chance."
        else:
            yield "Chance is unlikely to explain it." if True in signs else "Chance alone could explain it."
    if rule and NO_PASS in rule.message:
        yield f"That is no pass. {rule.message.partition(NO_PASS)[2]}"
    elif result.ci is None:
        yield "It has no interval, so its precision is unknown."
    elif rule and rule.interval_supports:
        yield f"The whole interval {'meets' if rule.status == 'pass' else 'breaks'} the rule."
    elif rule:
        yield "The interval reaches across the limit, so another sample could land on the other side."
    if rule and rule.status == "pass" and (small := list(result.excluded_groups)):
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
