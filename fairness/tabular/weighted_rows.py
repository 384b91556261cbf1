"""A file's rows with their weights, and the report of what each group was given."""

import numpy as np
import pandas as pd

from fairpipe.fairness.config import PipelineConfig
from fairpipe.fairness.errors import DataError
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.results import Notice
from fairpipe.fairness.tables.reader import Table
from fairpipe.fairness.tabular.columns import resolve_groups
from fairpipe.fairness.tabular.groups import MISSING, assign_groups
from fairpipe.fairness.tabular.pipeline import apply_pipeline, build_pipeline

WEIGHT = "sample_weight"


def weigh_table(table: Table, config: PipelineConfig) -> tuple[pd.DataFrame, Report]:
    """Apply the config's pipeline. The cells come back as text, as the file has them."""
    if WEIGHT in table.columns:
        raise DataError(f"{table.name} has a column {WEIGHT!r} already. Rename or remove it.")
    config = resolve_groups(table, config)
    frame = table.to_pandas(text=[name for name in config.sensitive if name not in config.bins])
    result = apply_pipeline(build_pipeline(config), frame)
    assignment = assign_groups(frame, config.grouping())
    notices = [*table.notices, *assignment.notices]
    if (weights := result.sample_weight) is None:
        weights = np.ones(len(result.data))
        message = "No step reweighs, so every weight is 1. Add a transformer under 'pipeline'."
        notices.append(Notice(code="no_reweighting", message=message))
    rows = []
    for attribute in config.sensitive:
        names = pd.Series(assignment.names[attribute][assignment.keep]).fillna(MISSING)
        for group, own in pd.Series(weights).groupby(names):
            figures = {
                "share": len(own) / len(weights),
                "weighted_share": own.sum() / weights.sum(),
                "min_weight": own.min(),
                "max_weight": own.max(),
            }
            plain = {key: float(value) for key, value in figures.items()}
            rows.append({"attribute": attribute, "group": str(group), "n": len(own), **plain})
    note = f"The weights of {len(weights):,} rows run from {weights.min():.4g} to {weights.max():.4g}."
    report = Report(
        title="Reweighting report",
        sections=(Section(key="weights", title="Weights per group", note=note, rows=tuple(rows)),),
        provenance={
            "data": table.name,
            "rows": len(weights),
            "transformers": list(result.transformers_applied),
        },
    )
    cells = table.to_pandas(text=table.columns)[assignment.keep]
    return cells.assign(**{WEIGHT: weights}), report.extended(warnings=notices)
