"""`b_rep`: how far a dataset's shares are from a reference."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.diagnostics.component import Component, Measured, NoValue
from fairpipe.fairness.diagnostics.datasets.evidence import RepresentationEvidence
from fairpipe.fairness.diagnostics.fields import Number
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.guards import unknown_doubt
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.spellings import spelled
from fairpipe.fairness.report.model import Section


def _counted(evidence: RepresentationEvidence, categories: Collection[str]) -> tuple[dict[str, int], int]:
    """The counts as the reference spells them, and the items of no known category."""
    counts: dict[str, int] = {}
    for label, name in spelled(evidence.counts, categories).items():
        counts[name] = counts.get(name, 0) + evidence.counts[label]
    return {name: counts[name] for name in sorted(counts) if name != MISSING}, counts.get(MISSING, 0)


class RepresentativenessBias(Component):
    """The Kullback-Leibler divergence of the observed shares from the reference, both smoothed."""

    name = "b_rep"
    caption = "distance from the reference"
    summary = "see Representation"
    unit = "nats"
    scale = None
    view = "representation"
    evidence_type = RepresentationEvidence
    assumptions = ("The reference is the right one for this dataset.",)

    smoothing_mass: Annotated[Number, Field(gt=0)] = 0.01
    """The weight of equal shares that is mixed into both distributions, so that none is 0."""

    def check(self, evidence: RepresentationEvidence, spec: DatasetAuditSpec) -> None:
        if (reference := spec.references.get(evidence.axis)) is None:
            why = f"There is no reference for {evidence.axis!r}, and none is guessed. Add one to references."
            raise NoValue("blocked", "missing_reference", why)
        categories = reference.probabilities.keys()
        if odd := sorted(_counted(evidence, categories)[0].keys() ^ categories):
            why = f"Only one of the counts and the reference has {listed(odd)}."
            raise NoValue("blocked", "reference_support_mismatch", f"{why} Give both the same categories.")

    def _divergence(
        self, counts: Mapping[str, int], shares: Mapping[str, float]
    ) -> tuple[float, dict[str, Any]]:
        mass, total = self.smoothing_mass, sum(counts.values())
        observed = {category: n / total for category, n in counts.items()}
        p, q = (
            {category: (share + mass / len(own)) / (1 + mass) for category, share in own.items()}
            for own in (observed, shares)
        )
        if not all((*p.values(), *q.values())):
            why = f"A smoothed share is 0 at smoothing_mass {mass:g}. Raise it."
            raise NoValue("failed", "smoothing_underflow", why)
        parts = {category: p[category] * (math.log(p[category]) - math.log(q[category])) for category in p}
        if (value := math.fsum(parts.values())) < -1e-12:
            raise ArithmeticError("the divergence is negative")
        return max(0.0, value), {
            "counts": dict(counts),
            "observed_distribution": observed,
            "reference_distribution": dict(shares),
            "smoothed_observed_distribution": p,
            "smoothed_reference_distribution": q,
            "contributions": parts,
        }

    def measure(self, evidence: RepresentationEvidence, spec: DatasetAuditSpec) -> Measured:
        reference = spec.references[evidence.axis]
        counts, unknown = _counted(evidence, reference.probabilities)
        if not any(counts.values()):
            raise NoValue("undefined", "unknown_groups", "No item has a known category. Fill them in.")
        value, details = self._divergence(counts, reference.probabilities)
        joined = ({**counts, category: n + unknown} for category, n in counts.items() if unknown)
        worst = [self._divergence(one, reference.probabilities)[0] for one in joined]
        given = reference.input_probability_sum
        rescaling = {"input_probability_sum": given, "normalization_applied": given != 1}
        return Measured(
            value=value,
            n_per_group=counts,
            doubts=[unknown_doubt(unknown, value, max(worst))] if unknown else [],
            details=details,
            provenance={"reference": reference.model_dump(mode="json") | rescaling},
        )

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
