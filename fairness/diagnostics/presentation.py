"""One axis's results as a table with each component's unit and main details, and no total."""

from collections.abc import Iterator

from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.diagnostics.component import EXTREMES
from fairpipe.fairness.diagnostics.registry import COMPONENTS
from fairpipe.fairness.diagnostics.spec import COMPONENT_NAMES
from fairpipe.fairness.report.model import Report, Section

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
    results = sorted(map(_in_yaml, found.metrics), key=lambda result: COMPONENT_NAMES.index(result.metric))
    note = "Each has its own unit, so there is no total. One without a value is not 0."
    idle = [result.metric for result in results if result.reason == "component_not_requested"]
    note += f" Not requested: {', '.join(idle)}." if idle else ""
    rows = tuple(_row(result) for result in results if result.metric not in idle)
    table = Section(key="components", title=f"Components by {axis}", note=note, rows=rows)
    sections = (table, *_groups(results, axis), *found.sections)
    return Report(metrics=tuple(results), sections=sections, warnings=found.warnings)


def _row(result: MetricResult) -> dict[str, object]:
    kind = COMPONENTS[result.metric]
    name = f"{kind.name}: {kind.caption}"
    if result.status != "ready":
        status, reason = (str(code).replace("_", " ") for code in (result.status, result.reason))
        return {"component": name, "value": status, "unit": "", "details": reason}
    if doubt := result.caveat or result.degenerate:
        summary = f"not evidence. {doubt}"
    elif EXTREMES in kind.summary and "highest_group" not in result.details:
        summary = "the same in every group"
    else:
        summary = kind.summary.format_map(result.details)
    return {"component": name, "value": result.value, "unit": kind.unit.replace("_", " "), "details": summary}


def _groups(results: list[MetricResult], axis: str) -> Iterator[Section]:
    """What the gaps are gaps in."""
    rows: dict[str, dict[str, object]] = {}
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
