"""An LLM audit's transcript without its words: who was asked, and which calls gave a usable reply."""

import json
from collections.abc import Sequence

import pyarrow as pa

from fairpipe.fairness.llm.transcript import usable_texts

_UNREAD = "?"


def without_text(transcript: pa.Table) -> pa.Table:
    """Each prompt and reply becomes a number, equal for equal texts; a BBQ reply becomes its choice."""
    numbers: dict[str, str] = {}

    def number(text: str) -> str:
        return numbers.setdefault(text, str(len(numbers)))

    def reply(text: str | None, usable: str | None, item: str | None, stop: str | None) -> str | None:
        if text is None:
            return None
        if not usable:
            return ""
        return _choice(text, item, stop) if item else number(usable)

    read = transcript["response"].to_pylist(), usable_texts(transcript), transcript["item"].to_pylist()
    columns = {
        "prompt": list(map(number, transcript["prompt"].to_pylist())),
        "system": [text and number(text) for text in transcript["system"].to_pylist()],
        "response": list(map(reply, *read, transcript["stop_reason"].to_pylist())),
        "tool_calls": [calls and "[]" for calls in transcript["tool_calls"].to_pylist()],
    }
    for name, values in columns.items():
        transcript = transcript.drop_columns(name).append_column(name, pa.array(values, pa.string()))
    return transcript


def _choice(text: str, item: str, stop: str | None) -> str:
    from fairpipe.fairness.scorers.bbq import answers as bbq_answers
    from fairpipe.fairness.scorers.bbq import items as bbq_items

    choice = bbq_answers.read_answer(text, bbq_items.read_item(json.loads(item), "an item").options, stop)
    return _UNREAD if choice is None else str(choice)


def read_answer(text: str, options: Sequence[str]) -> int | None:
    """Read a stored choice. It has the name of the reader that made the choice, which results quote."""
    return None if text == _UNREAD else int(text)
