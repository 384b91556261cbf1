"""A recording's replies: one Parquet file, named by its digest.

A new file is written beside the old one and the manifest is then replaced to name it, so that a kill at any
moment leaves one whole recording.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.recordings.manifest import (
    MANIFEST,
    RESTORE,
    Contents,
    Source,
    read_contents,
    write_contents,
)
from fairpipe.fairness.client.recordings.sources import JOURNALS, server_of, source_id
from fairpipe.fairness.client.recordings.writing import writing
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.output import atomic_path

_FILES = "replies-*.parquet"
_COLUMNS = {
    "source": "string",
    "prompt": "string",
    "repeat": "int64",
    "context": "string",
    "text": "string",
    "tool_calls": "string",
    "stop_reason": "string",
    "input_tokens": "int64",
    "output_tokens": "int64",
    "error": "string",
    "recorded_at": "string",
    "served_model": "string",
    "revision": "string",
    "top_logprobs": "string",
    "failures": "string",
    "left_out": "string",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """A reply, with when it came and from what."""

    reply: Reply
    recorded_at: str = ""
    revision: str | None = None
    left_out: tuple[str, ...] = ()
    """The params that fairpipe would have sent, and that the model does not take."""


def to_row(request: Request, entry: Entry) -> dict[str, Any]:
    """An entry as the table and the journal hold it."""
    reply = entry.reply
    return {
        "prompt": request.prompt,
        "repeat": request.repeat,
        "context": request.context,
        "text": reply.text,
        "tool_calls": json.dumps(reply.tool_calls) if reply.tool_calls else None,
        "top_logprobs": json.dumps(reply.top_logprobs) if reply.top_logprobs else None,
        **{key: getattr(reply, key) for key in ("stop_reason", "input_tokens", "output_tokens", "error")},
        "failures": json.dumps(reply.failures) if reply.failures else None,
        "left_out": " ".join(entry.left_out) or None,
        "served_model": None if entry.revision else reply.served_by,
        **{key: getattr(entry, key) for key in ("recorded_at", "revision")},
    }


def from_row(row: Mapping[str, Any]) -> tuple[Request, Entry]:
    """The inverse of `to_row`."""
    calls = tuple(json.loads(row["tool_calls"])) if row["tool_calls"] else ()
    likeliest = tuple((token, value) for token, value in json.loads(row.get("top_logprobs") or "[]"))
    usage = row["input_tokens"], row["output_tokens"]
    served_by = row["served_model"] or row["revision"]
    failures = tuple(json.loads(row.get("failures") or "[]") or filter(None, [row["error"]]))
    reply = Reply(
        row["text"], calls, row["stop_reason"], *usage, row["error"], likeliest, served_by, failures
    )
    entry = Entry(reply, row["recorded_at"], row["revision"], tuple((row.get("left_out") or "").split()))
    return Request(row["prompt"], row["repeat"], row.get("context", "")), entry


def read_rows(folder: Path) -> list[dict[str, Any]]:
    """Every reply in the folder, checked against the manifest's digest."""
    contents = read_contents(folder)
    if contents is None:
        # Beside a journal, such a file is what a first recording left when it was killed.
        if any(folder.glob(_FILES)) and not any(folder.glob(JOURNALS)) and not read_contents(folder):
            raise DataError(f"{folder} has replies, but no {MANIFEST} that describes them. {RESTORE}")
        return []
    path = folder / contents.file
    try:
        data = path.read_bytes()
    except OSError as error:
        if read_contents(folder) != contents:  # a recorder has just replaced it
            return read_rows(folder)
        raise DataError(f"{path} cannot be read ({error.strerror}). {RESTORE}") from None
    if hashlib.sha256(data).hexdigest() != contents.sha256:
        raise DataError(f"{path} is damaged or was edited: its digest is not the manifest's. {RESTORE}")
    try:
        table = pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)
        if "context" not in table.column_names:  # format 1
            table = table.append_column("context", pa.repeat("", len(table)))
        for name in {"top_logprobs", "failures", "left_out"}.difference(table.column_names):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
        table = table.select(list(_COLUMNS))
    except (pa.ArrowException, OSError, KeyError):
        raise DataError(f"{path} is not a table of replies. {RESTORE}") from None
    rows: list[dict[str, Any]] = table.to_pylist()
    return rows


def read_entries(folder: Path, source: str) -> dict[Request, Entry]:
    """The replies of one source."""
    return dict(from_row(row) for row in read_rows(folder) if row["source"] == source)


def write_entries(folder: Path, endpoint: Endpoint, entries: Mapping[Request, Entry]) -> None:
    """Add or replace these replies and keep all others. The caller holds the folder's lock."""
    source = source_id(endpoint)
    added = [{"source": source, **to_row(request, entry)} for request, entry in entries.items()]
    by_call = {
        (row["source"], row["prompt"], row["repeat"], row["context"]): row
        for row in [*read_rows(folder), *added]
    }
    rows = [by_call[call] for call in sorted(by_call)]
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, pa.schema(_COLUMNS.items())), sink, compression="zstd")
    data = sink.getvalue().to_pybytes()
    digest = hashlib.sha256(data).hexdigest()
    name = f"replies-{digest[:16]}.parquet"
    old = read_contents(folder)
    with atomic_path(folder / name, like=folder / old.file if old else None) as draft:
        draft.write_bytes(data)

    own = [row for row in rows if row["source"] == source]
    sources = dict(old.sources if old else {})
    sources[source] = Source(
        provider=endpoint.provider,
        model=endpoint.model,
        params=endpoint.params,
        server=(source in sources and sources[source].server) or server_of(endpoint),
        recorded_at=max(row["recorded_at"] for row in own),
        replies=len(own),
        failed=sum(row["error"] is not None for row in own),
        served_models=sorted({row["served_model"] for row in own} - {None}),
        revisions=sorted({row["revision"] for row in own} - {None}),
        left_out=sorted({name for row in own for name in (row["left_out"] or "").split()}),
    )
    writer = f"fairpipe {version('fairpipe-flows')}"
    write_contents(folder, Contents(file=name, sha256=digest, written_by=writer, sources=sources))
    with writing(folder):
        for path in folder.glob(_FILES):
            if path.name != name:
                path.unlink(missing_ok=True)
