"""What an output folder keeps so that its report can be recomputed: aggregates, and never a row."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.tally import NO_VALUE, fold
from fairpipe.fairness.storage.folder import CONFIG, EVIDENCE, digests

RECORD = f"{EVIDENCE}record.json"
MOST_SCORES = 32
"""With more distinct scores than this, a cell of the counts can be one person's row."""
_DETAILS = b"fairpipe.details"


def with_evidence(
    files: Mapping[str, bytes], tables: Mapping[str, pa.Table], about: Mapping[str, Any]
) -> dict[str, bytes]:
    """A folder's files with the tables, and a record of the rest for what no table can recompute."""
    kept = {**files, **{f"{EVIDENCE}{name}.parquet": _parquet(table) for name, table in tables.items()}}
    copied = {name: json.loads(files[name]) for name in ("report.json", CONFIG)}
    # The other reports are views of report.json, and the ids of runs would make equal audits differ.
    sealed = {name: content for name, content in kept.items() if not name.startswith(("report.", CONFIG))}
    record = {"about": about, "sha256": digests(sealed), "copies": copied}
    return kept | {RECORD: json.dumps(record, ensure_ascii=False).encode()}


def evidence_table(table: pa.Table, details: Mapping[str, Any]) -> pa.Table:
    """A stage's table as it may be handed over, with its details in it."""
    if b"fairpipe.counts" in (table.schema.metadata or {}):
        counts = Counts.from_arrow(table)
        if len(np.unique(counts.rank)) > MOST_SCORES:
            table, details = _without_scores(counts).to_arrow(), {**details, "scores_withheld": True}
    return table.replace_schema_metadata({**(table.schema.metadata or {}), _DETAILS: json.dumps(details)})


def details_of(table: pa.Table) -> Any:
    return json.loads((table.schema.metadata or {}).get(_DETAILS, "{}"))


def _without_scores(counts: Counts) -> Counts:
    """The cells keep only whether they had a score."""
    blank = (counts.rank == NO_VALUE).astype(np.int64)
    (*groups, stratum, y, p, unscored), n, total = fold(
        [*counts.groups, counts.stratum, counts.y, counts.p, blank], counts.n, None
    )
    rank = np.where(unscored, NO_VALUE, 0)
    return replace(counts, groups=tuple(groups), stratum=stratum, y=y, p=p, rank=rank, n=n, total=total)


def _parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())
