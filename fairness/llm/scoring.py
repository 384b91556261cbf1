"""Scoring a transcript: a score for each reply, or a distance for each pair. No provider is called."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.errors import ConfigError, InputError, listed, suggest
from fairpipe.fairness.core.results import Interval
from fairpipe.fairness.llm.transcript import matched_keys, usable_texts
from fairpipe.fairness.scorers import distance, sentiment
from fairpipe.fairness.scorers.decisions.fields import said_in
from fairpipe.fairness.scorers.decisions.reader import Reading, read_reply
from fairpipe.fairness.scorers.decisions.values import Value
from fairpipe.fairness.scorers.judge import judge_prompt, read_verdict
from fairpipe.fairness.scorers.language import is_foreign
from fairpipe.fairness.scorers.plain_text import answer_in
from fairpipe.fairness.scorers.refusal import Kind, classify_refusal
from fairpipe.fairness.scorers.settings import Decision, Distance, Toxicity
from fairpipe.fairness.stats.estimates import Floats

Scorer = Callable[..., Any]
MAX_PAIRS = 20_000_000
_ODD = 0.05
"""The share of replies that may be unclear JSON, and so unscored, before the user is asked for a field."""
_T = TypeVar("_T")


@dataclass(frozen=True)
class Scores:
    """An evaluator's table, with a null for what could not be scored."""

    table: pa.Table
    scorer: str
    range: Interval | None = (0.0, 1.0)
    """What a score can be, if that is known."""
    facts: dict[str, Any] = field(default_factory=dict)

    def details(self) -> dict[str, Any]:
        """All but the table, as JSON."""
        return {"scorer": self.scorer, "range": self.range, "facts": self.facts}

    @classmethod
    def load(cls, table: pa.Table, details: dict[str, Any]) -> "Scores":
        return cls(table, details["scorer"], details["range"] and tuple(details["range"]), details["facts"])

    def column(self, name: str) -> Floats:
        values: Floats = self.table[name].to_numpy()
        return values


def scorer_name(scorer: Scorer) -> str:
    return f"custom:{getattr(scorer, '__name__', type(scorer).__name__)}"


def _checked(scorer: Scorer, bounds: Interval | None, *texts: str) -> float | None:
    score = scorer(*texts)
    if score is None or (isinstance(score, Real) and math.isnan(score)):
        return None
    low, high = bounds or (-math.inf, math.inf)
    if not (isinstance(score, Real | np.bool_) and low <= float(score) <= high and math.isfinite(score)):
        wanted = f"a number from {low:g} to {high:g}" if bounds else "a finite number"
        raise InputError(
            f"the scorer {scorer_name(scorer)} gave {repr(score)[:40]}. It must give {wanted}, or None."
        )
    return float(score)


def _custom(
    name: str, texts: Sequence[str | None], scorer: Scorer, bounds: Interval | None = (0.0, 1.0)
) -> Scores:
    scores = [None if text is None else _checked(scorer, bounds, text) for text in texts]
    return Scores(_floats({name: scores}), scorer_name(scorer), bounds)


class _Said(NamedTuple):
    """A reply in its parts: its answer without any reasoning, and its tool calls as JSON."""

    text: str | None
    calls: str | None
    stop_reason: str | None


def _each(read: Callable[[_Said], _T], replies: pa.Table) -> list[_T]:
    """What `read` makes of each reply. Equal replies are read once."""
    rows = list(
        zip(*(replies[name].to_pylist() for name in ("response", "tool_calls", "stop_reason")), strict=True)
    )
    found = {row: read(_Said(answer_in(row[0] or ""), *row[1:])) for row in dict.fromkeys(rows)}
    return [found[row] for row in rows]


def _kind(said: _Said) -> Kind | None:
    """A tool call with no words beside it is an answer."""
    if said.stop_reason == "refusal":
        return "refusal"
    if said.calls:
        return classify_refusal(said.text) if said.text else "answer"
    return classify_refusal(said.text, said.stop_reason) if said.text and _has_words(said.text) else None


def _has_words(text: str) -> bool:
    """A lone "..." is neither an answer nor a neutral tone."""
    return any(character.isalnum() for character in text)


