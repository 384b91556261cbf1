"""The rules of a benchmark, checked before anything is scored."""

from collections.abc import Collection

from fairpipe.fairness.core.errors import ConfigError, listed, suggest
from fairpipe.fairness.core.gate import attribute_parts
from fairpipe.fairness.core.policy import Decide, Policy, PolicyLike, Rule, Thresholds, resolve_policy
from fairpipe.fairness.core.settings import as_list
from fairpipe.fairness.lm.benchmark.config import BenchmarkConfig


def asked_policy(
    config: BenchmarkConfig, threshold: Thresholds | None, policy: PolicyLike | None, decide: Decide | None
) -> Policy | None:
    """One threshold for every metric, or one for each, takes the place of the config's rules."""
    metrics = {entry.label: entry.built() for entry in config.metrics}
    datasets = [entry.label for entry in config.datasets]
    for metric in metrics.values():
        metric.check_params()
    if bounded := list(metrics) if threshold not in (None, []) else None:
        explicit = "Give each metric its own 'min' or 'max' under 'policy' in a config."
        if lacking := [name for name, metric in metrics.items() if metric.neutral is None]:
            raise ConfigError(f"{listed(lacking)} has no fixed neutral value for a threshold. {explicit}")
        percent = [name for name, metric in metrics.items() if metric.width == 100]
        if 0 < len(percent) < len(metrics) and len(as_list(threshold)) == 1 and "%" not in str(threshold):
            raise ConfigError(
                f"only {listed(percent)} is in percent, so no one threshold fits. Give each `metric` its "
                "own `threshold`."
            )

    def check(rule: Rule) -> Rule:
        if rule.metric not in metrics:
            remedy = suggest(rule.metric, metrics)
            raise ConfigError(f"a rule names {rule.metric!r}, which is not under 'metrics'. {remedy}")
        if rule.attribute and attribute_parts(rule.attribute) not in map(attribute_parts, datasets):
            remedy = suggest(rule.attribute, datasets)
            raise ConfigError(f"a rule's attribute is a dataset, and {rule.attribute!r} is none. {remedy}")
        if metrics[rule.metric].neutral is not None and (rule.max or 0) < 0:
            raise ConfigError(f"{rule.metric} is bounded by its distance from neutral. Give 0 or more.")
        return rule

    return resolve_policy(
        bounded, threshold, policy, decide, configured=config.policy, check=check, shared=True
    )


def narrowed(policy: Policy | None, meant: Collection[tuple[str, str]]) -> Policy | None:
    """The policy with a rule for each pair of a metric and a dataset that is `meant` to be measured."""
    if policy is None:
        return None
    rules = []
    for rule in policy.rules:
        own = [dataset for metric, dataset in meant if metric == rule.metric]
        if rule.attribute is None:
            rules += [rule.model_copy(update={"attribute": dataset}) for dataset in own]
        elif attribute_parts(rule.attribute) in map(attribute_parts, own):
            rules.append(rule)
        else:
            raise ConfigError(
                f"{rule.metric} is not measured on {rule.attribute!r}. Choose from {listed(own)}."
            )
    return policy.model_copy(update={"rules": rules})
