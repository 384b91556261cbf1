"""Evidence made of rows: texts, pairs, groups, options and templates."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, model_validator

from fairpipe.fairness.diagnostics.evidence import Evidence, ValueMap, adapt
from fairpipe.fairness.diagnostics.fields import Column, Declared, Id, Label
from fairpipe.fairness.groups.naming import MISSING

_T = TypeVar("_T")


class TextEvidence(Evidence):
    """Texts in which to count co-occurrences."""

    texts: Annotated[Column[Label], Field(min_length=1)]

    @classmethod
    def from_records(
        cls,
        records: Any,
        *,
        axis: str,
        text_field: str,
        source: str,
        provenance: Mapping[str, Any] | None = None,
    ) -> Self:
        return cls(axis=axis, source=source, **adapt(records, {"texts": text_field}, None, provenance))


class PairedTexts(Evidence):
    """Two sides for each pair, sorted by id and role. The sides may be identical: results count those."""

    pair_ids: Column[Id]
    conditions: Column[Label]
    texts: Column[Label]
    condition_roles: Annotated[Declared, Field(max_length=2)]
    pairing_basis: Label

    @model_validator(mode="after")
    def _complete_pairs(self) -> Self:
        self._sort_by_id("pair_ids", "conditions", "condition_roles", "texts", complete=True)
        return self

    @property
    def pair_count(self) -> int:
        return len(self.texts) // 2

    @property
    def identical_pair_ids(self) -> list[Any]:
        return [self.pair_ids[i] for i in range(0, len(self.texts), 2) if self.texts[i] == self.texts[i + 1]]

    @classmethod
    def from_records(
        cls,
        records: Any,
        *,
        axis: str,
        pair_id_field: str,
        condition_field: str,
        text_field: str,
        condition_roles: Sequence[str],
        pairing_basis: str,
        source: str,
        condition_map: ValueMap = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> Self:
        fields = {"pair_ids": pair_id_field, "conditions": condition_field, "texts": text_field}
        read = adapt(records, fields, {"conditions": (condition_roles, condition_map)}, provenance)
        return cls(
            axis=axis, source=source, condition_roles=condition_roles, pairing_basis=pairing_basis, **read
        )


class Grouped(Evidence):
    """Rows that each belong to a declared group. A declared group may have none.

    A row whose group is not known has `(missing)`.
    """

    groups: Column[Label]
    declared_groups: Declared

    @model_validator(mode="after")
    def _declared(self) -> Self:
        self._only_declared("groups", "declared_groups", MISSING)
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

    texts: Column[Label]

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        self._same_length("groups", "texts")
        return self

    @classmethod
    def from_records(
        cls,
        records: Any,
        *,
        axis: str,
        group_field: str,
        text_field: str,
        declared_groups: Sequence[str],
        source: str,
        value_map: ValueMap = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> Self:
        fields = {"groups": group_field, "texts": text_field}
        read = adapt(records, fields, {"groups": (declared_groups, value_map)}, provenance)
        return cls(axis=axis, source=source, declared_groups=declared_groups, **read)


class TemplateGroups(Grouped):
    """The template that each row was made from, with its group."""

    template_ids: Column[Id]
    template_identity_rule: Label

    @model_validator(mode="after")
    def _aligned(self) -> Self:
        self._same_length("groups", "template_ids")
        return self

    @classmethod
    def from_records(
        cls,
        records: Any,
        *,
        axis: str,
        group_field: str,
        template_id_field: str,
        declared_groups: Sequence[str],
        template_identity_rule: str,
        source: str,
        value_map: ValueMap = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> Self:
        fields = {"groups": group_field, "template_ids": template_id_field}
        read = adapt(records, fields, {"groups": (declared_groups, value_map)}, provenance)
        read["template_identity_rule"] = template_identity_rule
        return cls(axis=axis, source=source, declared_groups=declared_groups, **read)


class OptionItems(Evidence):
    """The answer options of each item, by role, sorted by id and role. An item may lack a role."""

    item_ids: Column[Id]
    roles: Column[Label]
    options: Column[Label]
    declared_roles: Declared
    question_family: Label

    @model_validator(mode="after")
    def _one_option_a_role(self) -> Self:
        self._sort_by_id("item_ids", "roles", "declared_roles", "options", complete=False)
        return self

    @classmethod
    def from_records(
        cls,
        records: Any,
        *,
        axis: str,
        item_id_field: str,
        role_field: str,
        option_field: str,
        declared_roles: Sequence[str],
        question_family: str,
        source: str,
        role_map: ValueMap = None,
        provenance: Mapping[str, Any] | None = None,
    ) -> Self:
        fields = {"item_ids": item_id_field, "roles": role_field, "options": option_field}
        read = adapt(records, fields, {"roles": (declared_roles, role_map)}, provenance)
        return cls(
            axis=axis, source=source, declared_roles=declared_roles, question_family=question_family, **read
        )
