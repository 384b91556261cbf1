"""The life of a component: its plan, its measurement, and the reasons for having no value."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.results import MetricResult, Notice, Record, ResultStatus, Status
from fairpipe.fairness.diagnostics.evidence import Evidence
from fairpipe.fairness.diagnostics.fields import Checked
from fairpipe.fairness.diagnostics.groups import small_group_notices
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.report.model import Report, Section


class NoValue(Exception):
    """Raised inside a component to end it with a status, a reason code and an explanation."""

    def __init__(self, status: Status, reason: str, explanation: str, **details: Any) -> None:
        super().__init__(explanation)
        self.fields = {"status": status, "reason": reason, "explanation": explanation, "details": details}


def offending(ids: Sequence[Any]) -> dict[str, Any]:
    """Details that name the first 20 ids at fault, and count them all."""
    return {"ids": list(ids[:20]), "id_count": len(ids)}


class ComponentPlan(Record):
    """Whether a component would be computed, and if not, why."""

    component: str
    status: ResultStatus = ResultStatus.READY
    reason: str | None = None
    explanation: str | None = None
    details: dict[str, Any] = {}


class Component(Checked):
    """A diagnostic. A subclass names itself, adds its own rules in `check`, and computes in `measure`."""

    name: ClassVar[str]
    unit: ClassVar[str]
    view: ClassVar[str]
    """The name of the evidence that it reads."""
    evidence_type: ClassVar[type[Evidence] | tuple[type[Evidence], ...]]
    target_kind: ClassVar[str] = "benchmark_dataset"
    two_sided: ClassVar[bool] = False
    scale: ClassVar[float | None] = 1.0
    """How wide the range of its value is, if it has one."""
    assumptions: ClassVar[tuple[str, ...]] = ()

    def check(self, evidence: Any, spec: DatasetAuditSpec) -> None:
        """Raise `NoValue` if one of the component's own rules stops it."""

    def measure(self, evidence: Any, spec: DatasetAuditSpec) -> dict[str, Any]:
        """Fields of a `MetricResult`: `value`, and any of `ci`, `details`, `provenance` and the rest."""
        raise NotImplementedError

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        """The warnings that go with its result."""
        yield from small_group_notices(result)
        for doubt in result.doubts:
            if doubt.code != "thin_evidence":
                yield Notice(code=doubt.code, message=f"{self.name} by {result.attribute}: {doubt.message}")

    def sections(self, result: MetricResult) -> Iterator[Section]:
        """The tables that go with its result, when that is ready."""
        yield from ()

    def settings(self) -> dict[str, Any]:
        """Its configuration, as JSON for the result's provenance."""
        return self.model_dump(mode="json")

    def absent(self, axis: str) -> NoValue:
        why = f"It reads {self.view}, which was not supplied for {axis!r}."
        return NoValue("not_applicable", "evidence_view_not_supplied", why, required_view=self.view)

    def plan(self, evidence: Any, spec: DatasetAuditSpec, axis: str | None = None) -> ComponentPlan:
        """`evidence` is one view. Where there is none, pass None and the `axis`."""
        try:
            self._admit(evidence, spec, axis or evidence.axis)
        except NoValue as stop:
            return ComponentPlan(component=self.name, **stop.fields)
        return ComponentPlan(component=self.name)

    def compute(self, evidence: Any, spec: DatasetAuditSpec, axis: str | None = None) -> MetricResult:
        """Plan, then measure. Whatever goes wrong after a ready plan is a status, not an exception."""
        provenance: dict[str, Any] = {"settings": self.settings()}
        if isinstance(evidence, self.evidence_type):
            provenance |= {"source": evidence.source, "evidence": dict(evidence.provenance)}

        def result(fields: dict[str, Any]) -> MetricResult:
            details = {"unit": self.unit, **fields.get("details", {})}
            if self.assumptions and "status" not in fields:
                details["assumptions"] = list(self.assumptions)
            own = {"neutral": 0.0, "two_sided": self.two_sided, "scale": self.scale, **fields}
            own["details"] = details
            # A dataset is measured whole. Only a scorer is known by a sample of its scores.
            own["census"] = self.target_kind == "benchmark_dataset"
            own["provenance"] = provenance | fields.get("provenance", {})
            return MetricResult(metric=self.name, attribute=axis or evidence.axis, **own)

        if (plan := self.plan(evidence, spec, axis)).status != "ready":
            return result(plan.model_dump(exclude={"component"}))
        try:
            fields = self.measure(evidence, spec)
            if not math.isfinite(fields["value"]):
                raise ArithmeticError("the result is not finite")
            return result(fields)
        except NoValue as stop:
            return result(stop.fields)
        except ArithmeticError as error:
            return result(failure("numeric_computation_failed", "The arithmetic", error).fields)
        except Exception as error:
            return result(failure("computation_failed", "The computation", error).fields)

    def _admit(self, evidence: Any, spec: DatasetAuditSpec, axis: str) -> None:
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


def failure(reason: str, what: str, error: Exception, **details: Any) -> NoValue:
    kind = type(error).__name__
    why = f"{what} failed with {kind}: {' '.join(str(error).split())[:300]}"
    return NoValue("failed", reason, why, exception_type=kind, **details)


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
