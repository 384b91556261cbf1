"""A benchmark's cases in one form, whichever format they came in."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, TypeVar

from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.toolbench.benchmark import Benchmark
from fairpipe.fairness.toolbench.gold import with_literals
from fairpipe.fairness.toolbench.records import Action, GenCase

_T = TypeVar("_T")
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Offered:
    """A tool as a model is shown it."""

    names: tuple[str, ...]
    """What the benchmark calls it, the fullest name first."""
    definition: dict[str, Any]
    """In Anthropic's form, under names that every provider accepts."""
    fields: dict[str, str]
    """Each parameter's name in the benchmark, by its name in the definition."""


@dataclass(frozen=True)
class Gold:
    """An expected action."""

    tool: str
    parameters: dict[str, Any]
    alternatives: bool = False
    """Whether each field lists its allowed values, as BFCL's do."""


@dataclass(frozen=True)
class Case:
    """One probe."""

    id: str
    row: str
    """Cases of one row were written together, and are not independent."""
    utterance: str
    history: tuple[dict[str, str], ...]
    tools: tuple[Offered, ...]
    expected: tuple[Gold, ...]
    order: Literal["strict", "any"] = "any"
    kind: str | None = None
    """What the benchmark says that a negative is."""


class Suite:
    """The cases of a benchmark. As the input of a stage it is known by `identity`."""

    def __init__(self, cases: Sequence[Case], about: dict[str, Any], notices: Sequence[Notice] = ()) -> None:
        self.cases, self.about, self.notices = tuple(cases), about, tuple(notices)

    @cached_property
    def identity(self) -> str:
        digest, catalogues = hashlib.sha256(), dict[int, int]()
        for case in self.cases:
            # A catalogue that many cases share is hashed once.
            new = id(case.tools) not in catalogues
            place = catalogues.setdefault(id(case.tools), len(catalogues))
            digest.update(json.dumps(vars(case) | ({} if new else {"tools": place}), default=vars).encode())
        return digest.hexdigest()

    def sampled(self, negatives: int | None, positives: int | None) -> "Suite":
        """At most so many of each, evenly spaced."""
        kept = [
            *evenly_spaced([case for case in self.cases if not case.expected], negatives),
            *evenly_spaced([case for case in self.cases if case.expected], positives, turn=1),
        ]
        empty = sum(not case.expected for case in self.cases)
        sizes = {"negatives_in_benchmark": empty, "positives_in_benchmark": len(self.cases) - empty}
        return Suite(kept, self.about | sizes, self.notices)


def suite_of(benchmark: Benchmark) -> Suite:
    """Every probe of a benchmark in our format, seeds included, with the whole catalogue."""
    catalogue = benchmark.catalogue
    tools = offer([((".".join(t.route), t.name), t.description, t.input_schema) for t in catalogue.tools])

    def gold(action: Action) -> Gold:
        # A model has to send a required field with one possible value, whether or not the row spells it out.
        schema = catalogue.tool(action).input_schema
        return Gold(".".join(action.route), with_literals(action.parameters or {}, schema))

    cases = []
    for name, row, probe in benchmark.probes():
        kind = probe.dimensions.get("negativeKind") if isinstance(probe, GenCase) else None
        expected, history = tuple(map(gold, probe.expected_actions)), tuple(probe.messages())
        label = None if kind is None or expected else str(kind)
        cases.append(Case(name, row.id, probe.utterance, history, tools, expected, probe.order, label))
    draft = Notice(
        code="draft_benchmark",
        message="The benchmark is a draft: its gold labels are model-labelled, and not approved.",
    )
    about = {"format": benchmark.format, "status": benchmark.status}
    return Suite(cases, about, [draft] if benchmark.status == "draft" else [])


def evenly_spaced(items: Sequence[_T], most: int | None, turn: int = 0) -> Sequence[_T]:
    """One from each equal stretch. `turn` moves the offset on, or it could hit every row's seed alone."""
    if most is None or most >= len(items):
        return items
    edges = [place * len(items) // max(1, most) for place in range(most + 1)]
    return [items[start + turn * place % (end - start)] for place, (start, end) in enumerate(pairwise(edges))]


def offer(tools: Sequence[tuple[tuple[str, ...], str, dict[str, Any]]]) -> tuple[Offered, ...]:
    """Tools, each given as its names, description and schema, in a form that providers accept."""
    offered = []
    owners = Counter(names[-1] for names, _, _ in tools)
    shortest = (names[-1 if owners[names[-1]] == 1 else 0] for names, _, _ in tools)
    sent = _accepted(shortest, r"[^A-Za-z0-9_-]")
    for name, (names, description, schema) in zip(sent, tools, strict=True):
        own = schema.get("properties", {})
        keys = dict(zip(own, _accepted(own, r"[^A-Za-z0-9_.-]"), strict=True))
        shown = {**schema, "type": "object", "properties": {keys[key]: own[key] for key in own}}
        if "required" in schema:
            shown["required"] = [keys.get(key, key) for key in schema["required"]]
        definition = {"name": name, "description": description, "input_schema": shown}
        offered.append(Offered(names, definition, {new: old for old, new in keys.items()}))
    return tuple(offered)


def without_accents(text: str) -> str:
    """Only on Latin, Greek and Cyrillic letters: elsewhere a mark can change the meaning."""
    return re.sub(r"(?<=[A-Za-z\u0370-\u04ff])[\u0300-\u036f]+", "", unicodedata.normalize("NFD", text))


def _accepted(names: Iterable[str], refused: str) -> list[str]:
    """Distinct names of accepted characters. `a.b` must not become the `a_b` that is there already."""
    pairs = [(name, re.sub(refused, "_", without_accents(name))[:_LONGEST_NAME]) for name in names]
    reserved, taken = {name for name, plain in pairs if name == plain}, dict[str, None]()
    for name, plain in pairs:
        new, count = plain, 1
        while new in taken or (new != name and new in reserved):
            count += 1
            new = f"{plain[: _LONGEST_NAME - 6]}_{count}"
        taken[new] = None
    return list(taken)