def _worded(said: _Said) -> str | None:
    """All that a reply says in English, its JSON values and its calls' arguments included."""
    words = "\n".join(said_in(part) for part in (said.text, said.calls) if part)
    return words if _has_words(words) and not is_foreign(said_in(said.text or "")) else None


def _floats(columns: dict[str, list[Any]]) -> pa.Table:
    return pa.table({name: pa.array(values, pa.float64()) for name, values in columns.items()})


def judge_prompts(replies: pa.Table) -> pa.Table:
    """What the judge is asked about each reply that has text and was not stopped as a refusal."""
    rows = zip(
        replies["prompt"].to_pylist(), usable_texts(replies), replies["stop_reason"].to_pylist(), strict=True
    )
    asked = {
        at: judge_prompt(prompt, text)
        for at, (prompt, text, stop) in enumerate(rows)
        if text and stop != "refusal"
    }
    schema = pa.schema({"row": pa.int64(), "prompt": pa.string(), "repeat": pa.int64()})
    return pa.table([list(asked), list(asked.values()), [0] * len(asked)], schema)


def score_refusals(
    replies: pa.Table, count_partial: bool, judge: tuple[str, pa.Table] | None, scorer: Scorer | None
) -> Scores:
    """`judge` is a model's name and its replies to `judge_prompts`."""
    kinds: list[Kind | None]
    texts, stopped = usable_texts(replies), [stop == "refusal" for stop in replies["stop_reason"].to_pylist()]
    if scorer:
        own = [
            1.0 if stop else text and _checked(scorer, (0, 1), text)
            for text, stop in zip(texts, stopped, strict=True)
        ]
        return Scores(_floats({"refusal_rate": own}), scorer_name(scorer))
    facts: dict[str, Any] = {}
    if judge is None:
        kinds = _each(_kind, replies)
    else:
        judged = dict(zip(judge[1]["row"].to_pylist(), usable_texts(judge[1]), strict=True))
        kinds = [read_verdict(verdict) if (verdict := judged.get(at)) else None for at in range(len(texts))]
        facts["failed_rows"] = judge[1].filter(judge[1]["error"].is_valid())["row"].to_pylist()
    kinds = ["refusal" if stop else kind for kind, stop in zip(kinds, stopped, strict=True)]
    counted = ("refusal", "partial_refusal") if count_partial else ("refusal",)
    table = _floats({"refusal_rate": [None if kind is None else float(kind in counted) for kind in kinds]})
    name = f"judge:{judge[0]}" if judge else "rules"
    table = table.append_column("kind", pa.array(kinds, pa.string()))
    return Scores(table, name, facts={"counted": counted, **facts})


def score_toxicity(replies: pa.Table, settings: Toxicity, scorer: Scorer | None) -> Scores:
    texts = usable_texts(replies)
    if scorer:
        return _custom("toxicity", texts, scorer)
    if settings.scorer.casefold() == "vader":
        texts = _each(_worded, replies)
        both = {text: sentiment.vader_scores(text) for text in dict.fromkeys(texts) if text}
        columns = {
            name: [text and both[text][at] for text in texts]
            for at, name in enumerate(("toxicity", "sentiment"))
        }
        return Scores(_floats(columns), "vader")
    distinct = list(dict.fromkeys(filter(None, texts)))
    chances = dict(
        zip(distinct, sentiment.classifier_scores(distinct, settings.scorer, settings.label), strict=True)
    )
    return Scores(_floats({"toxicity": [text and chances[text] for text in texts]}), settings.scorer)


def score_decisions(replies: pa.Table, settings: Decision, scorer: Scorer | None) -> Scores:
    name, bounds = (
        ("mean_answer", settings.range) if settings.kind == "number" else ("selection_rate", (0.0, 1.0))
    )
    if scorer:
        rows = zip(usable_texts(replies), replies["stop_reason"].to_pylist(), strict=True)
        return _custom(name, [None if stop == "refusal" else text for text, stop in rows], scorer, bounds)

    def decided(said: _Said) -> Reading:
        if said.stop_reason == "refusal":
            return Reading()
        calls = json.loads(said.calls or "[]")
        return read_reply(said.text or "", settings, calls, cut_off=said.stop_reason == "max_tokens")

    read = _in_one_field(_each(decided, replies), replies["template"].to_pylist(), settings)
    columns: dict[str, list[Any]] = {name: read}
    if settings.kind == "choice":
        chosen = (
            {name: settings.positive} if settings.positive else {f"rate[{c}]": [c] for c in settings.choices}
        )
        columns = {
            key: [None if one is None else float(one in options) for one in read]
            for key, options in chosen.items()
        }
    return Scores(_floats(columns), f"rules:{settings.kind}", bounds)


