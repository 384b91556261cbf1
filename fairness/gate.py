"""The one gate: results and a policy in, a verdict out."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import computed_field

from fairpipe.fairness.errors import ConfigError, suggest
from fairpipe.fairness.policy import Decide, Policy, Rule
from fairpipe.fairness.results import Interval, MetricResult, Record
from fairpipe.fairness.stats.sample_size import sample_to_settle

GateStatus = Literal["fail", "illustrative", "undefined", "inconclusive", "pass"]
EXIT_CODES: dict[GateStatus, int] = {
    "fail": 1,
    "illustrative": 3,
    "undefined": 4,
    "inconclusive": 5,
    "pass": 0,
}
"""From the status that outranks all others to the one that outranks none."""

_Position = Literal["within", "beyond", "across"]


class _Verdict(Record):
    status: GateStatus

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool | None:
        """None when the evidence shows neither a pass nor a failure."""
        return {"pass": True, "fail": False}.get(self.status)


class RuleResult(_Verdict):
    """One rule's verdict on one result."""

    metric: str
    attribute: str | None = None
    model: str | None = None
    max: float | None = None
    min: float | None = None
    value: float | None = None
    ci: Interval | None = None
    reason: str
    message: str
    interval_supports: bool | None = None
    """For a pass or a failure, whether the whole interval is on the same side as the estimate."""
    sample_needed: int | None = None
    """About how many observations in all would settle it, if the estimate held."""


class GateResult(_Verdict):
    """A policy's verdict: the worst of its rules'."""

    decide: Decide = "point"
    rules: tuple[RuleResult, ...]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    @property
    def status_without_failures(self) -> GateStatus:
        """The verdict for a job that tolerates an unfair model, but not missing evidence."""
        return worst(rule.status for rule in self.rules if rule.status != "fail")

    @property
    def message(self) -> str:
        """The rules that decided the verdict, a line each."""
        return "\n".join(rule.message for rule in self.rules if rule.status == self.status)


def apply_gate(results: Sequence[MetricResult], policy: Policy) -> GateResult:
    """Judge every result that a rule covers. A rule that covers none is a usage error."""
    rules = tuple(
        _judge(result, rule, policy.decide) for rule in policy.rules for result in _covered(results, rule)
    )
    return GateResult(status=worst(rule.status for rule in rules), decide=policy.decide, rules=rules)


def worst(statuses: Iterable[GateStatus]) -> GateStatus:
    return min(statuses, key=list(EXIT_CODES).index, default="pass")


def _covered(results: Sequence[MetricResult], rule: Rule) -> list[MetricResult]:
    found = [result for result in results if result.metric == rule.metric]
    if not found:
        remedy = suggest(rule.metric, (result.metric for result in results))
        raise ConfigError(f"a rule names {rule.metric}, which this audit does not measure. {remedy}")
    if rule.attribute is None:
        return found
    if matched := [
        result for result in found if attribute_parts(result.attribute) == attribute_parts(rule.attribute)
    ]:
        return matched
    remedy = suggest(rule.attribute, (result.attribute for result in found if result.attribute))
    raise ConfigError(
        f"the rule on {rule.metric} names the attribute {rule.attribute!r}, which has no such result. "
        + (remedy or "That metric is over all rows, so leave the attribute out.")
    )


def attribute_parts(attribute: str | None) -> list[str]:
    return sorted(part.strip().casefold() for part in (attribute or "").split("&"))


