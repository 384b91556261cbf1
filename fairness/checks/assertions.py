"""The gate as an assertion, for pytest."""

import math
import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from os import PathLike
from typing import Any

from fairpipe.fairness.core.errors import ConfigError, GateError, InputError
from fairpipe.fairness.core.gate import GateResult, apply_gate
from fairpipe.fairness.core.metric_registry import DEFAULT_METRIC, METRICS, check_policy
from fairpipe.fairness.core.policy import (
    Decide,
    Metrics,
    Policy,
    Rule,
    Threshold,
    Thresholds,
    load_policy,
    pair_bounds,
)
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.core.settings import as_list, build
from fairpipe.fairness.llm.config import (
    ALIASES,
    DECISION,
    DIVERGENCE,
    EVALUATORS,
    RAW_DISTANCE,
    check_bound,
    evaluator_name,
    gated_by_default,
)
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.toolbench.evaluation import RATES

Evidence = MetricResult | Report | Iterable[MetricResult] | Mapping[str, MetricResult] | float


def assert_fairness(
    value: Evidence,
    threshold: Thresholds | None = None,
    *,
    metric: Metrics | None = None,
    policy: Policy | Mapping[str, Any] | str | PathLike[str] | None = None,
    decide: Decide | None = None,
    comparator: str | None = None,
    allow_nan: bool = False,
    context: str | None = None,
) -> GateResult:
    """Raise an `AssertionError` unless the gate passes; an undefined or inconclusive result does not.

    `threshold` is the most that a gap may be, and the least for a ratio or an accuracy, unless
    `comparator` (`<=` or `>=`) says otherwise. Lists of metrics and thresholds make a rule of each pair.
    Give it results rather than bare numbers: a number has no groups, blanks or interval for the gate to
    check.
    """
    __tracebackhide__ = True
    if allow_nan:
        raise ConfigError(
            "allow_nan is not offered: what is undefined never passes. Check result.status first."
        )
    results = _results(value, metric)
    if policy is not None and threshold is None and metric is None and comparator is None:
        rules = (
            load_policy(policy) if isinstance(policy, str | PathLike) else build(Policy, policy, "the policy")
        )
        rules = rules.model_copy(update={"rules": list(map(_checked, rules.rules))})
    elif policy is None and threshold is not None:
        names = list(dict.fromkeys(result.metric for result in results))
        default = names[0] if len(names) == 1 else DEFAULT_METRIC
        pairs = pair_bounds(metric, threshold)
        rules = build(
            Policy,
            {"rules": [_rule(name or default, bound, comparator) for name, bound in pairs]},
            "the threshold",
        )
    else:
        raise ConfigError("assert_fairness takes a threshold (with its metric and comparator), or policy=.")
    gate = apply_gate(results, build(Policy, {"rules": rules.rules, "decide": decide or rules.decide}, ""))
    if not gate.passed:
        raise GateError(
            f"{context + ': ' if context else ''}the fairness gate says {gate.status}.\n{gate.message}"
        )
    return gate


def assert_llm_fairness(
    value: Any, threshold: Thresholds | None = None, *, metric: Metrics | None = None, **options: Any
) -> GateResult:
    """`assert_fairness` for what `run_llm_eval` returns, or for some of its results.

    A threshold with no `metric` bounds each of them, and the config's `decide` holds, as in the command.
    """
    __tracebackhide__ = True
    value = getattr(value, "report", value)
    results = _results(value, metric)
    if threshold is not None and not options.get("comparator") and not options.get("policy"):
        each = gated_by_default(list(dict.fromkeys(result.metric for result in results)))
        rules = [
            {"metric": name, "max": bound}
            for named, bound in pair_bounds(metric, threshold)
            for name in ([evaluator_name(named)] if named else each)
        ]
        decide = value.gate.decide if isinstance(value, Report) and value.gate else None
        options["policy"], threshold, metric = {"rules": rules, "decide": decide}, None, None
    gate = assert_fairness(results, threshold, metric=metric, **options)
    if any(rule.metric == DIVERGENCE for rule in gate.rules):
        warnings.warn(f"A rule bounds {DIVERGENCE}. {RAW_DISTANCE}", stacklevel=2)
    return gate


def _rule(metric: str, threshold: Threshold, comparator: str | None) -> Rule:
    sides = {"<=": "max", ">=": "min", None: _side(metric)}
    if comparator not in sides:
        raise ConfigError(f"comparator must be '<=' or '>=', as bounds are inclusive, not {comparator!r}.")
    return _checked(build(Rule, {"metric": metric, sides[comparator]: threshold}, "the threshold"))


def _side(metric: str) -> str:
    """What a bare threshold bounds, as in the command that measures the metric."""
    if metric in METRICS:
        return METRICS[metric].bound
    return "min" if metric in RATES and RATES[metric].higher_is_better else "max"


def _checked(rule: Rule) -> Rule:
    """Refuse a bound that could never be broken, on a metric whose range is known."""
    if rule.metric in METRICS:
        check_policy(Policy(rules=[rule]))
    elif rule.metric in (*EVALUATORS, *ALIASES):
        rule = rule.model_copy(update={"metric": evaluator_name(rule.metric)})
        check_bound(rule, unbounded=rule.metric == DECISION)
    return rule


def _results(value: Any, named: Metrics | None) -> list[MetricResult]:
    if isinstance(value, Real):
        metric = next(iter(as_list(named or [])), None)
        if math.isfinite(value):
            return [
                MetricResult(metric=metric or "the value", value=float(value), neutral=0.0, two_sided=True)
            ]
        why = f"It is {value}."
        return [
            MetricResult(
                metric=metric or "the value", status="undefined", reason="not_a_number", explanation=why
            )
        ]
    if isinstance(value, Report):
        # As in the audit itself, the baseline is there for comparison and is not judged.
        return [result for result in value.metrics if result.model != "baseline"]
    if isinstance(value, MetricResult) or not isinstance(value, Iterable):
        value = [value]
    results = list(value.values() if isinstance(value, Mapping) else value)
    if not results or not all(isinstance(result, MetricResult) for result in results):
        raise InputError("assert_fairness takes a MetricResult, several of them, a Report or a number.")
    return results
