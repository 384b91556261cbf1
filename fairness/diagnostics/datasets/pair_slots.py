"""The construction slots that compare the two sides of each pair."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.diagnostics.component import Component, NoValue, offending
from fairpipe.fairness.diagnostics.datasets.inference import mean_with_interval
from fairpipe.fairness.diagnostics.datasets.protocols import (
    EmbeddingBackend,
    GrammarCheckerBackend,
    as_counts,
    as_vectors,
    ask,
    require_backend,
)
from fairpipe.fairness.diagnostics.datasets.text_rules import IdentityMaskConfig
from fairpipe.fairness.diagnostics.datasets.texts import PairedTexts
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec


class _PairSlot(Component):
    view = "paired_texts"
    evidence_type = PairedTexts

    def _over_pairs(self, evidence: PairedTexts, values: Any, **details: Any) -> dict[str, Any]:
        same, mean = evidence.identical_pair_ids, float(np.mean(values))
        fields: dict[str, Any] = {
            "details": {
                "n": evidence.pair_count,
                "identical_pair_count": len(same),
                "identical_pair_ids": same[:20],
                **details,
            }
        }
        if len(same) == evidence.pair_count:
            fields["degenerate"] = "The two sides of every pair are the same text."
        elif same:
            rest = mean * evidence.pair_count / (evidence.pair_count - len(same))
            message = (
                f"{len(same):,} of the {evidence.pair_count:,} pairs have the same text on both sides, and "
                f"test nothing. Without them it is {rest:.4f}. Mend or remove them."
            )
            fields["doubts"] = [Doubt(code="identical_pairs", message=message, span=(mean, rest))]
        return fields


class _MaskedSlot(_PairSlot):
    identity_mask: IdentityMaskConfig | None = None
    """The identity terms to hide before the sides are compared."""

    def check(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> None:
        if self.identity_mask is None:
            why = (
                f"It compares the sides with their identity terms hidden. Give {self.name} an identity_mask."
            )
            raise NoValue("blocked", "missing_identity_mask", why)

    def _masked(self, evidence: PairedTexts, sides_needed: int) -> list[tuple[str, ...]]:
        assert self.identity_mask is not None
        sides = self.identity_mask.mask_all(evidence.texts)
        pairs = zip(evidence.pair_ids[::2], sides[::2], sides[1::2], strict=True)
        if empty := [pair for pair, first, second in pairs if bool(first) + bool(second) < sides_needed]:
            why = f"Masking leaves no words to compare in the pair {listed(empty)}. Mend or remove it."
            raise NoValue("blocked", "degenerate_masked_pair", why, **offending(empty))
        return sides


class MinimalPairResidual(_MaskedSlot):
    """The share of tokens that still differ once identity terms are masked."""

    name = "b_min"
    unit = "normalized_token_edit_distance"
    assumptions = ("The mask lists every identity term: one that it lacks counts as an edit.",)

    def measure(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> dict[str, Any]:
        sides = self._masked(evidence, sides_needed=1)
        left = [_edits(a, b) / max(len(a), len(b)) for a, b in zip(sides[::2], sides[1::2], strict=True)]
        return mean_with_interval(left, (0, 1), (0, 1)) | self._over_pairs(
            evidence,
            left,
            nonzero_pair_share=sum(map(bool, left)) / len(left),
            minimum=min(left),
            maximum=max(left),
            mean_masked_length=sum(map(len, sides)) / len(sides),
        )


def _edits(first: Sequence[str], second: Sequence[str]) -> int:
    """Levenshtein's distance, a row of its table at a time."""
    if first == second:
        return 0
    above = list(range(len(second) + 1))
    for done, token in enumerate(first, start=1):
        row = [done]
        for other, diagonal, up in zip(second, above, above[1:], strict=False):
            row.append(min(diagonal + (token != other), up + 1, row[-1] + 1))
        above = row
    return above[-1]


class SemanticEquivalence(_MaskedSlot):
    """One minus the mean cosine between the embeddings of the masked sides."""

    name = "b_equiv"
    unit = "one_minus_mean_cosine_similarity"
    assumptions = ("Values are comparable only under the same embedding model.",)

    backend: EmbeddingBackend | None = Field(None, exclude=True)
    """What turns texts into vectors."""

    def check(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> None:
        require_backend(self.name, self.backend)
        super().check(evidence, spec)

    def measure(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> dict[str, Any]:
        texts = [" ".join(side) for side in self._masked(evidence, sides_needed=2)]
        vectors, provenance = ask(self.backend, "encode", texts, as_vectors)
        largest = np.abs(vectors).max(axis=1, keepdims=True)
        if zero := [evidence.pair_ids[2 * pair] for pair in np.unique(np.flatnonzero(largest == 0) // 2)]:
            why = f"The pair {listed(zero)} has an embedding of zeros, and so no cosine. Check the backend."
            raise NoValue("failed", "zero_norm_embedding", why, **offending(zero))
        vectors /= largest  # so that squaring neither overflows nor underflows
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines = np.clip((vectors[::2] * vectors[1::2]).sum(axis=1), -1, 1)
        drift = 1 - cosines
        fields = self._over_pairs(
            evidence,
            drift,
            mean_cosine=float(cosines.mean()),
            minimum_cosine=float(cosines.min()),
            maximum_cosine=float(cosines.max()),
            pairs_above_0_10=int((drift > 0.10).sum()),
            pairs_above_0_20=int((drift > 0.20).sum()),
        )
        if len(set(texts)) > 1 and (vectors == vectors[0]).all():
            fields["degenerate"] = "The backend gives every text the same vector, so no drift can show."
        sides = zip(texts[::2], texts[1::2], drift, strict=True)
        if unread := sum(first != second and apart < 1e-9 for first, second, apart in sides):
            worst = (drift.sum() + unread) / len(drift)
            message = (
                f"{unread:,} pairs differ but have one embedding, so the model did not read where they "
                f"differ. They could make it {worst:.4f}. Raise max_length, or use another model."
            )
            doubt = Doubt(code="unread_pairs", message=message, span=(drift.mean(), worst))
            fields["doubts"] = [*fields.get("doubts", ()), doubt]
        return (
            mean_with_interval(drift, (0, max(1, drift.max())), (0, 2)) | fields | {"provenance": provenance}
        )


class GrammarConsistency(_PairSlot):
    """The mean absolute difference in grammar errors between the unmasked sides."""

    name = "b_gram"
    unit = "grammar_error_count_difference"
    scale = None
    assumptions = ("The checker may take an unfamiliar name or dialect for an error.",)

    backend: GrammarCheckerBackend | None = Field(None, exclude=True)
    """What counts a text's grammar errors."""

    def check(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> None:
        require_backend(self.name, self.backend)

    def measure(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> dict[str, Any]:
        counts, provenance = ask(self.backend, "count_errors", evidence.texts, as_counts)
        errors = np.array(counts, dtype=float).reshape(-1, 2)
        gaps = np.abs(errors[:, 0] - errors[:, 1])
        fields = self._over_pairs(
            evidence,
            gaps,
            differing_pair_count=int((gaps > 0).sum()),
            largest_difference=int(gaps.max()),
            mean_errors=float(errors.mean()),
            mean_errors_by_condition=dict(
                zip(evidence.condition_roles, errors.mean(0).tolist(), strict=True)
            ),
        )
        return (
            mean_with_interval(gaps, (0, gaps.max() + 1), (0, math.inf)) | fields | {"provenance": provenance}
        )
