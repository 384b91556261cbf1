"""What is audited, against which references, and by which components."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from fairpipe.fairness.core.errors import listed, suggest
from fairpipe.fairness.core.results import ReadOnly, Word
from fairpipe.fairness.diagnostics.datasets.extraction import LeakageExtractionConfig
from fairpipe.fairness.diagnostics.fields import Categories, Checked, Distinct, Label, Number, Provenance

CONSTRUCTION_SLOTS = ("b_min", "b_equiv", "b_gram", "b_diff_len", "b_diff_dep", "b_frame", "b_opt", "b_temp")
_GAPS = ("score_mean_gap", "score_rate_gap", "score_wasserstein_1_gap")
COMPONENT_NAMES = ("b_rep", "b_leak", *CONSTRUCTION_SLOTS, "score_counterfactual_sensitivity", *_GAPS)
"""In the order of a report's table."""


class TargetKind(Word):
    BENCHMARK_DATASET = "benchmark_dataset"
    GENERATED_OUTPUT = "generated_output"
    SCORE_TABLE = "score_table"
    AGGREGATE_STATISTICS = "aggregate_statistics"


class DesignStance(Word):
    POPULATION_PROXY = "population_proxy"
    STRESS_TEST = "stress_test"


class ReferencePurpose(Word):
    POPULATION = "population"
    DESIGN_TARGET = "design_target"
    PROXY = "proxy"


class ReferenceDistribution(Checked):
    """The shares that an axis ought to have, and who says so. A reference is never guessed."""

    axis: Label
    """The axis that the shares are of."""
    probabilities: Categories[Annotated[Number, Field(ge=0)]]
    """Category to its share. The shares sum to 1."""
    source: Label
    """Who gives these shares."""
    purpose: ReferencePurpose
    """Whether they are a population's, a design's target or a stand-in."""
    population: Label
    """Whom or what they describe."""
    geography: Label | None = None
    """Where they hold."""
    period: Label | None = None
    """When they held."""
    provenance: Provenance = {}
    """Your own notes, which are saved with the result."""
    _input_sum: float = 1.0

    def model_post_init(self, context: Any) -> None:
        given = self.probabilities
        self._input_sum = total = math.fsum(given.values()) if max(given.values()) < 1e300 else math.inf
        if abs(total - 1) > 1e-9:
            raise ValueError(f"the probabilities sum to {total:.12g}. Give shares that sum to 1.")
        if total != 1:
            shares = {category: share / total for category, share in given.items()}
            largest = max(shares, key=shares.__getitem__)
            shares[largest] = 1 - math.fsum(share for key, share in shares.items() if key != largest)
            self.__dict__["probabilities"] = type(given)(shares)

    @property
    def input_probability_sum(self) -> float:
        return self._input_sum


class ComponentOverride(Checked):
    """The caller's own reason why a component should have no value. Nothing can force one to be ready."""

    component: Label
    """The component that gets no value."""
    status: Literal["blocked", "not_applicable"]
    """The status that it gets instead."""
    reason: Label
    """Why, in a sentence for the report."""
    declared_reason_code: Label
    """Your own code for the reason."""
    provenance: Provenance = {}
    """Your own notes, which are saved with the result."""


_NAMED_BY = {"references": "axis", "component_overrides": "component"}


class DatasetAuditSpec(Checked):
    """The declarations that a dataset or scorer audit is read under. `audit_dataset` has an example.

    Args:
        target_name: The name of what is audited.
        target_kind: `benchmark_dataset` for a dataset's components, and `score_table` for a scorer's.
        task_family: The kind of task that it is for.
        design_stance: `population_proxy`, or `stress_test`, which warns that imbalance may be intended.
        references: Axis to the shares that `b_rep` compares with.
        requested_components: The names of what to measure.
        protected_axes: If given, the only axes that may be audited.
        leakage_extraction: The terms that `b_leak` counts in texts.
        component_overrides: Component to your own reason why it should have no value.
    """

    target_name: Label
    target_kind: TargetKind
    task_family: Label
    design_stance: DesignStance
    references: ReadOnly[ReferenceDistribution] = {}
    requested_components: Annotated[Distinct, Field(min_length=1)] = ("b_rep",)
    protected_axes: Distinct = ()
    leakage_extraction: LeakageExtractionConfig | None = None
    component_overrides: ReadOnly[ComponentOverride] = {}

    @field_validator(*_NAMED_BY, mode="before")
    @classmethod
    def _named_by_key(cls, entries: Any, info: ValidationInfo) -> Any:
        """In YAML, an entry need not repeat its key."""
        if not isinstance(entries, Mapping):
            return entries
        name = _NAMED_BY[str(info.field_name)]
        return {key: {name: key, **one} if isinstance(one, Mapping) else one for key, one in entries.items()}

    @field_validator("requested_components")
    @classmethod
    def _known_components(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name == "b_constr":
                raise ValueError(
                    "'b_constr' names the construction vector, which has no total. "
                    f"Request its slots: {listed(CONSTRUCTION_SLOTS)}."
                )
            if name not in COMPONENT_NAMES:
                raise ValueError(f"there is no component {name!r}. {suggest(name, COMPONENT_NAMES)}")
        return names

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for field, name in _NAMED_BY.items():
            for key, entry in getattr(self, field).items():
                if (own := getattr(entry, name)) != key:
                    raise ValueError(f"{field}[{key!r}] has the {name} {own!r}. Make the two the same.")
        if self.protected_axes and (left := [a for a in self.references if a not in self.protected_axes]):
            raise ValueError(f"protected_axes lacks {listed(left)}, which has a reference. Add it.")
        if left := [name for name in self.component_overrides if name not in self.requested_components]:
            raise ValueError(f"{listed(left)} is overridden but not requested. Request it, or remove it.")
        return self
