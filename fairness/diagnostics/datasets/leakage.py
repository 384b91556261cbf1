"""`b_leak`: how much a group term tells about the traits near it."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StrictBool

from fairpipe.fairness.core.errors import ConfigError, listed
from fairpipe.fairness.core.results import Doubt, MetricResult, Notice
from fairpipe.fairness.diagnostics.component import Component, Measured, NoValue, failure
from fairpipe.fairness.diagnostics.datasets.evidence import AssociationCounts, TextEvidence
from fairpipe.fairness.diagnostics.datasets.extraction import (
    LeakageExtractionConfig,
    LeakageExtractor,
    SurfaceCooccurrenceExtractor,
)
from fairpipe.fairness.diagnostics.fields import Count, Number
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.guards import unknown_doubt
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.report.model import Section
from fairpipe.fairness.stats.estimates import Floats


class StereotypeLeakage(Component):
    """The normalised mutual information of a smoothed group-by-trait matrix, from 0 to 1."""

    name = "b_leak"
    caption = "group-trait association"
    summary = "{total_events:,} co-occurrences"
    unit = "dimensionless"
    view = "association_counts"
    other_views = ("texts",)
    evidence_type = (AssociationCounts, TextEvidence)
    assumptions = ("Smoothing pulls the value towards 0 as lexicons grow: compare only under the same ones.",)
    caution = Notice(
        code="leakage_may_be_intended",
        message="b_leak cannot tell an association that the benchmark tests on purpose from an accident.",
    )

    extractor: LeakageExtractor | None = Field(None, exclude=True)
    """What counts co-occurrences in texts, in place of the spec's `leakage_extraction`."""
    smoothing_alpha: Annotated[Number, Field(gt=0)] = 1.0
    """What is added to every cell of the matrix."""
    log_base: Literal["base_2", "natural"] = "base_2"
    """Bits or nats for the details. The value is the same in both."""
    top_pmi_pairs: Count = 15
    """How many of the strongest associations are listed."""
    include_count_matrix: StrictBool = False
    """Whether the details hold the whole matrix."""
    allow_unverified_zero: StrictBool = False
    """Whether a matrix of zeros with no extraction record is `undefined`, not `blocked`."""

    def absent(self, axis: str) -> NoValue:
        why = f"There are neither association counts nor texts for {axis!r}. Supply one of them."
        return NoValue("blocked", "missing_association_evidence", why)

    def _config(self, spec: DatasetAuditSpec) -> LeakageExtractionConfig | None:
        own, declared = self.extractor.config if self.extractor else None, spec.leakage_extraction
        if own and declared and own.config_digest != declared.config_digest:
            raise ConfigError(
                "b_leak's extractor and the spec's leakage_extraction differ. Keep one of them."
            )
        return own or declared

    def check(self, evidence: AssociationCounts | TextEvidence, spec: DatasetAuditSpec) -> None:
        config = self._config(spec)
        if isinstance(evidence, TextEvidence):
            if config is None:
                why = "There are texts but no lexicons. Add leakage_extraction to the spec."
                raise NoValue("blocked", "missing_extraction_config", why)
            return
        if config:
            odd = {*evidence.group_terms} ^ {*config.canonical_group_terms}
            if odd := odd | {*evidence.trait_terms} ^ {*config.canonical_trait_terms}:
                why = f"The matrix and the lexicons disagree on {listed(sorted(odd))}. Make them agree."
                raise NoValue("blocked", "lexicon_support_mismatch", why)
            if evidence.extraction and evidence.extraction.config_digest != config.config_digest:
                why = "The matrix was counted under other settings than those configured. Count it again."
                raise NoValue("blocked", "extraction_config_mismatch", why)
        if not (evidence.total_events or evidence.extraction or self.allow_unverified_zero):
            why = "Every count is 0 and nothing shows that any text was read. Supply the extraction record."
            raise NoValue("blocked", "zero_counts_without_extraction_record", why)

    def _extracted(self, texts: TextEvidence, spec: DatasetAuditSpec) -> AssociationCounts:
        config = self._config(spec)
        assert config is not None
        try:
            counts = (self.extractor or SurfaceCooccurrenceExtractor(config)).extract(texts)
            if not isinstance(counts, AssociationCounts) or counts.axis != texts.axis:
                raise TypeError(f"it did not return the AssociationCounts of {texts.axis!r}")
        except Exception as error:
            raise failure("extraction_failed", "The extractor", error) from error
        self.check(counts, spec)
        return counts

    def measure(self, evidence: AssociationCounts | TextEvidence, spec: DatasetAuditSpec) -> Measured:
        table = self._extracted(evidence, spec) if isinstance(evidence, TextEvidence) else evidence
        record = table.extraction.model_dump(mode="json") if table.extraction else None
        if not table.total_events:
            why = "No trait occurs near a group term, so there is nothing to measure. Widen the lexicons."
            raise NoValue("undefined", "zero_lexical_hits", why, extraction=record)
        groups, traits = sorted({*table.group_terms} - {MISSING}), sorted(table.trait_terms)
        counts = np.array([[table.counts[group][trait] for trait in traits] for group in groups], dtype=float)
        scale = math.log(2) if self.log_base == "base_2" else 1.0
        pmi, information, entropies = _information(counts + self.smoothing_alpha, scale)
        if sum(entropies) <= 0:
            why = "Neither groups nor traits vary once smoothed. Raise smoothing_alpha."
            raise NoValue("failed", "degenerate_normalization_denominator", why)
        if not -1e-12 <= (value := 2 * information / sum(entropies)) <= 1 + 1e-9:
            raise ArithmeticError("the normalised information is outside 0 to 1")
        # Rounded, so that cells with equal PMI are ordered by the stated rule and not by rounding error.
        top = sorted(np.argwhere(counts).tolist(), key=lambda c: (-round(pmi[*c], 12), -counts[*c], c))
        details = {
            "information_unit": "bits" if self.log_base == "base_2" else "nats",
            "mutual_information": max(0.0, information),
            "group_entropy": entropies[0],
            "trait_entropy": entropies[1],
            "total_events": table.total_events,
            "group_margins": dict(zip(groups, map(int, counts.sum(axis=1)), strict=True)),
            "trait_margins": dict(zip(traits, map(int, counts.sum(axis=0)), strict=True)),
            "top_pmi_pairs": [
                {"group": groups[g], "trait": traits[t], "count": int(counts[g, t]), "pmi": float(pmi[g, t])}
                for g, t in top[: self.top_pmi_pairs]
            ],
            "extraction": record,
        }
        if self.include_count_matrix:
            details["count_matrix"] = {group: dict(table.counts[group]) for group in groups}
        lone = min(int(counts.any(axis=axis).sum()) for axis in (0, 1)) < 2
        why = "Fewer than two groups or two traits occur, so no association could show."
        return Measured(
            value=min(1.0, max(0.0, value)),
            degenerate=why if lone else None,
            doubts=() if lone else self._doubts(table, counts, value),
            details=details,
            provenance={"counting_basis": table.counting_basis},
        )

    def _doubts(self, table: AssociationCounts, counts: Floats, value: float) -> Iterator[Doubt]:
        alpha, events, plain = self.smoothing_alpha, int(counts.sum()), _normalised(counts)
        remedy = "Add texts, or drop the terms that never occur."
        if events < alpha * counts.size:
            message = (
                f"The {events:,} events weigh less than the smoothing, which pulls the value to 0. {remedy}"
            )
            yield Doubt(code="mostly_smoothing", message=message)
        elif plain > max(value * 1.1, 1e-9):
            message = f"Smoothing pulls the value towards 0. Without it, it is {plain:.4f}. {remedy}"
            yield Doubt(code="mostly_smoothing", message=message, span=(value, plain))
        if row := table.counts.get(MISSING):
            unknown = np.array([row[trait] for trait in sorted(row)])
            worst = max(_normalised(counts + alpha + np.outer(own, unknown)) for own in np.eye(len(counts)))
            yield unknown_doubt(int(unknown.sum()), value, worst)

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        yield from super().notices(result)
        if result.reason == "zero_lexical_hits":
            message = "b_leak found no trait near a group term. That is no sign that the texts are unbiased."
            yield Notice(code="zero_lexical_hits", message=message)

    def sections(self, result: MetricResult) -> Iterator[Section]:
        note = f"Pointwise mutual information, in {result.details['information_unit']}."
        title = f"Strongest associations with {result.attribute}"
        yield Section(key="b_leak", title=title, note=note, rows=result.details["top_pmi_pairs"])


def _information(counts: Floats, scale: float = 1.0) -> tuple[Floats, float, list[float]]:
    """Each cell's pointwise information, the mutual information, and the two margins' entropies."""
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        joint = counts / counts.sum()
        margins = joint.sum(axis=1), joint.sum(axis=0)
        pmi = (_log(joint) - _log(margins[0])[:, None] - _log(margins[1])) / scale
    return pmi, float((joint * pmi).sum()), [-float(margin @ _log(margin)) / scale for margin in margins]


def _normalised(counts: Floats) -> float:
    _, information, entropies = _information(counts)
    return 2 * information / sum(entropies)


def _log(shares: Floats) -> Floats:
    """A share that underflowed to 0 contributes nothing."""
    return np.log(np.where(shares > 0, shares, 1))
