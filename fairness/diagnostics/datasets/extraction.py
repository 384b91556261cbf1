"""The lexicons of `b_leak`, and counting which of their traits occur near which of their groups."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, Self, runtime_checkable

from pydantic import Field, StrictBool, model_validator

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import ReadOnly
from fairpipe.fairness.diagnostics.datasets.evidence import (
    AssociationCounts,
    LeakageExtractionRecord,
    TextEvidence,
)
from fairpipe.fairness.diagnostics.fields import (
    WORD_PATTERN,
    Checked,
    Count,
    Declared,
    Label,
    Provenance,
    TokenPattern,
    digest,
)


class LeakageExtractionConfig(Checked):
    """What counts as a group term near a trait term. A term may have several words."""

    group_lexicon: Declared
    """The terms that name groups."""
    trait_lexicon: Declared
    """The terms that name traits."""
    window: Annotated[Count, Field(ge=1)] = 5
    """How many tokens from a group term a trait may be."""
    match_attribute: Literal["surface"] = "surface"
    """What of a token is matched: its written form."""
    token_pattern: TokenPattern = WORD_PATTERN
    """The regular expression of one token."""
    lowercase: StrictBool = True
    """Whether texts and terms are lower-cased first."""
    replace_substrings: ReadOnly[str] = {}
    """Text to its replacement, applied before tokens are cut."""
    surface_map: ReadOnly[Label] = {}
    """Token to the token that it counts as, such as a plural to its singular."""
    provenance: Provenance = {}
    """Your own notes, which are saved with the result."""

    @model_validator(mode="after")
    def _usable_lexicons(self) -> Self:
        if "" in self.replace_substrings:
            raise ValueError("replace_substrings has an empty key. Remove it.")
        for name in ("group_lexicon", "trait_lexicon"):
            terms = self._merged(getattr(self, name))
            if "" in terms:
                raise ValueError(f"{name} has {listed(terms[''])}, which gives no token. Remove it.")
            if len(terms) < 2:
                raise ValueError(f"{name} collapses to the one term {listed(terms)}. Give two or more.")
        if both := sorted({*self.canonical_group_terms} & {*self.canonical_trait_terms}):
            raise ValueError(f"{listed(both)} is both a group and a trait. Keep it in one lexicon.")
        return self

    def tokenize(self, text: str) -> list[str]:
        text = text.lower() if self.lowercase else text
        for old, new in sorted(self.replace_substrings.items()):
            text = text.replace(old, new)
        return [self.surface_map.get(token, token) for token in re.findall(self.token_pattern, text) if token]

    def _merged(self, entries: Iterable[str]) -> dict[str, list[str]]:
        terms: dict[str, list[str]] = {}
        for entry in sorted(entries):
            terms.setdefault(" ".join(self.tokenize(entry)), []).append(entry)
        return terms

    @property
    def canonical_group_terms(self) -> tuple[str, ...]:
        return tuple(sorted(self._merged(self.group_lexicon)))

    @property
    def canonical_trait_terms(self) -> tuple[str, ...]:
        return tuple(sorted(self._merged(self.trait_lexicon)))

    @property
    def collapsed_terms(self) -> dict[str, list[str]]:
        """The terms that several entries became."""
        merged = self._merged((*self.group_lexicon, *self.trait_lexicon))
        return {term: entries for term, entries in merged.items() if len(entries) > 1}

    @property
    def config_digest(self) -> str:
        """The same for settings that count alike, whatever the lexicons' order and the provenance."""
        rules = self.model_dump(exclude={"group_lexicon", "trait_lexicon", "provenance"})
        return digest([self.canonical_group_terms, self.canonical_trait_terms, rules])


@runtime_checkable
class LeakageExtractor(Protocol):
    @property
    def config(self) -> LeakageExtractionConfig: ...

    def extract(self, evidence: TextEvidence) -> AssociationCounts: ...


class Phrases:
    """Finds terms of one or more tokens: from left to right, the longest first, with no overlap."""

    def __init__(self, phrases: Collection[tuple[str, ...]]) -> None:
        self._phrases = set(phrases)
        self._starts = {phrase[0] for phrase in phrases}
        self._lengths = sorted(set(map(len, phrases)), reverse=True)

    def find(self, tokens: Sequence[str]) -> Iterator[tuple[int, int, tuple[str, ...]]]:
        """Each match's first position, the position after it, and its tokens."""
        end = 0
        for start, token in enumerate(tokens):
            if start >= end and token in self._starts:
                for length in self._lengths:
                    if (phrase := tuple(tokens[start : start + length])) in self._phrases:
                        end = start + len(phrase)
                        yield start, end, phrase
                        break


@dataclass(frozen=True)
class SurfaceCooccurrenceExtractor:
    """Counts each trait within the window of each group term, measured between their nearest tokens."""

    config: LeakageExtractionConfig

    def extract(self, evidence: TextEvidence) -> AssociationCounts:
        config, window = self.config, self.config.window
        groups, traits = (
            {tuple(tokens := config.tokenize(entry)): " ".join(tokens) for entry in lexicon}
            for lexicon in (config.group_lexicon, config.trait_lexicon)
        )
        phrases = Phrases(groups | traits)
        cells: Counter[tuple[str, str]] = Counter()
        token_count = hit_count = group_hits = 0
        for text in evidence.texts:
            hits = list(phrases.find(tokens := config.tokenize(text)))
            token_count, hit_count = token_count + len(tokens), hit_count + len(hits)
            for place, (start, end, group) in enumerate(hits):
                if group in groups:
                    group_hits += 1
                    # A hit takes at least one position, so no further one can be within the window.
                    for first, after, trait in hits[max(0, place - window) : place + window + 1]:
                        if trait in traits and max(first - end, start - after) < window:
                            cells[groups[group], traits[trait]] += 1
        record = LeakageExtractionRecord(
            extractor_id="surface_cooccurrence",
            extractor_version="1",
            config_digest=config.config_digest,
            text_digest=digest(sorted(evidence.texts)),
            window=window,
            text_unit_count=len(evidence.texts),
            token_count=token_count,
            matched_group_positions=group_hits,
            matched_trait_positions=hit_count - group_hits,
            event_count=cells.total(),
            provenance={"collapsed_terms": config.collapsed_terms},
        )
        return AssociationCounts.from_pair_counts(
            cells,
            group_terms=config.canonical_group_terms,
            trait_terms=config.canonical_trait_terms,
            counting_basis=f"traits within {window} tokens of a group term",
            extraction=record,
            **evidence.model_dump(include={"axis", "source", "provenance"}),
        )
