"""A file's rows after the config's pipeline, with their weights, and the report of what was done."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.pipeline_config import PipelineConfig
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.groups.naming import MISSING, Assignment, assign_groups
from fairpipe.fairness.groups.unmatched import reading_notices
from fairpipe.fairness.predictions.columns import resolve_groups
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.training.held_out import with_unit_of_model
from fairpipe.fairness.training.mitigation.pipeline import apply_pipeline, build_pipeline
from fairpipe.fairness.training.mitigation.transformer import Transformer
from fairpipe.fairness.training.screens.detectors import run_detectors

WEIGHT = "sample_weight"


class WeightedRows(NamedTuple):
    rows: pd.DataFrame
    report: Report
    detected: Report | None
    """The detectors' part of the report."""


def transform_table(table: Table, config: PipelineConfig, *, detectors: bool = True) -> WeightedRows:
    """Apply the config's pipeline to a file's rows.

    The detectors see the rows as they came. A column that no step changed keeps the file's text.
    """
    if WEIGHT in table.columns:
        raise DataError(f"{table.name} has a column {WEIGHT!r} already. Rename or remove it.")
    config = resolve_groups(table, config)
    grouping, found_unit = with_unit_of_model(table, config)
    config = config.model_copy(update={"unit": grouping.unit})
    frame = table.to_pandas(
        text=[n for n in (*config.sensitive, config.unit_column) if n and n not in config.bins]
    )
    pipeline = build_pipeline(config)
    result = apply_pipeline(pipeline, frame)
    assignment = assign_groups(frame, config.grouping())
    notices = [*reading_notices(table, config.grouping()), *found_unit, *assignment.notices]
    if (weights := result.sample_weight) is None:
        weights = np.ones(len(result.data))
        if not result.transformers_applied:
            message = "No step reweighs, so every weight is 1. Add a transformer under 'pipeline'."
            notices.append(Notice(code="no_reweighting", message=message))
    if negative := int((weights < 0).sum()):
        message = (
            f"{negative:,} rows have a negative {WEIGHT}. Train on the opposite label there, with the "
            "weight's absolute value; most estimators would refuse or misread the weight as it is."
        )
        notices.append(Notice(code="negative_weights", message=message))
    section = _weights(weights, assignment, config)
    report = Report(title="Pipeline report", sections=(section,), warnings=tuple(notices))
    parts = [step.findings() for _, step in pipeline.steps if isinstance(step, Transformer)]
    found = run_detectors(frame, config) if detectors else None
    for part in filter(None, [*parts, found]):
        report = report.extended(warnings=part.warnings, sections=part.sections)
    provenance = {"data": table.name, "rows": len(weights), "transformers": list(result.transformers_applied)}

    cells = table.to_pandas(text=table.columns).loc[assignment.keep, list(result.data.columns)]
    for name in cells.columns:
        if not result.data[name].equals(frame.loc[assignment.keep, name]):
            cells[name] = _plain_numbers(result.data[name])
    return WeightedRows(cells.assign(**{WEIGHT: weights}), report.extended(provenance=provenance), found)


def _plain_numbers(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Counts stay whole numbers."""
    filled = values.dropna()
    return values.astype("Int64") if ((filled % 1 == 0) & (filled.abs() < 2**53)).all() else values


def _weights(weights: Floats, assignment: Assignment, config: PipelineConfig) -> Section:
    """A negative weight counts by its size: its sign only says which label to train on."""
    signed, sizes = bool((weights < 0).any()), np.abs(weights)
    rows: list[dict[str, Any]] = []
    for attribute in config.sensitive:
        names = pd.Series(assignment.names[attribute][assignment.keep]).fillna(MISSING)
        for group, own in pd.Series(weights).groupby(names):
            row = {
                "attribute": attribute,
                "group": str(group),
                "n": len(own),
                "share": len(own) / len(weights),
                "weighted_share": float(own.abs().sum() / sizes.sum()),
                "min_weight": float(own.abs().min()),
                "max_weight": float(own.abs().max()),
            }
            rows.append(row | {"opposite_label": int((own < 0).sum())} if signed else row)
    note = f"The weights of {len(weights):,} rows run from {sizes.min():.4g} to {sizes.max():.4g}"
    note += ", ignoring their signs." if signed else "."
    return Section(key="weights", title="Weights per group", note=note, rows=tuple(rows))
