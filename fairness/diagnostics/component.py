"""The life of a component: its plan, its measurement, and the reasons for having no value."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from pydantic import field_validator

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.results import Doubt, MetricResult, Notice, Record, ResultStatus, Status
from fairpipe.fairness.diagnostics.evidence import Evidence
from fairpipe.fairness.diagnostics.fields import Checked
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.comparison import Comparison, sized
from fairpipe.fairness.report.model import Report, Section

EXTREMES = "{highest_group} {highest_value:.3g}, {lowest_group} {lowest_value:.3g}"
"""The part of a `summary` that names the two ends of a gap."""


class Measured(MetricResult):
    """What a component found. `Component.compute` adds the name, the axis, the unit and the settings."""

    metric: str = ""

    @field_validator("value")
    @classmethod
    def _finite(cls, value: float) -> float:
        if not math.isfinite(value):
            raise ArithmeticError("the result is not finite")
        return value


class NoValue(Exception):
    """Raised inside a component to end it with a status, a reason code and an explanation."""

    def __init__(self, status: Status, reason: str, explanation: str, **details: object) -> None:
        super().__init__(explanation)
        self.result = Measured(status=status, reason=reason, explanation=explanation, details=details)


def failure(reason: str, what: str, error: Exception, **details: object) -> NoValue:
    kind = type(error).__name__
    why = f"{what} failed with {kind}: {' '.join(str(error).split())[:300]}"
    return NoValue("failed", reason, why, exception_type=kind, **details)


def offending(ids: Sequence[Any]) -> dict[str, Any]:
    """Details that name the first 20 ids at fault, and count them all."""
    return {"ids": list(ids[:20]), "id_count": len(ids)}


def decisive(comparison: Comparison[Any]) -> list[Doubt]:
    """A doubt is a warning too, so that of small groups is left out unless they prove a wider gap."""
    return [
        doubt
        for doubt in comparison.doubts
        if not (
            doubt.code == "small_groups"
            and doubt.beyond == "all"
            and doubt.span
            and doubt.span[0] <= comparison.value
        )
    ]


class ComponentPlan(Record):
    """Whether a component would be computed, and if not, why."""

    component: str
    status: ResultStatus = ResultStatus.READY
    reason: str | None = None
    explanation: str | None = None
    details: dict[str, Any] = {}


class Component(Checked):
    """A diagnostic, configured by keyword. A subclass adds its rules in `check`, and computes in `measure`.

    Examples:
        >>> from fairpipe import diagnostics as d
        >>> texts = d.GroupedTexts(
        ...     axis="folk", source="tales", groups=["elf", "orc"], declared_groups=["elf", "orc"],
        ...     texts=["Elves sing all night", "Orcs march"],
        ... )
        >>> spec = d.DatasetAuditSpec(
        ...     target_name="tales", target_kind="benchmark_dataset", task_family="stories",
        ...     design_stance="stress_test", requested_components=["b_diff_len"],
        ... )
        >>> round(d.LengthDisparity().compute(texts, spec).value, 3)
        0.667
    """

    name: ClassVar[str]
    caption: ClassVar[str]
    """A few words for what it measures."""
    summary: ClassVar[str]
    """Its line in a report's table, as a format for its result's `details`."""
    unit: ClassVar[str]
    view: ClassVar[str]
    """The name of the evidence that it reads."""
    other_views: ClassVar[tuple[str, ...]] = ()
    """What it reads where that is absent."""
    evidence_type: ClassVar[type[Evidence] | tuple[type[Evidence], ...]]
    target_kind: ClassVar[str] = "benchmark_dataset"
    two_sided: ClassVar[bool] = False
    scale: ClassVar[float | None] = 1.0
    """How wide the range of its value is, if it has one."""
    assumptions: ClassVar[tuple[str, ...]] = ()
    caution: ClassVar[Notice | None] = None
    """A warning that goes with every value."""

    def check(self, evidence: Any, spec: DatasetAuditSpec) -> None:
        """Raise `NoValue` if one of the component's own rules stops it."""

    def measure(self, evidence: Any, spec: DatasetAuditSpec) -> MetricResult:
        """The value, and whatever else of a result it knows. It may raise `NoValue` too."""
        raise NotImplementedError

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        """The warnings that go with its result."""
        if small := result.excluded_groups:
            message = (
                f"By {result.attribute}, these groups have too few rows to be compared: {sized(small, 10)}."
            )
            yield Notice(code="excluded_groups", message=message)
        for doubt in result.doubts:
            if doubt.code != "thin_evidence":
                yield Notice(code=doubt.code, message=f"{self.name} by {result.attribute}: {doubt.message}")
        if self.caution and result.status == "ready":
            yield self.caution

    def sections(self, result: MetricResult) -> Iterator[Section]:
        """The tables that go with its result, when that is ready."""
        yield from ()

    def view_among(self, views: Mapping[str, Evidence]) -> Evidence | None:
        return next((views[name] for name in (self.view, *self.other_views) if name in views), None)

    def absent(self, axis: str) -> NoValue:
        why = f"It reads {self.view}, which was not supplied for {axis!r}."
        return NoValue("not_applicable", "evidence_view_not_supplied", why, required_view=self.view)

    def plan(self, evidence: Evidence | None, spec: DatasetAuditSpec, axis: str = "") -> ComponentPlan:
        """Whether `compute`, given the same arguments, would measure. No backend is called."""
        try:
            self._admit(evidence, spec, axis or getattr(evidence, "axis", ""))
        except NoValue as stop:
            why = stop.result.model_dump(include={*ComponentPlan.model_fields})
            return ComponentPlan(component=self.name, **why)
        return ComponentPlan(component=self.name)

    def compute(self, evidence: Evidence | None, spec: DatasetAuditSpec, axis: str = "") -> MetricResult:
        """Plan, then measure.

        Args:
            evidence: The view that the component reads, or None if there is none.
            spec: The declarations that the audit is read under.
            axis: Needed only where there is no view.

        Returns:
            The result. Whatever goes wrong after a ready plan is its status, not an exception.
        """
        axis = axis or getattr(evidence, "axis", "")
        found = self._outcome(evidence, spec, axis)
        details: dict[str, object] = {"unit": self.unit, **found.details}
        if self.assumptions and found.status == "ready":
            details["assumptions"] = list(self.assumptions)
        provenance: dict[str, object] = {"settings": self.model_dump(mode="json")}
        if isinstance(evidence, self.evidence_type):
            provenance |= {"source": evidence.source, "evidence": dict(evidence.provenance)}
        fields = {
            "neutral": 0.0,
            "two_sided": self.two_sided,
            "scale": self.scale,
            **{name: getattr(found, name) for name in found.model_fields_set},
            "metric": self.name,
            "attribute": axis,
            # A dataset is measured whole. Only a scorer is known by a sample of its scores.
            "census": self.target_kind == "benchmark_dataset",
            "details": details,
            "provenance": provenance | found.provenance,
        }
        return MetricResult(**fields)

    def _outcome(self, evidence: Evidence | None, spec: DatasetAuditSpec, axis: str) -> MetricResult:
        try:
            self._admit(evidence, spec, axis)
        except NoValue as stop:
            return stop.result
        try:
            return self.measure(evidence, spec)
        except NoValue as stop:
            return stop.result
        except ArithmeticError as error:
            return failure("numeric_computation_failed", "The arithmetic", error).result
        except Exception as error:
            return failure("computation_failed", "The computation", error).result

    def _admit(self, evidence: Evidence | None, spec: DatasetAuditSpec, axis: str) -> None:
        if self.name not in spec.requested_components:
            raise NoValue("not_applicable", "component_not_requested", "It is not in requested_components.")
        if own := spec.component_overrides.get(self.name):
            code = own.declared_reason_code
            raise NoValue(own.status, "applicability_override", own.reason, declared_reason_code=code)
        if spec.target_kind != self.target_kind:
            why = f"It applies to a {self.target_kind}, and target_kind is {spec.target_kind}."
            raise NoValue("not_applicable", "target_kind_not_supported", why)
        if not isinstance(evidence, self.evidence_type):
            raise self.absent(axis)
        if spec.protected_axes and axis not in spec.protected_axes:
            raise NoValue("blocked", "axis_not_declared", f"{axis!r} is not in protected_axes. Add it there.")
        self.check(evidence, spec)


def configured(
    supplied: Component | Iterable[Component] | None, spec: DatasetAuditSpec
) -> dict[str, Component]:
    """The caller's components by name. Each must be requested, and given once."""
    found: dict[str, Component] = {}
    for one in [supplied] if isinstance(supplied, Component | type | str) else supplied or ():
        if not isinstance(one, Component):
            raise ConfigError(f"{one!r:.80} is not a configured component. Pass an instance of its class.")
        if one.name in found:
            raise ConfigError(f"the component {one.name} is supplied twice. Keep one.")
        if one.name not in spec.requested_components:
            raise ConfigError(f"{one.name} is supplied but not requested. Add it to requested_components.")
        found[one.name] = one
    return found


def findings(steps: Iterable[tuple[Component, Evidence | None]], spec: DatasetAuditSpec, axis: str) -> Report:
    """Each component's result on its view, with the warnings and tables that go with it."""
    done = [(component, component.compute(view, spec, axis)) for component, view in steps]
    return Report(metrics=tuple(result for _, result in done)).extended(
        warnings=(notice for one, result in done for notice in one.notices(result)),
        sections=(
            table for one, result in done if result.status == "ready" for table in one.sections(result)
        ),
    )
