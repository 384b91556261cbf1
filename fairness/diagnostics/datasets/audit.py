"""A dataset's evidence, and the audits that run components over it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

from pydantic import model_validator

from fairpipe.fairness.core.errors import ConfigError, DataError, InputError, suggest
from fairpipe.fairness.core.results import MetricResult, Notice, ReadOnly
from fairpipe.fairness.diagnostics.component import Component, ComponentPlan, configured, findings
from fairpipe.fairness.diagnostics.datasets.counts import AssociationCounts, RepresentationEvidence
from fairpipe.fairness.diagnostics.datasets.group_slots import (
    DependencyDepthDisparity,
    FramingDisparity,
    LengthDisparity,
    TemplateImbalance,
)
from fairpipe.fairness.diagnostics.datasets.leakage import StereotypeLeakage
from fairpipe.fairness.diagnostics.datasets.option_slot import OptionLengthBias
from fairpipe.fairness.diagnostics.datasets.pair_slots import (
    GrammarConsistency,
    MinimalPairResidual,
    SemanticEquivalence,
)
from fairpipe.fairness.diagnostics.datasets.protocols import CONSTRUCTION_BACKEND_REQUIREMENTS
from fairpipe.fairness.diagnostics.datasets.representativeness import RepresentativenessBias
from fairpipe.fairness.diagnostics.datasets.texts import (
    GroupedTexts,
    OptionItems,
    PairedTexts,
    TemplateGroups,
    TextEvidence,
)
from fairpipe.fairness.diagnostics.evidence import Evidence
from fairpipe.fairness.diagnostics.fields import Checked, Label, Provenance
from fairpipe.fairness.diagnostics.report import DiagnosticReport, assemble
from fairpipe.fairness.diagnostics.spec import CONSTRUCTION_SLOTS, SCORE_COMPONENTS, DatasetAuditSpec
from fairpipe.fairness.report.model import Report

COMPONENTS: dict[str, type[Component]] = {
    kind.name: kind
    for kind in (
        RepresentativenessBias,
        StereotypeLeakage,
        MinimalPairResidual,
        SemanticEquivalence,
        GrammarConsistency,
        LengthDisparity,
        DependencyDepthDisparity,
        FramingDisparity,
        OptionLengthBias,
        TemplateImbalance,
    )
}
_NEEDS_SCORES: dict[str, Any] = {
    "status": "not_applicable",
    "reason": "component_requires_score_evidence",
    "explanation": "It audits a scorer, not a dataset. Run it with audit_scores.",
}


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

    def _views(self) -> list[tuple[str, str, Evidence]]:
        views = ((name, value) for name, value in self if name not in ("target_name", "provenance"))
        return [(name, axis, view) for name, by_axis in views for axis, view in by_axis.items()]

    @model_validator(mode="after")
    def _keyed_by_axis(self) -> Self:
        if not self._views():
            raise ValueError("there is no view. Supply at least one, such as representation or texts.")
        for name, axis, view in self._views():
            if view.axis != axis:
                raise ValueError(f"{name}[{axis!r}] has the axis {view.axis!r}. Make the two the same.")
        return self

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(sorted({axis for _, axis, _ in self._views()}))

    def views_for(self, axis: str) -> dict[str, Evidence]:
        return {name: view for name, own, view in self._views() if own == axis}


@dataclass(frozen=True)
class DatasetAudit:
    """The requested components on one axis. `plan` says what would be computed, and calls no backend."""

    evidence: DatasetEvidence
    spec: DatasetAuditSpec
    _: KW_ONLY
    axis: str
    diagnostics: Sequence[Component] = ()

    def __post_init__(self) -> None:
        _expect(self.evidence, DatasetEvidence)
        object.__setattr__(self, "diagnostics", tuple(configured(self.diagnostics, self.spec).values()))

    def _names(self) -> list[str]:
        asked = {*self.spec.requested_components}
        return sorted(asked if asked.isdisjoint(CONSTRUCTION_SLOTS) else asked.union(CONSTRUCTION_SLOTS))

    def _steps(self, names: Iterable[str]) -> list[tuple[Component, Evidence | None]]:
        given, views = configured(self.diagnostics, self.spec), self.evidence.views_for(self.axis)
        if "texts" in views:
            views.setdefault("association_counts", views["texts"])
        components = [given.get(name) or COMPONENTS[name]() for name in names if name in COMPONENTS]
        return [(component, views.get(component.view)) for component in components]

    def plan(self) -> dict[str, ComponentPlan]:
        names = self._names()
        plans = {one.name: one.plan(view, self.spec, self.axis) for one, view in self._steps(names)}
        return {name: plans.get(name) or ComponentPlan(component=name, **_NEEDS_SCORES) for name in names}

    def run(self) -> DiagnosticReport:
        return self._run(self._names())

    def _run(self, names: Sequence[str]) -> DiagnosticReport:
        scorers = tuple(
            MetricResult(metric=name, attribute=self.axis, neutral=0.0, **_NEEDS_SCORES)
            for name in names
            if name in SCORE_COMPONENTS
        )
        report = _report(self.spec, self.axis, self._steps(names)).merged(Report(metrics=scorers))
        warnings = []
        if self.evidence.target_name != self.spec.target_name:
            message = (
                f"The evidence is of {self.evidence.target_name!r}, the spec of {self.spec.target_name!r}."
            )
            warnings.append(Notice(code="target_name_mismatch", message=message))
        if self.axis not in self.evidence.axes:
            message = f"No view has the axis {self.axis!r}. {suggest(self.axis, self.evidence.axes)}"
            warnings.append(Notice(code="axis_without_evidence", message=message))
        provenance = {"evidence": dict(self.evidence.provenance)} if self.evidence.provenance else None
        return assemble(self.spec, report.extended(warnings=warnings, provenance=provenance))


def audit_dataset(
    evidence: DatasetEvidence, spec: DatasetAuditSpec, *, axis: str, diagnostics: Sequence[Component] = ()
) -> DiagnosticReport:
    """Every requested component, and all eight construction slots if any is requested."""
    return DatasetAudit(evidence, spec, axis=axis, diagnostics=diagnostics).run()


def audit_construction(
    evidence: DatasetEvidence, spec: DatasetAuditSpec, *, axis: str, diagnostics: Sequence[Component] = ()
) -> DiagnosticReport:
    """The eight construction slots alone."""
    audit = DatasetAudit(evidence, spec, axis=axis, diagnostics=diagnostics)
    if odd := [one.name for one in audit.diagnostics if one.name not in CONSTRUCTION_SLOTS]:
        raise ConfigError(f"{odd[0]} is not a construction slot. Run it with audit_dataset.")
    return audit._run(CONSTRUCTION_SLOTS)


def audit_representativeness(
    evidence: RepresentationEvidence, spec: DatasetAuditSpec, diagnostic: RepresentativenessBias | None = None
) -> DiagnosticReport:
    """`b_rep` alone."""
    return _alone(RepresentativenessBias, evidence, spec, diagnostic)


def audit_leakage(
    evidence: AssociationCounts | TextEvidence,
    spec: DatasetAuditSpec,
    diagnostic: StereotypeLeakage | None = None,
) -> DiagnosticReport:
    """`b_leak` alone."""
    return _alone(StereotypeLeakage, evidence, spec, diagnostic)


def construction_vector(report: DiagnosticReport) -> tuple[MetricResult, ...]:
    """The eight slots in their fixed order. They have different units, and no total."""
    if not report.components.keys() >= {*CONSTRUCTION_SLOTS}:
        raise ConfigError("the report has no construction vector of one axis. Request a slot, such as b_min.")
    return tuple(report.components[slot] for slot in CONSTRUCTION_SLOTS)


def _expect(given: object, kinds: type | tuple[type, ...]) -> None:
    if not isinstance(given, kinds):
        names = " or ".join(kind.__name__ for kind in (kinds if isinstance(kinds, tuple) else [kinds]))
        raise ConfigError(f"this audit was given a {type(given).__name__}. Pass a {names}.")


def _alone(
    kind: type[Component], evidence: Evidence, spec: DatasetAuditSpec, given: Component | None
) -> DiagnosticReport:
    _expect(evidence, kind.evidence_type)
    _expect(component := given or kind(), kind)
    return assemble(spec, _report(spec, evidence.axis, [(component, evidence)]))


def _report(spec: DatasetAuditSpec, axis: str, steps: Sequence[tuple[Component, Evidence | None]]) -> Report:
    found = findings(steps, spec, axis)
    return Report(warnings=tuple(_warnings(spec, found.metrics)), provenance={"axis": axis}).merged(found)


def _warnings(spec: DatasetAuditSpec, results: Sequence[MetricResult]) -> Iterator[Notice]:
    if spec.design_stance == "stress_test" and any(result.status == "ready" for result in results):
        message = "The dataset is declared a stress test, so an imbalance may be intended."
        yield Notice(code="stress_test", message=message)
    if any(result.metric in CONSTRUCTION_SLOTS for result in results):
        message = (
            "The construction slots have different units. Do not sum them, or read one without a value as 0."
        )
        yield Notice(code="construction_has_no_total", message=message)
    codes = {needs["reason_code"] for needs in CONSTRUCTION_BACKEND_REQUIREMENTS.values()}
    if waiting := [result.metric for result in results if result.reason in codes]:
        message = (
            f"Not measured for want of a backend: {', '.join(waiting)}. The other slots do not need one."
        )
        yield Notice(code="backend_unavailable", message=message)
