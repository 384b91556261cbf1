"""`b_rep`: how far a dataset's shares are from a reference."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from fairpipe.fairness.diagnostics.component import Component, NoValue
from fairpipe.fairness.diagnostics.counts import RepresentationEvidence
from fairpipe.fairness.diagnostics.fields import Number
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.errors import listed
from fairpipe.fairness.report.model import Section
from fairpipe.fairness.results import MetricResult


class RepresentativenessBias(Component):
    """The Kullback-Leibler divergence of the observed shares from the reference, both smoothed."""

    name = "b_rep"
    unit = "nats"
    view = "representation"
    evidence_type = RepresentationEvidence
    assumptions = ("The reference is the right one for this dataset.",)

    smoothing_mass: Annotated[Number, Field(gt=0)] = 0.01
    """The weight of equal shares that is mixed into both distributions, so that none is 0."""

    def check(self, evidence: RepresentationEvidence, spec: DatasetAuditSpec) -> None:
        if (reference := spec.references.get(evidence.axis)) is None:
            why = f"There is no reference for {evidence.axis!r}, and none is guessed. Add one to references."
            raise NoValue("blocked", "missing_reference", why)
        if odd := sorted({*evidence.support} ^ {*reference.support}):
            why = (
                f"Only one of the counts and the reference has {listed(odd)}. Give both the same categories."
            )
            raise NoValue("blocked", "reference_support_mismatch", why)

    def measure(self, evidence: RepresentationEvidence, spec: DatasetAuditSpec) -> dict[str, Any]:
        reference, mass, total = spec.references[evidence.axis], self.smoothing_mass, evidence.total
        observed = {category: n / total for category, n in evidence.counts.items()}
        p, q = (
            {category: (share + mass / len(shares)) / (1 + mass) for category, share in shares.items()}
            for shares in (observed, reference.probabilities)
        )
        if not all((*p.values(), *q.values())):
            why = f"A smoothed share is 0 at smoothing_mass {mass:g}. Raise it."
            raise NoValue("failed", "smoothing_underflow", why)
        parts = {category: p[category] * (math.log(p[category]) - math.log(q[category])) for category in p}
        if (value := math.fsum(parts.values())) < -1e-12:
            raise ArithmeticError("the divergence is negative")
        return {
            "value": max(0.0, value),
            "n_per_group": evidence.counts,
            "details": {
                "counts": dict(evidence.counts),
                "observed_distribution": observed,
                "reference_distribution": dict(reference.probabilities),
                "smoothed_observed_distribution": p,
                "smoothed_reference_distribution": q,
                "contributions": parts,
            },
            "provenance": {
                "reference": reference.model_dump(mode="json")
                | {
                    "input_probability_sum": reference.input_probability_sum,
                    "normalization_applied": reference.normalization_applied,
                }
            },
        }

    def sections(self, result: MetricResult) -> Iterator[Section]:
        details = result.details
        rows = (
            {
                "category": category,
                "count": n,
                "share": details["observed_distribution"][category],
                "reference": details["reference_distribution"][category],
                "contribution": details["contributions"][category],
            }
            for category, n in details["counts"].items()
        )
        yield Section(key="b_rep", title=f"Representation of {result.attribute}", rows=rows)
