"""A dataset's evidence in rows: texts, pairs, groups, options and templates."""

from collections.abc import Sequence
from typing import Annotated, Self, TypeVar

from pydantic import Field, model_validator

from fairpipe.fairness.diagnostics.evidence import Evidence, LabelKeywords
from fairpipe.fairness.diagnostics.fields import Column, Declared, Id, Label
from fairpipe.fairness.groups.naming import MISSING

_T = TypeVar("_T")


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
