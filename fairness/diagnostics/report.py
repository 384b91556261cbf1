"""The `Report` as the Python audits return it."""

import json

from pydantic import computed_field

from fairpipe.fairness.core.results import MetricResult, Word
from fairpipe.fairness.diagnostics.fields import repeats
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.report.model import Report


class ReportStatus(Word):
    SUCCESS = "success"
    PARTIAL = "partial"
    FAILED = "failed"
    BLOCKED = "blocked"
    NOT_APPLICABLE = "not_applicable"


class DiagnosticReport(Report):
    """A `Report` that also has its `spec`, a `status`, and its results by name in `components`."""

    spec: DatasetAuditSpec

    @property
    def components(self) -> dict[str, MetricResult]:
        """By name; or by `name/axis`, where merged reports hold a component more than once."""
        shared = repeats(result.metric for result in self.metrics)
        return {r.metric + (f"/{r.attribute}" if r.metric in shared else ""): r for r in self.metrics}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> ReportStatus:
        """How much could be measured. It is no verdict: that is the gate's."""
        seen = {str(result.status) for result in self.metrics}
        if "ready" in seen:
            return ReportStatus("success" if len(seen) == 1 else "partial")
        return ReportStatus(next((one for one in ("failed", "blocked") if one in seen), "not_applicable"))

    def to_json(self, indent: int | None = 2) -> str:
        return json.dumps(json.loads(self.model_dump_json()), indent=indent, sort_keys=True) + "\n"


def assemble(spec: DatasetAuditSpec, found: Report, title: str = "Dataset audit") -> DiagnosticReport:
    """Some findings as the report of the spec's target."""
    results = sorted(found.metrics, key=lambda result: result.metric)
    own = {"title": f"{title}: {spec.target_name}", "spec": spec, "metrics": results}
    return DiagnosticReport(**dict(found) | own)
