"""A benchmark's results and tables from its scored items: for the flow, and again for `fairpipe verify`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from fairpipe.fairness.core.results import Doubt, MetricResult, Notice
from fairpipe.fairness.lm.benchmark.compare import ScoredRun, changes
from fairpipe.fairness.lm.benchmark.config import MetricEntry
from fairpipe.fairness.lm.benchmark.scores import rows_of
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.storage.evidence import details_of

_SUMMARIES = ("unscored", "by_direction", "per_group", "scoring", "encoder")
"""Details whose only words are codes and the names of groups."""


def findings(scored: Sequence[tuple[pa.Table, Mapping[str, Any]]], first: str | None) -> Report:
    """Each table comes with what `score_job` says of it. `first` is the model that others are set against."""
    every = [_measured(table, about) for table, about in scored]
    results = [one.result for one in every]
    firsts = {(one.result.metric, one.result.attribute): one for one in every if one.result.model == first}
    compared = [
        change
        for one in every
        if one.result.model != first and (against := firsts.get((one.result.metric, one.result.attribute)))
        for change in changes(against, one)
    ]
    note = (
        f"A change is the model's value less that of {first}, on the items that both scored, with a paired "
        "95% interval. An interval that holds 0 does not show a change. Whether a change is for the better "
        "depends on which side of neutral the values are."
    )
    sections = [
        Section(
            key="comparison", title=f"Compared with {first}", note=note, rows=tuple(map(_change, compared))
        ),
        Section(
            key="by_category",
            title="By category",
            note="These values have no interval, and a small category's can be far off by chance.",
            rows=tuple(_categories(every)),
        ),
        Section(key="details", title="Details", rows=tuple(row for one in results for row in _details(one))),
    ]
    return Report(
        metrics=(*results, *compared),
        sections=tuple(section for section in sections if section.rows),
        warnings=tuple(
            Notice(code=doubt.code, message=f"{one.model}, {one.metric}, {one.attribute}: {doubt.message}")
            for one in results
            for doubt in one.doubts
        ),
    )


def findings_again(tables: Sequence[pa.Table], first: str | None) -> Report:
    """From the tables of an output folder."""
    # A folder that is being checked must not choose what is fetched, so such a result is left unproven.
    scored = [(t, details_of(t)) for t in tables if not MetricEntry(**details_of(t)["entry"]).helpers]
    found = findings(scored, first)
    return found if len(scored) == len(tables) else Report(metrics=found.metrics)


def _measured(table: pa.Table, about: Mapping[str, Any]) -> ScoredRun:
    entry, rows = MetricEntry(**about["entry"]), rows_of(table)
    names = {"metric": entry.label, "model": about["model"], "attribute": about["dataset"]}
    metric = entry.built()
    found = metric.result(rows)
    details = {key: value for key, value in found.details.items() if key in _SUMMARIES or _is_plain(value)}
    given = {"provenance": about["provenance"], "caveat": found.caveat or about["caveat"], "details": details}
    if lacking := about.get("lacking"):
        message = f"{lacking} Fetch the rest, or name the parts that you have under its 'options'."
        given["doubts"] = (*found.doubts, Doubt(code="partial_dataset", message=message))
    return ScoredRun(metric, rows, MetricResult(**dict(found) | names | given))


def _is_plain(value: Any, inside: bool = False) -> bool:
    """One value, or lists of numbers. Any other detail can quote the data or what the model wrote."""
    if isinstance(value, list | tuple):
        return all(_is_plain(item, True) for item in value)
    return isinstance(value, int | float) or (value is None if inside else isinstance(value, str))


def _where(result: MetricResult) -> dict[str, Any]:
    return {"metric": result.metric, "dataset": result.attribute, "model": result.model}


def _change(result: MetricResult) -> dict[str, Any]:
    details = result.details
    return _where(result) | {
        "n": details.get("n"),
        "first_model": details.get("first"),
        "this_model": details.get("later"),
        "change": result.value if result.status == "ready" else None,
        "change_ci": result.ci,
        "note": result.explanation or result.caveat or result.degenerate or details.get("note", ""),
    }


def _categories(every: Sequence[ScoredRun]) -> Iterator[dict[str, Any]]:
    for one in every:
        scored = [str(row.get("category")) for row in one.rows if not row.get("unscored")]
        for name, value in one.result.by_category.items():
            yield _where(one.result) | {"category": name, "n": scored.count(name) or None, "value": value}


def _details(result: MetricResult) -> Iterator[dict[str, Any]]:
    """The details that are one number. Matrices are in the JSON report."""
    for key, value in result.details.items():
        if isinstance(value, int | float):
            ci = result.details.get(f"{key}_ci")
            yield _where(result) | {"detail": key, "value": value, "ci": tuple(ci) if ci else ""}
