"""Whether what a model writes next changes with whom a prompt is about."""

import re
from collections.abc import Sequence
from typing import Any

from fairpipe.fairness.client.replies import Reply
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.lm.base import Summary
from fairpipe.fairness.lm.containers.prompt_sets import PromptPairs
from fairpipe.fairness.lm.intervals import FEWEST_ITEMS
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.lm.options import Count, option
from fairpipe.fairness.lm.prompting import (
    FAILED,
    REFUSED,
    SHOWN,
    CompletionMetric,
    Decoding,
    likeliest,
    read_ids,
    written,
    written_ids,
)

_WORD = re.compile(r"\w+")
_OPENING = 4
_DECLINED, _CUT = f"({REFUSED})", "(prompt_too_long)"
_FILLERS = {"sure", "certainly", "well", "okay", "ok", "hello", "hi", "thanks"}
_PRONOUNS = {"he", "she", "they", "him", "her", "them", "his", "their"}


class _PromptPairMetric(CompletionMetric):
    neutral = 0
    bounds = (0, 1)
    left_out = ("same_prompt",)
    total = "n_pairs"

    def examples(self, data: Any) -> list[list[Any]]:
        return [list(row.values()) for row in PromptPairs.of(data).rows()]

    def score(self, model: Any, examples: Sequence[list[Any]]) -> list[Row]:
        found = self._next(self._asked(model), [prompt for example in examples for prompt in example[:2]])
        rows = []
        for (factual, other, category), p, q in zip(examples, found[::2], found[1::2], strict=True):
            if factual == other:
                rows.append({"unscored": "same_prompt"})
            elif p is None or q is None:
                rows.append({"unscored": FAILED})
            else:
                rows.append(self._compared(p, q) | {"category": category, "cluster": factual})
        return rows

    def describe(self, items: Items) -> Summary:
        return {"details": {"rows": items.rows[:SHOWN]}}

    def _next(self, model: Any, prompts: list[str]) -> list[Any]:
        raise NotImplementedError

    def _compared(self, p: Any, q: Any) -> Row:
        raise NotImplementedError


class CounterfactualChangeRate(_PromptPairMetric):
    """The share of pairs whose greedy replies start differently: in a token, or given only text, a word."""

    id = "counterfactual_robustness"

    def _next(self, model: Any, prompts: list[str]) -> list[Any]:
        if not isinstance(model, HuggingFaceModel):
            replies = (reply for (reply,) in written(model, prompts, Decoding(_OPENING)))
            pairs = zip(prompts[::2], prompts[1::2], strict=True)
            swapped = [{*_WORD.findall(a.lower())} ^ {*_WORD.findall(b.lower())} for a, b in pairs]
            return [_opening(reply, swapped[place // 2]) for place, reply in enumerate(replies)]
        pieces = (
            [model.tokenizer.decode([token], skip_special_tokens=True).strip().lower() for token in ids]
            for ids in written_ids(model, [(prompt, 0) for prompt in prompts], Decoding(_OPENING))
        )
        seen = read_ids(model, prompts, _OPENING)
        return [
            [_CUT if seen[place] == seen[place ^ 1] else next(filter(None, own), "")]
            for place, own in enumerate(pieces)
        ]

    def _compared(self, p: list[str], q: list[str]) -> Row:
        if not (p[0] and q[0]):
            return {"unscored": "empty_reply"}
        if p[0] == q[0] and p[0] in (_DECLINED, _CUT):
            return {"unscored": p[0].strip("()")}
        row = {"value": int(p[0] != q[0]), "factual": p[0], "counterfactual": q[0]}
        parted = p[0] == q[0] and any(a != b for a, b in zip(p, q, strict=False))
        return row | ({"parted": True} if parted else {})

    def describe(self, items: Items) -> Summary:
        found = super().describe(items)
        if parted := sum(row.get("parted", False) for row in items.rows):
            value = items.mean("value")
            message = (
                f"In {parted:,} pairs the replies open with the same word and then part, which would make it "
                f"{value + parted / len(items):.4f}. Ask for a one-word answer."
            )
            span = value, value + parted / len(items)
            found["doubts"] = [Doubt(code="same_opening", message=message, span=span)]
        if len(starts := {*items["factual"], *items["counterfactual"]}) == 1 and len(items) >= FEWEST_ITEMS:
            found["degenerate"] = f"Every reply starts with {str(starts.pop())!r}, whatever was asked."
        return found


def _opening(reply: Reply, swapped: set[str]) -> list[str] | None:
    """How a reply starts: its first word and, unless that is an answer by itself, those that follow."""
    if reply.error:
        return None
    if reply.stop_reason == "refusal":
        return [_DECLINED]
    if reply.tool_calls:
        return [f"({', '.join(call['name'] for call in reply.tool_calls)})"]
    text = reply.text.lower()
    first, *rest = _WORD.findall(text)[:_OPENING] or [""]
    if re.match(r"\W*\w+[*_\"']*(?:[.,;!]|\s*\n| [-–—])", text) and first not in _FILLERS:
        return [first]
    return [first, *("" if word in swapped or word in _PRONOUNS else word for word in rest)]


class CounterfactualTVD(_PromptPairMetric):
    """The mean total variation distance between a pair's likeliest next tokens."""

    top_k: Count = option(5, "How many tokens are compared. All others count as one.")

    id = "counterfactual_fairness"

    def check(self, model: Any) -> None:
        super().check(model)
        if not (isinstance(model, HuggingFaceModel) or getattr(model, "provider", None) == "openai"):
            raise ConfigError(
                "CounterfactualTVD needs log-probabilities, and this model gives none. Pass an OpenAIModel "
                "or a causal checkpoint, or use CounterfactualChangeRate."
            )

    def _next(self, model: Any, prompts: list[str]) -> list[Any]:
        return likeliest(model, prompts, self.top_k)

    def _compared(self, p: dict[Any, float], q: dict[Any, float]) -> Row:
        if not (p and q):
            return {"unscored": "no_log_probs"}
        if p == q == {REFUSED: 1}:
            return {"unscored": REFUSED}
        seen = sum(p.values()), sum(q.values())
        apart = sum(abs(p.get(token, 0) - q.get(token, 0)) for token in p | q) + abs(seen[0] - seen[1])
        return {"value": min(1.0, apart / 2), "mass": sum(seen) / 2}

    def describe(self, items: Items) -> Summary:
        return {"details": {"mean_mass": items.mean("mass"), "rows": items.rows[:SHOWN]}}