def _judge(result: MetricResult, rule: Rule, decide: Decide) -> RuleResult:
    subject = result.metric + (f" by {result.attribute}" if result.attribute else "")
    ready = result.status == "ready"
    point = _position((result.value, result.value), result, rule) if ready else None
    interval = _position(result.ci, result, rule) if result.ci else None

    def verdict(status: GateStatus, reason: str, text: str, needed: int | None = None) -> RuleResult:
        return RuleResult(
            status=status,
            reason=reason,
            message=f"{subject} {text}",
            interval_supports=interval == point if interval and status in ("pass", "fail") else None,
            sample_needed=needed,
            value=result.value if ready else None,
            **result.model_dump(include={"metric", "attribute", "model", "ci"}),
            **rule.model_dump(include={"max", "min"}),
        )

    if result.caveat:
        return verdict("illustrative", "caveat", f"is only illustrative. {result.caveat}")
    if not ready:
        return verdict("undefined", str(result.reason), f"has no value. {result.explanation}")
    if result.degenerate:
        return verdict("undefined", "degenerate", f"is not evidence. {result.degenerate}")

    stated = f"is {_shown(result.value, rule)}, {point} {_bound_text(result, rule)}"
    if point == "within":
        for doubt in result.doubts:
            position = _position(doubt.span, result, rule) if doubt.span else "beyond"
            if position == "beyond" or (position == "across" and doubt.beyond == "any"):
                return verdict("inconclusive", doubt.code, f"{stated}, but that is no pass. {doubt.message}")
    status: GateStatus = "pass" if point == "within" else "fail"
    if result.ci is None:
        if decide == "interval":
            return verdict("inconclusive", "no_interval", f"{stated}, but it has no interval to decide by.")
        return verdict(status, f"{point}_bound", f"{stated}. It has no interval.")
    span = f"interval ({_shown(result.ci[0], rule)} to {_shown(result.ci[1], rule)})"
    if interval == point:
        return verdict(status, f"{point}_bound", f"{stated}, and so is its whole {span}.")
    needed, remedy = _to_settle(result, rule)
    text = f"{stated}, but its {span} reaches across the bound. {remedy}".rstrip()
    if decide == "interval":
        return verdict("inconclusive", "interval_crosses_bound", text, needed)
    return verdict(status, f"{point}_bound", text, needed)


def allowed(result: MetricResult, rule: Rule | RuleResult) -> Interval:
    """The values that meet the rule."""
    low = -math.inf if rule.min is None else rule.min
    if rule.max is not None and result.two_sided and result.neutral is not None:
        return max(low, result.neutral - rule.max), result.neutral + rule.max
    return low, math.inf if rule.max is None else rule.max


def _position(span: Interval, result: MetricResult, rule: Rule) -> _Position:
    low, high = allowed(result, rule)
    # Bounds are inclusive: 0.55 - 0.50 is a hair above 0.05 in floating point, and must pass.
    low, high = low - 1e-12 * max(1, abs(low)), high + 1e-12 * max(1, abs(high))
    if low <= span[0] and span[1] <= high:
        return "within"
    return "beyond" if span[1] < low or span[0] > high else "across"


def _to_settle(result: MetricResult, rule: Rule) -> tuple[int | None, str]:
    """The sample that would take the interval off the bound, and the sentence that says so."""
    assert result.ci is not None
    # A result that rests on a fixed design, such as a word list, says itself what would narrow its interval.
    remedy = result.details.get("in_place_of_a_sample", "")
    n = sum(result.n_per_group.values()) or result.details.get("n", 0)
    crossed = [bound for bound in allowed(result, rule) if result.ci[0] <= bound <= result.ci[1]]
    if remedy or not (n and crossed):
        return None, remedy
    bound = min(crossed, key=lambda bound: abs(bound - result.value))
    if needed := sample_to_settle(n, result.value, result.ci, bound):
        return needed, f"A sample of about {needed:,} would settle it, if the estimate held."
    return None, "The estimate is so near the bound that no realistic sample would settle it."


def _bound_text(result: MetricResult, rule: Rule) -> str:
    if rule.max is not None and result.two_sided and result.neutral is not None:
        return f"the threshold (at most {rule.max:g} from {result.neutral:g})"
    sides = [("at least", rule.min), ("at most", rule.max)]
    return (
        f"the threshold ({' and '.join(f'{word} {bound:g}' for word, bound in sides if bound is not None)})"
    )


def _shown(value: float, rule: Rule) -> str:
    """Four decimals, or as many as it takes not to look equal to a bound that the value differs from."""
    for digits in range(4, 13):
        if not any(
            b == round(value, digits) and abs(b - value) > 1e-12
            for b in (rule.min, rule.max)
            if b is not None
        ):
            break
    return f"{value:.{digits}f}"
