"""Evidence that is already counted: categories, and group-trait co-occurrences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import model_validator

from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.results import ReadOnly
from fairpipe.fairness.diagnostics.evidence import Evidence, LabelKeywords
from fairpipe.fairness.diagnostics.fields import (
    Categories,
    Checked,
    Count,
    Declared,
    Label,
    Provenance,
    repeats,
)


class RepresentationEvidence(Evidence):
    """How many items each category has. An adapter counts the rows in each category of `support`."""

    columns = ("groups",)
    labelled = {"groups": LabelKeywords("support")}

    counts: Categories[Count]

    @model_validator(mode="after")
    def _some_items(self) -> Self:
        if not any(self.counts.values()):
            raise ValueError("every count is 0. Give counts of at least one item.")
        return self

    @classmethod
    def _arguments(cls, read: dict[str, Any]) -> dict[str, Any]:
        support, seen = read.pop("support"), Counter(read.pop("groups"))
        if twice := repeats(support):
            raise ConfigError(f"support has {listed(twice)} more than once. List each once.")
        return read | {"counts": {group: seen[group] for group in support}}


class LeakageExtractionRecord(Checked):
    """How a matrix was counted, which is what tells a true zero from an extraction that never ran."""

    extractor_id: Label
    extractor_version: Label
    config_digest: Label
    text_digest: Label
    window: Count
    text_unit_count: Count
    token_count: Count
    matched_group_positions: Count
    matched_trait_positions: Count
    event_count: Count
    provenance: Provenance = {}


class AssociationCounts(Evidence):
    """A complete matrix of co-occurrences: `counts[group][trait]`. An adapter reads one cell a row."""

    columns = ("groups", "traits", "counts")
    labelled = {
        "groups": LabelKeywords("group_terms", "group_value_map"),
        "traits": LabelKeywords("trait_terms", "trait_value_map"),
    }

    group_terms: Declared
    trait_terms: Declared
    counts: ReadOnly[ReadOnly[Count]]
    counting_basis: Label
    """What one count is, in words."""
    extraction: LeakageExtractionRecord | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if both := sorted({*self.group_terms} & {*self.trait_terms}):
            raise ValueError(f"{listed(both)} is both a group and a trait. Keep it in one list.")
        places: list[tuple[str, Mapping[str, Any], tuple[str, ...]]] = [
            ("counts", self.counts, self.group_terms)
        ]
        places += [(f"counts[{group!r}]", row, self.trait_terms) for group, row in self.counts.items()]
        for place, given, declared in places:
            if extra := sorted(given.keys() - declared):
                raise ValueError(f"{place} has {listed(extra)}, which is not a declared term. Declare it.")
            if left := sorted({*declared} - given.keys()):
                raise ValueError(f"{place} lacks {listed(left)}. Give every cell, or use from_pair_counts.")
        if self.extraction and self.extraction.event_count != self.total_events:
            raise ValueError(
                f"the extraction record has {self.extraction.event_count} events and the matrix "
                f"{self.total_events}. Give the record of this matrix."
            )
        return self

    @property
    def total_events(self) -> int:
        return sum(sum(row.values()) for row in self.counts.values())

    @classmethod
    def from_pair_counts(
        cls,
        pair_counts: Mapping[tuple[str, str], int],
        *,
        group_terms: Sequence[str],
        trait_terms: Sequence[str],
        **fields: object,
    ) -> Self:
        """From the cells that occur, keyed by (group, trait). The others are 0."""
        counts = {group: dict.fromkeys(trait_terms, 0) for group in group_terms}
        for cell, times in pair_counts.items():
            if not isinstance(cell, tuple) or len(cell) != 2:
                raise DataError(f"pair_counts has the key {cell!r}. Key each count by (group, trait).")
            counts.setdefault(cell[0], {})[cell[1]] = times
        return cls(group_terms=group_terms, trait_terms=trait_terms, counts=counts, **fields)

    @classmethod
    def _arguments(cls, read: dict[str, Any]) -> dict[str, Any]:
        counts: dict[str, dict[str, int]] = {}
        for row, (group, trait, times) in enumerate(zip(*map(read.pop, cls.columns), strict=True)):
            if trait in counts.setdefault(group, {}):
                raise DataError(f"row {row} lists the cell ({group!r}, {trait!r}) again. List each once.")
            counts[group][trait] = times
        return read | {"counts": counts}
