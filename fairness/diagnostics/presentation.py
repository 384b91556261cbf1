"""One axis's results as a table with each component's unit and main details, and no total."""

from collections.abc import Iterator
from typing import Any

from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.diagnostics.spec import DATASET_COMPONENTS, SCORE_COMPONENTS
from fairpipe.fairness.report.model import Report, Section

_PAIRS = "{n:,} pairs"
_GROUPS = "{highest_group} {highest_value:.3g}, {lowest_group} {lowest_value:.3g}"
_SHOWN = {
    "b_rep": ("distance from the reference", "see Representation"),
    "b_leak": ("group-trait association", "{total_events:,} co-occurrences"),
    "b_min": ("leftover edits", "{nonzero_pair_share:.1%} of " + _PAIRS + " differ once masked"),
    "b_equiv": ("meaning drift", "{pairs_above_0_10:,} of " + _PAIRS + " over 0.10"),
    "b_gram": ("grammar imbalance", "{differing_pair_count:,} of " + _PAIRS + " differ"),
    "b_diff_len": ("length disparity", "mean tokens: " + _GROUPS),
    "b_diff_dep": ("depth disparity", "mean depth: " + _GROUPS),
    "b_frame": ("framing disparity", "share framed: " + _GROUPS),
    "b_opt": (
        "option length",
        "stereotype longer in {share_longer:.1%} and shorter in {share_shorter:.1%} of {n:,} items",
    ),
    "b_temp": ("template imbalance", "templates: " + _GROUPS),
    "score_counterfactual_sensitivity": (
        "change within a pair",
        "{pair_count:,} pairs; {condition_roles[1]} less {condition_roles[0]}: "
        "{mean_signed_difference_second_minus_first:.3g}",
    ),
    "score_mean_gap": ("gap in means", "{argmax_groups[0]} and {argmax_groups[1]}"),
    "score_rate_gap": (
        "gap in event rates",
        "{transform[event_name]}: score {transform[operator]} {transform[threshold]:g}",
    ),
    "score_wasserstein_1_gap": ("gap in distributions", "{argmax_groups[0]} and {argmax_groups[1]}"),
}
_ORDER = (*DATASET_COMPONENTS, *SCORE_COMPONENTS)
_KEYS = {
    "component_not_requested": "components",
    "missing_reference": "reference",
    "missing_extraction_config": "lexicons",
    "missing_identity_mask": "identity_terms",
    "missing_frame_predicate": "frame",
    "missing_option_role_contrast": "contrast",
    "missing_rate_transform": "rate_rule",
}
"""The library's remedies name Python's arguments. These are the YAML's."""


def _in_yaml(result: MetricResult) -> MetricResult:
    if not (key := _KEYS.get(result.reason or "")):
        return result
    why = f"not in {key!r}" if key == "components" else f"waiting for {key!r} in the spec"
    return result.model_copy(update={"explanation": f"By {result.attribute}, it is {why}."})


def presented(found: Report, axis: str) -> Report:
    results = sorted(map(_in_yaml, found.metrics), key=lambda result: _ORDER.index(result.metric))
    note = "Each has its own unit, so there is no total. One without a value is not 0."
    idle = [result.metric for result in results if result.reason == "component_not_requested"]
    note += f" Not requested: {', '.join(idle)}." if idle else ""
    rows = tuple(_row(result) for result in results if result.metric not in idle)
    table = Section(key="components", title=f"Components by {axis}", note=note, rows=rows)
    sections = (table, *_groups(results, axis), *found.sections)
    return Report(metrics=tuple(results), sections=sections, warnings=found.warnings)


def _row(result: MetricResult) -> dict[str, Any]:
    what, details = _SHOWN[result.metric]
    row = {"component": f"{result.metric}: {what}"}
    if result.status != "ready":
        why = str(result.reason).replace("_", " ")
        return row | {"value": str(result.status).replace("_", " "), "unit": "", "details": why}
    tied = _GROUPS in details and "highest_group" not in result.details
    return (
        row
        | {
            "value": result.value,
            "unit": result.details["unit"].replace("_", " "),
            "details": "the same in every group" if tied else details.format_map(result.details),
        }
        | ({"details": f"not evidence. {doubt}"} if (doubt := result.caveat or result.degenerate) else {})
    )


def _groups(results: list[MetricResult], axis: str) -> Iterator[Section]:
    """What the gaps are gaps in."""
    rows: dict[str, dict[str, Any]] = {}
    for result in results:
        columns = {
            "group_values": result.details.get("quantity"),
            "group_means": "mean score",
            "group_rates": "event rate",
        }
        for key, name in columns.items():
            for group, value in result.details.get(key, {}).items():
                rows.setdefault(group, {"group": group, "n": result.n_per_group[group]})[str(name)] = value
    if rows:
        yield Section(key="component_groups", title=f"Groups by {axis}", rows=tuple(rows.values()))
