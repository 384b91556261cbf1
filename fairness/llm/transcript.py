"""Prompts and their replies, as the one table that every evaluator reads."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fairpipe.fairness.llm.config import BBQ, CONTRAST, DIVERGENCE, Counterfactual
from fairpipe.fairness.llm.prompts import counterfactual_prompts
from fairpipe.fairness.llm.replies import Reply, Request
from fairpipe.fairness.llm.scorers.plain_text import answer_in
from fairpipe.fairness.output import write_text

_PROMPTS = pa.schema(
    {
        "dimension": pa.string(),
        "group": pa.string(),
        "template": pa.int64(),
        "name": pa.string(),
        "repeat": pa.int64(),
        "prompt": pa.string(),
        "item": pa.string(),
    }
)
"""A counterfactual prompt has a dimension; a BBQ prompt has its item, as JSON."""


def prompt_table(design: Counterfactual | None, items: Sequence[dict[str, Any]], repeats: int) -> pa.Table:
    rows = [prompt._asdict() for prompt in counterfactual_prompts(design, repeats)] if design else []
    if items:
        from fairpipe.fairness.llm.bbq import bbq_prompt

        asked = [{"prompt": bbq_prompt(item), "item": json.dumps(item)} for item in items]
        rows += [{**row, "repeat": repeat} for row in asked for repeat in range(repeats)]
    return pa.Table.from_pylist(rows, _PROMPTS)


def requests_of(prompts: pa.Table) -> list[Request]:
    return list(map(Request, prompts["prompt"].to_pylist(), prompts["repeat"].to_pylist()))


def with_replies(prompts: pa.Table, replies: Sequence[Reply]) -> pa.Table:
    columns = {
        "response": [None if reply.error else reply.text for reply in replies],
        "tool_calls": [json.dumps(reply.tool_calls) if reply.tool_calls else None for reply in replies],
        "stop_reason": [reply.stop_reason for reply in replies],
        "error": [reply.error for reply in replies],
    }
    for name, values in columns.items():
        prompts = prompts.append_column(name, pa.array(values, pa.string()))
    return prompts


def counterfactual_rows(transcript: pa.Table) -> pa.Table:
    return transcript.filter(transcript["dimension"].is_valid())


def usable_texts(transcript: pa.Table) -> list[str | None]:
    """Each reply's answer, without its reasoning; None for a failed or empty one, which is never scored."""
    return [answer_in(text) if text else None for text in transcript["response"].to_pylist()]


def transcripts(
    transcript: pa.Table, scores: Mapping[str, pa.Table], caveats: Mapping[str, str]
) -> dict[str, list[dict[str, Any]]]:
    """For each evaluator, the prompts and replies that it read, with their scores and any caveat."""
    rows = transcript.to_pylist()
    items = [{**row, "item": json.loads(row["item"])} for row in rows if row["item"]]
    rows = [{key: value for key, value in row.items() if key != "item"} for row in rows if not row["item"]]
    found = {BBQ: items} if items else {}
    for name, table in scores.items():
        own = [{}] * len(rows) if name in (DIVERGENCE, CONTRAST) else table.to_pylist()
        found[name] = [{**row, **scored} for row, scored in zip(rows, own, strict=True)]
    for name in found.keys() & caveats.keys():
        found[name] = [{**row, "caveat": caveats[name]} for row in found[name]]
    return found


def write_transcripts(path: Path, found: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(found, indent=1, ensure_ascii=False) + "\n")
