"""From the compared groups to the result of one metric."""

from typing import Any

import numpy as np

from fairpipe.fairness.errors import listed
from fairpipe.fairness.results import Doubt, MetricResult
from fairpipe.fairness.stats.effects import risk_ratio
from fairpipe.fairness.stats.estimates import Estimates, divide, z_value
from fairpipe.fairness.stats.permutation import p_value
from fairpipe.fairness.tabular.compared_groups import Absence, ComparedGroups
from fairpipe.fairness.tabular.doubts import distance, gap_doubts, model_doubts
from fairpipe.fairness.tabular.quantities import LACKS, Quantity
from fairpipe.fairness.tabular.registry import Metric


def compute(metric: Metric, groups: ComparedGroups, model: str | None = None) -> MetricResult:
    """A gap between the groups, or for a metric over all rows, the value of their one group."""
    fields: dict[str, Any] = {"metric": metric.name, "attribute": groups.attribute, "model": model}
    if groups.attribute:
        fields["neutral"] = metric.neutral
        fields["n_per_group"] = groups.named(groups.sizes, groups.compared)
        fields["excluded_groups"] = groups.named(groups.rows, ~groups.compared)
    absence = groups.absence(metric.quantities[0]) or _undefined(metric, groups)
    if absence:
        return MetricResult(status=absence[0], reason=absence[1], explanation=absence[2], **fields)
    found = _overall(metric, groups) if metric.form == "overall" else _gap(metric, groups)
    found["doubts"] = [*model_doubts(metric, groups.counts), *found["doubts"]]
    return MetricResult(degenerate=groups.degenerate or groups.flat_scores(metric), **fields, **found)


def _family(metric: Metric, groups: ComparedGroups) -> list[Quantity]:
    if metric.name == "balanced_accuracy":
        # Each class's recall. A class that only the model has used has none.
        classes = groups.counts.layout.classes
        recalls = [groups.quantities.rate("tpr", code) for code in range(len(classes) or 2)]
        return (
            [recall for code, recall in enumerate(recalls) if code in groups.counts.y] if classes else recalls
        )
    return [quantity for name in metric.quantities for quantity in groups.quantities[name]]


def _undefined(metric: Metric, groups: ComparedGroups) -> Absence | None:
    family, compared = _family(metric, groups), groups.compared
    if metric.form == "overall":
        if family and all(quantity.n[0] for quantity in family):
            return None
        lack = LACKS["accuracy" if metric.name == "accuracy" else "auc"]
        return "undefined", "empty_denominator", f"The data has {lack}."
    if compared.sum() < 2:
        advice = (
            "Gather more rows, or lower --min-group-size." if groups.known.sum() > 1 else "Check the column."
        )
        have = f"Only {listed(groups.names[compared])} has" if compared.any() else "No group has"
        enough = (
            f"{groups.floor:,} or more rows with a prediction"
            if groups.floor > 1
            else "rows with a prediction"
        )
        return "undefined", "too_few_groups", f"{have} {enough}, and a gap needs two groups. {advice}"
    for quantity in family:
        of_class = f" of class {quantity.label!r}" if quantity.label else ""
        if (empty := compared & (quantity.n == 0)).any():
            have = "has" if empty.sum() == 1 else "have"
            return (
                "undefined",
                "empty_denominator",
                f"{listed(groups.names[empty])} {have} {LACKS[quantity.name]}{of_class}.",
            )
        if np.isnan(quantity.estimates.value[compared]).any():
            control = groups.counts.layout.control
            return (
                "undefined",
                "no_common_strata",
                f"No stratum of {control!r} holds every group. Use coarser strata.",
            )
        if metric.form == "ratio" and not quantity.estimates.value[compared].any():
            return "undefined", "nobody_selected", f"Nobody is selected{of_class}, so the ratio is 0 over 0."
    return None


def _overall(metric: Metric, groups: ComparedGroups) -> dict[str, Any]:
    family = _family(metric, groups)
    values, slack = np.concatenate([quantity.estimates.value for quantity in family]), family[0].slack
    ends = np.hstack([quantity.estimates.interval(z_value(groups.settings.ci_level)) for quantity in family])
    # Each class's recall has a lopsided interval of its own, so the arms are combined side by side.
    down, up = (np.linalg.norm(ends - values, axis=1) / len(family)).tolist()
    value = float(values.mean())
    span = (float(np.mean([q.least[0] for q in family])), float(np.mean([q.most[0] for q in family])))
    message = "Blank predictions, filled in the worst way, would make it fail."
    return {
        "value": value,
        "ci": (max(0.0, value - down - slack), min(1.0, value + up + slack)),
        "doubts": [Doubt(code="blank_predictions", message=message, span=span)]
        if span[1] - span[0] > 1e-12
        else [],
        "details": {"n": int(sum(quantity.n[0] for quantity in family))},
    }


def _gap(metric: Metric, groups: ComparedGroups) -> dict[str, Any]:
    family, compared = _family(metric, groups), groups.compared
    names, members = groups.names[compared], [quantity.estimates[compared] for quantity in family]

    def value_of(member: Estimates) -> float:
        low, high = member.value.min(), member.value.max()
        return float(low / high if metric.form == "ratio" else high - low)

    widest = int(np.argmax([distance(metric, member.value.min(), member.value.max()) for member in members]))
    quantity, values = family[widest], members[widest].value
    order = np.argsort(values, kind="stable")
    low, high = int(order[0]), int(order[-1])
    p, permutations = _test(family, groups) if groups.settings.p_values else (None, 0)
    kind, effect = _effect_size(quantity, compared, low, high)
    details: dict[str, Any] = {
        "quantity": quantity.name,
        "highest_group": names[high],
        "highest_value": float(values[high]),
        "lowest_group": names[low],
        "lowest_value": float(values[low]),
        "effect_size_kind": kind,
        "permutations": permutations,
    }
    if quantity.label:
        details["class"] = quantity.label
    if len(family) > 1:
        details["parts"] = {
            part.name + (f"[{part.label}]" if part.label else ""): value_of(member)
            for part, member in zip(family, members, strict=True)
        }
    if quantity.crude is not None:
        details["control"] = groups.counts.layout.control
        details["share_outside_common_strata"] = max(part.uncovered for part in family)
    if quantity.slack:
        details["binning_error_at_most"] = 2 * quantity.slack
    return {
        "value": value_of(members[widest]),
        "ci": groups.interval(metric, members, quantity.slack),
        "p_value": p,
        "effect_size": effect if np.isfinite(effect) else None,
        "doubts": gap_doubts(metric, family, groups, value_of(members[widest])),
        "details": details,
    }


def _test(family: list[Quantity], groups: ComparedGroups) -> tuple[float, int]:
    """The p-value of the family's most striking gap, and the number of shuffles behind it."""
    shuffles = [groups.shuffled(member) for member in family]
    largest = np.max([contrasts[: min(map(len, shuffles))] for contrasts in shuffles], axis=0)
    return p_value(float(largest[0]), largest[1:]), len(largest) - 1


def _effect_size(quantity: Quantity, compared: Any, low: int, high: int) -> tuple[str, float]:
    values = quantity.estimates.value[compared].tolist()
    if quantity.deviation is None:
        return "ratio", risk_ratio(min(1.0, values[high]), min(1.0, values[low]))
    freedom = quantity.n[compared][[low, high]] - 1
    pooled = np.sqrt(divide(freedom @ quantity.deviation[compared][[low, high]] ** 2, freedom.sum()))
    return "cohens_d", float(
        divide(values[high] - values[low], np.where(pooled > 1e-12 * abs(values[high]), pooled, 0))
    )
