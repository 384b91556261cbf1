"""The audit of one scorer's scores."""

from collections.abc import Iterable
from typing import Any

from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.diagnostics.component import Component, configured, findings
from fairpipe.fairness.diagnostics.report import DiagnosticReport, assemble
from fairpipe.fairness.diagnostics.scores.evidence import PairedScores, ScoredGroups, refuse_codes
from fairpipe.fairness.diagnostics.scores.gaps import (
    ScorerMeanGap,
    ScorerRateGap,
    ScorerWasserstein1Gap,
)
from fairpipe.fairness.diagnostics.scores.sensitivity import ScorerCounterfactualSensitivity
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.report.model import Report

_KINDS = ScorerMeanGap, ScorerRateGap, ScorerWasserstein1Gap, ScorerCounterfactualSensitivity
SCORERS = {kind.name: kind for kind in _KINDS}
_NEEDS_A_DATASET: dict[str, Any] = {
    "status": "not_applicable",
    "reason": "evidence_view_not_supplied",
    "explanation": "It reads a dataset, and this audit has only scores. Use audit_dataset.",
}


def audit_scores(
    evidence: ScoredGroups | PairedScores,
    spec: DatasetAuditSpec,
    diagnostic: Component | None = None,
    *,
    diagnostics: Iterable[Component] | None = None,
    with_ci: bool = True,
) -> DiagnosticReport:
    """Measure how a scorer treats groups, by every component that the spec requests.

    Args:
        evidence: The scores, by group or in pairs.
        spec: What is audited, and by which components.
        diagnostic: One configured component, in place of `diagnostics`.
        diagnostics: Configured components. The other requested ones take their defaults.
        with_ci: False leaves out every interval and test.

    Returns:
        The report, with each result in `components`.

    Examples:
        >>> from fairpipe import diagnostics as d
        >>> scores = d.ScoredGroups(
        ...     axis="dialect", groups=list("AABB"), scores=[0.1, 0.3, 0.4, 0.6], score_name="toxicity",
        ...     source="our test set", score_range=(0, 1),
        ... )
        >>> spec = d.DatasetAuditSpec(
        ...     target_name="classifier", target_kind="score_table", task_family="moderation",
        ...     design_stance="stress_test", requested_components=["score_mean_gap"],
        ... )
        >>> round(d.audit_scores(scores, spec).components["score_mean_gap"].value, 3)
        0.3
    """
    if not isinstance(evidence, ScoredGroups | PairedScores):
        raise DataError(f"audit_scores takes ScoredGroups or PairedScores, not {type(evidence).__name__}.")
    if diagnostic is not None and diagnostics is not None:
        raise ConfigError("both diagnostic= and diagnostics= are given. Put them all in diagnostics=.")
    if not SCORERS.keys() & spec.requested_components:
        raise ConfigError(
            f"the spec requests no scorer audit. Add any of {listed(SCORERS)} to requested_components."
        )
    if not (evidence.score_range or evidence.replies):
        refuse_codes(evidence.arrays.scores, repr(evidence.score_name))
    supplied = configured(diagnostic or diagnostics, spec)
    components = [
        supplied.get(name) or SCORERS[name]() for name in spec.requested_components if name in SCORERS
    ]
    if not with_ci:
        components = [one.model_copy(update={"with_ci": False}) for one in components]
    found = findings(((one, evidence) for one in components), spec, evidence.axis)
    others = tuple(
        MetricResult(metric=name, attribute=evidence.axis, **_NEEDS_A_DATASET)
        for name in spec.requested_components
        if name not in SCORERS
    )
    return assemble(spec, found.merged(Report(metrics=others)), "Scorer audit")
