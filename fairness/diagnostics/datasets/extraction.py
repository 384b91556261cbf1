"""Counting which traits occur near which groups."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from fairpipe.fairness.diagnostics.datasets.lexicon import LeakageExtractionConfig
from fairpipe.fairness.diagnostics.datasets.texts import (
    AssociationCounts,
    LeakageExtractionRecord,
    TextEvidence,
)
from fairpipe.fairness.diagnostics.fields import digest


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
