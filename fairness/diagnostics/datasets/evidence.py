"""A dataset's evidence: counts, texts, pairs, groups, options and templates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import Field, model_validator

from fairpipe.fairness.core.errors import ConfigError, DataError, InputError, listed
from fairpipe.fairness.core.results import ReadOnly
from fairpipe.fairness.diagnostics.evidence import Evidence, LabelKeywords
from fairpipe.fairness.diagnostics.fields import (
    Categories,
    Checked,
    Column,
    Count,
    Declared,
    Id,
    Label,
    Provenance,
    repeats,
)
from fairpipe.fairness.groups.naming import MISSING

_T = TypeVar("_T")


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
        rows = [(f"counts[{group!r}]", {*row}, self.trait_terms) for group, row in self.counts.items()]
        for place, given, declared in [("counts", {*self.counts}, self.group_terms), *rows]:
            if extra := sorted(given - {*declared}):
                raise ValueError(f"{place} has {listed(extra)}, which is not a declared term. Declare it.")
            if left := sorted({*declared} - given):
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


class TextEvidence(Evidence):
    """`texts` in which to count co-occurrences."""

    columns = ("texts",)

    texts: Annotated[Column[Label], Field(min_length=1)]


class PairedTexts(Evidence):
    """Two sides for each pair, sorted by id and role. The sides may be identical: results count those."""

    columns = ("pair_ids", "conditions", "texts")
    labelled = {"conditions": LabelKeywords("condition_roles", "condition_map")}

    pair_ids: Column[Id]
    conditions: Column[Label]
    """Each row's side: one of the two `condition_roles`."""
    texts: Column[Label]
    condition_roles: Annotated[Declared, Field(max_length=2)]
    pairing_basis: Label
    """What the two sides differ in, in words."""

    @model_validator(mode="after")
    def _complete_pairs(self) -> Self:
        self._sort_by_id(complete=True)
        return self


class Grouped(Evidence):
    """Rows that each belong to a declared group, or to `(missing)`. A declared group may have none."""

    labelled = {"groups": LabelKeywords("declared_groups")}

    groups: Column[Label]
    declared_groups: Declared

    @model_validator(mode="after")
    def _declared(self) -> Self:
        self._only_declared(MISSING)
        self._same_length()
        return self

    def by_group(self, values: Sequence[_T]) -> dict[str, list[_T]]:
        """One value a row, gathered under the sorted groups, and then under `MISSING` if it occurs."""
        found: dict[str, list[_T]] = {group: [] for group in sorted(self.declared_groups)}
        for group, value in zip(self.groups, values, strict=True):
            found.setdefault(group, []).append(value)
        return found

    @property
    def group_sample_counts(self) -> dict[str, int]:
        return {group: len(rows) for group, rows in self.by_group(self.groups).items() if group != MISSING}


class GroupedTexts(Grouped):
    """A text a row, with its group."""

    columns = ("groups", "texts")

    texts: Column[Label]


class TemplateGroups(Grouped):
    """The template that each row was made from, with its group."""

    columns = ("groups", "template_ids")

    template_ids: Column[Id]
    template_identity_rule: Label
    """When two rows count as one template, in words."""


class OptionItems(Evidence):
    """The answer options of each item, by role, sorted by id and role. An item may lack a role."""

    columns = ("item_ids", "roles", "options")
    labelled = {"roles": LabelKeywords("declared_roles", "role_map")}

    item_ids: Column[Id]
    roles: Column[Label]
    options: Column[Label]
    declared_roles: Declared
    question_family: Label
    """The kind of question, in words."""

    @model_validator(mode="after")
    def _one_option_a_role(self) -> Self:
        self._sort_by_id(complete=False)
        return self


class DatasetEvidence(Checked):
    """The views of one dataset, each keyed by axis."""

    error: ClassVar[type[InputError]] = DataError

    target_name: Label
    representation: ReadOnly[RepresentationEvidence] = {}
    association_counts: ReadOnly[AssociationCounts] = {}
    texts: ReadOnly[TextEvidence] = {}
    paired_texts: ReadOnly[PairedTexts] = {}
    grouped_texts: ReadOnly[GroupedTexts] = {}
    option_items: ReadOnly[OptionItems] = {}
    template_groups: ReadOnly[TemplateGroups] = {}
    provenance: Provenance = {}

    def views(self) -> list[tuple[str, str, Evidence]]:
        """Each view, after its name and its axis."""
        views = ((name, value) for name, value in self if name not in ("target_name", "provenance"))
        return [(name, axis, view) for name, by_axis in views for axis, view in by_axis.items()]

    @model_validator(mode="after")
    def _keyed_by_axis(self) -> Self:
        if not self.views():
            raise ValueError("there is no view. Supply at least one, such as representation or texts.")
        for name, axis, view in self.views():
            if view.axis != axis:
                raise ValueError(f"{name}[{axis!r}] has the axis {view.axis!r}. Make the two the same.")
        return self
