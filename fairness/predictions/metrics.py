"""From the compared groups to the result of one metric."""

from typing import Any

import numpy as np

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.metric_registry import Metric
from fairpipe.fairness.core.results import Amounts, Doubt, MetricResult
from fairpipe.fairness.predictions.compared_groups import Absence, ComparedGroups, distance
from fairpipe.fairness.predictions.guards.blank_labels import SELECTIVE, BlankLabels
from fairpipe.fairness.predictions.guards.doubts import data_doubts, model_doubts
from fairpipe.fairness.predictions.quantities import DENOMINATORS, LACKS, Quantity
from fairpipe.fairness.stats.effects import risk_ratio
from fairpipe.fairness.stats.estimates import divide
from fairpipe.fairness.stats.pairs import named_gaps
from fairpipe.fairness.stats.permutation import p_value

_OPEN = 0.1


def compute(metric: Metric, groups: ComparedGroups, model: str | None = None) -> MetricResult:
    """A gap between the groups, or for a metric over all rows, the value of their one group."""
    fields: dict[str, Any] = {"metric": metric.name, "attribute": groups.attribute, "model": model}
    if groups.attribute:
        fields["neutral"] = metric.neutral
        fields["n_per_group"] = groups.named(groups.sizes, groups.compared)
        fields["excluded_groups"] = groups.named(groups.rows, ~groups.compared)
    absence = groups.absence(metric.quantities[0]) or _undefined(metric, groups)
    if (
        absence
        and absence[1] == "empty_denominator"
        and (why := groups.shared(BlankLabels).selective(metric))
    ):
        absence = "undefined", SELECTIVE, why
    if absence:
        return MetricResult(status=absence[0], reason=absence[1], explanation=absence[2], **fields)
    value, interval = groups.estimate(metric)
    if filled := groups.shared(BlankLabels).filled(metric):
        # The labelled rows alone can look far surer than they are.
        interval = min(interval[0], filled[1][0]), max(interval[1], filled[1][1])
    doubts = [*model_doubts(metric, groups.counts, groups.attribute), *data_doubts(metric, groups, value)]
    fields["degenerate"] = groups.degenerate or groups.flat_scores(metric)
    if unknown := next((doubt for doubt in doubts if _says_nothing(doubt, metric)), None):
        thin = Doubt(code="thin_evidence", message="There is too little data.", span=interval, beyond="far")
        fields |= {"status": "undefined", "reason": unknown.code, "explanation": unknown.message}
        return MetricResult(doubts=(*doubts, thin), **fields)
    if metric.form == "overall":
        fields["details"] = {"n": int(sum(quantity.n[0] for quantity in groups.family(metric)))}
    else:
        fields |= _gap(metric, groups)
    return MetricResult(value=value, ci=interval, doubts=tuple(doubts), **fields)


def _says_nothing(doubt: Doubt, metric: Metric) -> bool:
    """Whether the missing labels leave the value so open that it would mislead even with no rule."""
    if not (doubt.undefines and doubt.span):
        return False
    return doubt.span[1] - doubt.span[0] > _OPEN and (metric.form == "overall" or doubt.span[0] == 0)


def _undefined(metric: Metric, groups: ComparedGroups) -> Absence | None:
    family, compared = groups.family(metric), groups.compared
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
        if quantity.ragged and not len(quantity.pairs[0]):
            control = groups.counts.layout.control
            return (
                "undefined",
                "no_common_strata",
                f"No stratum of {control!r} holds two groups. Use coarser strata.",
            )
        if metric.form == "ratio" and not quantity.estimates.value[compared].any():
            return "undefined", "nobody_selected", f"Nobody is selected{of_class}, so the ratio is 0 over 0."
    return None


def _gap(metric: Metric, groups: ComparedGroups) -> dict[str, Any]:
    family, members, settings = groups.family(metric), groups.members(metric), groups.settings
    apart = [float(distance(metric, m.estimates.value.min(), m.estimates.value.max())) for m in members]
    quantity, places, estimates = members[int(np.argmax(apart))]
    ends = np.argsort(estimates.value, kind="stable")[[0, -1]]
    (low, high), values = places[ends], estimates.value[ends].tolist()
    p, permutations = _test(family, groups) if settings.p_values else (None, 0)
    kind, effect = _effect_size(quantity, [low, high], *values)
    details: dict[str, Any] = {
        **_named(quantity),
        "highest_group": groups.names[high],
        "highest_value": values[1],
        "lowest_group": groups.names[low],
        "lowest_value": values[0],
        "effect_size_kind": kind,
        "permutations": permutations,
    }
    scarcest = min(family, key=lambda part: part.n[groups.compared].min())
    details["denominator"] = DENOMINATORS.get(scarcest.name, "rows with a true outcome")
    if (scarcest.n != groups.sizes)[groups.compared].any():
        details["denominators"] = groups.named(scarcest.n, groups.compared)
    gaps = named_gaps(
        [groups.names[member.places] for member in members],
        [member.estimates for member in members],
        settings.ci_level,
        settings.resamples,
        settings.random_state,
        ratio=metric.form == "ratio",
        critical=groups.critical(metric),
    )
    if gaps:
        details["gaps"] = [_named(members[gap.pop("member")].quantity) | gap for gap in gaps]
    if len(family) > 1:
        details["parts"] = {}
        for part in family:
            own = max(gap for gap, member in zip(apart, members, strict=True) if member.quantity is part)
            name = part.name + (f"[{part.label}]" if part.label else "")
            details["parts"][name] = 1 - own if metric.form == "ratio" else own
    if quantity.crude is not None:
        details["control"] = groups.counts.layout.control
        details["share_outside_common_strata"] = max(part.uncovered for part in family)
    if any(part.ragged for part in family):
        details["pairwise"] = True
    if quantity.slack:
        details["binning_error_at_most"] = 2 * quantity.slack
    found: dict[str, Any] = {"p_value": p, "details": details}
    found["effect_size"] = effect if np.isfinite(effect) else None
    if quantity.name == "mae" and quantity.deviation is not None:
        n = quantity.n * groups.compared
        mean, spread = (
            np.nan_to_num(own) @ n / n.sum() for own in (quantity.estimates.value, quantity.deviation)
        )
        found |= {"scale": None, "amounts": Amounts(mean=mean, spread=spread)}
    return found


def _named(quantity: Quantity) -> dict[str, Any]:
    return {"quantity": quantity.name} | ({"class": quantity.label} if quantity.label else {})


def _test(family: list[Quantity], groups: ComparedGroups) -> tuple[float, int]:
    """The p-value of the family's most striking gap, and the number of shuffles behind it."""
    shuffles = [groups.shuffled(member) for member in family]
    largest = np.max([contrasts[: min(map(len, shuffles))] for contrasts in shuffles], axis=0)
    return p_value(float(largest[0]), largest[1:]), len(largest) - 1


def _effect_size(quantity: Quantity, pair: list[int], low: float, high: float) -> tuple[str, float]:
    if quantity.deviation is None:
        return "ratio", risk_ratio(min(1.0, high), min(1.0, low))
    freedom = quantity.n[pair] - 1
    pooled = np.sqrt(divide(freedom @ quantity.deviation[pair] ** 2, freedom.sum()))
    return "cohens_d", float(divide(high - low, np.where(pooled > 1e-12 * abs(high), pooled, 0)))
