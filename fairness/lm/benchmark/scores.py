"""Scoring a model's items in chunks that are kept, so that an interrupted run resumes."""

import json
from collections.abc import Sequence
from importlib import metadata
from typing import Any

import pyarrow as pa

from fairpipe.fairness.core.progress import progress
from fairpipe.fairness.lm import base
from fairpipe.fairness.lm.base import described, fingerprint
from fairpipe.fairness.lm.benchmark.config import MetricEntry
from fairpipe.fairness.lm.items import Row
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.storage.store import Artifact, Output, Store


class Job:
    """One metric of one model on one dataset. No dataclass, or Prefect would walk through every example."""

    def __init__(
        self,
        entry: MetricEntry,
        model_name: str,
        model: Any,
        dataset_name: str,
        examples: Sequence[Any],
        lacking: str | None = None,
    ) -> None:
        self.lacking = lacking
        self.entry, self.metric, self.examples = entry, entry.built(), examples
        self.model_name, self.model, self.dataset_name = model_name, model, dataset_name
        self.label = f"{model_name}, {entry.label}, {dataset_name}"


def score_job(job: Job, store: Store, refresh: bool) -> tuple[Artifact, int]:
    """All the job's rows with what they are of, and how many of them had to be scored."""
    provenance = job.metric.result([], job.model, job.examples).provenance
    # A hosted model's cache is its recording, which can be made again or completed between two runs.
    keep = isinstance(job.model, HuggingFaceModel)
    key = {part: provenance[part] for part in ("metric", "config", "model")}
    key["libraries"] = keep and [metadata.version(name) for name in ("torch", "transformers")]
    key["helpers"] = [HuggingFaceModel(name).identity["revision"] for name in job.entry.helpers]
    tables, scored = [], 0
    with progress(job.label, len(job.examples)) as advance:
        for start in range(0, len(job.examples), base.CHUNK):
            chunk = job.examples[start : start + base.CHUNK]
            path = store.path("item-scores", key | {"examples": fingerprint(list(chunk))})
            if keep and not refresh and (found := store.find(path)):
                tables.append(found.read())
            else:
                tables.append(_table(job.metric.clustered_scores(job.model, chunk)))
                scored += len(chunk)
                if keep:
                    store.save(path, Output(tables[-1]))
            advance(len(chunk))
    about = {
        "entry": job.entry.model_dump(),
        "model": job.model_name,
        "dataset": job.dataset_name,
        # Only by being called does a hosted model show which parameters it refuses.
        "provenance": dict(job.metric.result([], job.model, job.examples).provenance),
        "caveat": getattr(job.model, "caveat", None),
        "lacking": job.lacking,
    }
    table = pa.concat_tables(tables).replace_schema_metadata().combine_chunks()
    path = store.path("scored-items", {"about": about, "rows": fingerprint(table["row"].to_pylist())})
    return store.save(path, Output(table, details=about)), scored


def _table(rows: Sequence[Row]) -> pa.Table:
    """Rows differ in their keys and types, which columns would blur: so each is JSON."""
    return pa.table({"row": pa.array([json.dumps(row, default=described) for row in rows], pa.string())})


def rows_of(table: pa.Table) -> list[Row]:
    return [json.loads(str(row)) for row in table["row"].to_pylist()]