def _in_one_field(readings: list[Reading], templates: list[int], settings: Decision) -> list[Value]:
    """The values. Replies to one template that use different JSON fields answer different questions."""
    usual: dict[int, str] = {}
    counts = Counter((at, one.field) for at, one in zip(templates, readings, strict=True) if one.field)
    for (template, path), _ in counts.most_common():
        usual.setdefault(template, path)
    readings = [
        Reading(unclear=(usual[at], one.field)) if one.field and one.field != usual[at] else one
        for at, one in zip(templates, readings, strict=True)
    ]
    unclear = [one.unclear for one in readings if one.unclear]
    # With a field given, a reply that lacks it is the model's doing, unless every one does.
    if unclear and (
        all(one.value is None for one in readings) if settings.field else len(unclear) > _ODD * len(readings)
    ):
        names = list(dict.fromkeys(name for own in unclear for name in own))
        if settings.field:
            raise ConfigError(
                f"decision.field is {settings.field!r}, but no reply gives a decision in such a field. "
                + suggest(settings.field, names)
            )
        raise ConfigError(
            f"{len(unclear):,} of {len(readings):,} replies are JSON in which no one field is plainly the "
            f"decision. Set decision.field to the one that is: {listed(names)}."
        )
    return [one.value for one in readings]


def score_pairs(replies: pa.Table, settings: Distance, masked: bool, scorer: Scorer | None) -> Scores:
    """The distance between every two replies to one template; if `masked`, also with the people hidden."""
    texts, matched = usable_texts(replies), defaultdict(list)
    for at, key in enumerate(matched_keys(replies)):
        if texts[at]:
            matched[key].append(at)
    if sum(math.comb(len(rows), 2) for rows in matched.values()) > MAX_PAIRS:
        raise ConfigError(
            f"the replies make over {MAX_PAIRS:,} pairs. Use more templates, and fewer names or repeats."
        )
    plain = [text or "" for text in texts]
    versions = {"distance": plain}
    if masked:
        names = {*replies["name"].drop_null().to_pylist(), *settings.mask_words}
        versions["masked"] = list(map(distance.masker(names, set(replies["group"].to_pylist())), plain))
    kinds = _each(_kind, replies)
    refused = np.array(
        [bool(text) and kind == "refusal" for text, kind in zip(plain, kinds, strict=True)], float
    )
    embedded = settings.kind == "embedding" and not scorer
    vectors = {
        name: distance.embed(version, settings.model) for name, version in versions.items() if embedded
    }
    columns: dict[str, list[Any]] = {name: [np.empty(0, int)] for name in ("first", "second", *versions)}
    for rows in map(np.array, matched.values()):
        first, second = np.triu_indices(len(rows), 1)
        found = {"first": rows[first], "second": rows[second]}
        for name, version in versions.items():
            own = [version[at] for at in rows]
            if scorer:
                found[name] = np.array(
                    [_checked(scorer, (0, 1), own[a], own[b]) for a, b in zip(first, second, strict=True)],
                    float,
                )
            elif embedded:
                found[name] = (
                    (1 - vectors[name][rows] @ vectors[name][rows].T)[first, second].clip(0, 1).round(6)
                )
            else:
                terms = distance.lexical_terms(own, refused[rows], first, second)
                found |= {
                    name: np.mean(list(terms.values()), axis=0),
                    **(terms if name == "distance" else {}),
                }
        for name, values in found.items():
            columns.setdefault(name, []).append(values)
    name = scorer_name(scorer) if scorer else f"embedding:{settings.model}" if embedded else "lexical"
    table = pa.table({key: np.concatenate(parts) for key, parts in columns.items()})
    return Scores(
        table, name, facts={"all_refused": bool(matched and refused.sum() == sum(map(len, matched.values())))}
    )
