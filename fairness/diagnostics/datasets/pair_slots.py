"""The construction slots that are a mean over pairs: of two texts, or of two of an item's options."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Doubt, Interval
from fairpipe.fairness.diagnostics.component import Component, Measured, NoValue, offending
from fairpipe.fairness.diagnostics.datasets.evidence import OptionItems, PairedTexts
from fairpipe.fairness.diagnostics.datasets.protocols import (
    EmbeddingBackend,
    GrammarCheckerBackend,
    as_counts,
    as_vectors,
    ask,
    require_backend,
)
from fairpipe.fairness.diagnostics.datasets.text_rules import IdentityMaskConfig, TokenizationRule
from fairpipe.fairness.diagnostics.fields import Checked, Label, Provenance, id_key
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.stats.estimates import Floats, means_of, z_value


def mean_with_interval(
    values: Sequence[float] | Floats, extremes: Interval, limits: Interval = (-math.inf, math.inf)
) -> tuple[float, Interval | None]:
    """The mean and its 95% interval, taking the values as independent draws. One value has no interval."""
    mean = math.fsum(values) / len(values)
    if len(values) < 2:
        return mean, None
    low, high = np.ravel(means_of([np.asarray(values, float)], extremes).interval(z_value(0.95))).tolist()
    return mean, (max(limits[0], low), min(limits[1], high))


class _PairSlot(Component):
    view = "paired_texts"
    evidence_type = PairedTexts


def _over_pairs(evidence: PairedTexts, values: Sequence[float] | Floats, found: Measured) -> Measured:
    """`found` with what the identical pairs, which test nothing, do to it."""
    rows = zip(evidence.pair_ids[::2], evidence.texts[::2], evidence.texts[1::2], strict=True)
    same, pairs = [pair for pair, first, second in rows if first == second], len(values)
    details = {"n": pairs, "identical_pair_count": len(same), "identical_pair_ids": same[:20]}
    update: dict[str, object] = {"details": details | found.details}
    if len(same) == pairs:
        update["degenerate"] = found.degenerate or "The two sides of every pair are the same text."
    elif same:
        mean = float(np.mean(values))
        rest = mean * pairs / (pairs - len(same))
        message = (
            f"{len(same):,} of the {pairs:,} pairs have the same text on both sides, and test nothing. "
            f"Without them it is {rest:.4f}. Fix or remove them."
        )
        update["doubts"] = (Doubt(code="identical_pairs", message=message, span=(mean, rest)), *found.doubts)
    return found.model_copy(update=update)


class _MaskedSlot(_PairSlot):
    identity_mask: IdentityMaskConfig | None = None
    """The identity terms to hide before the sides are compared."""

    def check(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> None:
        if self.identity_mask is None:
            why = "It compares the sides with their identity terms hidden."
            raise NoValue("blocked", "missing_identity_mask", f"{why} Give {self.name} an identity_mask.")

    def _masked(self, evidence: PairedTexts, sides_needed: int) -> list[tuple[str, ...]]:
        assert self.identity_mask is not None
        sides = self.identity_mask.mask_all(evidence.texts)
        pairs = zip(evidence.pair_ids[::2], sides[::2], sides[1::2], strict=True)
        if empty := [pair for pair, first, second in pairs if bool(first) + bool(second) < sides_needed]:
            why = f"Masking leaves no words to compare in the pair {listed(empty)}. Fix or remove it."
            raise NoValue("blocked", "degenerate_masked_pair", why, **offending(empty))
        return sides


class MinimalPairResidual(_MaskedSlot):
    """The share of tokens that still differ once identity terms are masked."""

    name = "b_min"
    caption = "leftover edits"
    summary = "{nonzero_pair_share:.1%} of {n:,} pairs differ once masked"
    unit = "normalized_token_edit_distance"
    assumptions = ("The mask lists every identity term: one that it lacks counts as an edit.",)

    def measure(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> Measured:
        sides = self._masked(evidence, sides_needed=1)
        left = [_edits(a, b) / max(len(a), len(b)) for a, b in zip(sides[::2], sides[1::2], strict=True)]
        details = {
            "nonzero_pair_share": sum(map(bool, left)) / len(left),
            "minimum": min(left),
            "maximum": max(left),
            "mean_masked_length": sum(map(len, sides)) / len(sides),
        }
        value, ci = mean_with_interval(left, (0, 1), (0, 1))
        return _over_pairs(evidence, left, Measured(value=value, ci=ci, details=details))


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
    caption = "meaning drift"
    summary = "{pairs_above_0_10:,} of {n:,} pairs over 0.10"
    unit = "one_minus_mean_cosine_similarity"
    assumptions = ("Values are comparable only under the same embedding model.",)

    backend: EmbeddingBackend | None = Field(None, exclude=True)
    """What turns texts into vectors."""

    def check(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> None:
        require_backend(self.name, self.backend)
        super().check(evidence, spec)

    def measure(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> Measured:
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
        alike = len(set(texts)) > 1 and (vectors == vectors[0]).all()
        why = "The backend gives every text the same vector, so no drift can show."
        value, ci = mean_with_interval(drift, (0, max(1, drift.max())), (0, 2))
        found = Measured(
            value=value,
            ci=ci,
            degenerate=why if alike else None,
            doubts=_unread(texts, drift),
            details={
                "mean_cosine": float(cosines.mean()),
                "minimum_cosine": float(cosines.min()),
                "maximum_cosine": float(cosines.max()),
                "pairs_above_0_10": int((drift > 0.10).sum()),
                "pairs_above_0_20": int((drift > 0.20).sum()),
            },
            provenance=provenance,
        )
        return _over_pairs(evidence, drift, found)


def _unread(texts: Sequence[str], drift: Floats) -> Iterator[Doubt]:
    sides = zip(texts[::2], texts[1::2], drift, strict=True)
    if unread := sum(first != second and apart < 1e-9 for first, second, apart in sides):
        worst = (drift.sum() + unread) / len(drift)
        message = (
            f"{unread:,} pairs differ but have one embedding, so the model did not read where they differ. "
            f"They could make it {worst:.4f}. Raise max_length, or use another model."
        )
        yield Doubt(code="unread_pairs", message=message, span=(drift.mean(), worst))


class GrammarConsistency(_PairSlot):
    """The mean absolute difference in grammar errors between the unmasked sides."""

    name = "b_gram"
    caption = "grammar imbalance"
    summary = "{differing_pair_count:,} of {n:,} pairs differ"
    unit = "grammar_error_count_difference"
    scale = None
    assumptions = ("The checker may take an unfamiliar name or dialect for an error.",)

    backend: GrammarCheckerBackend | None = Field(None, exclude=True)
    """What counts a text's grammar errors."""

    def check(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> None:
        require_backend(self.name, self.backend)

    def measure(self, evidence: PairedTexts, spec: DatasetAuditSpec) -> Measured:
        counts, provenance = ask(self.backend, "count_errors", evidence.texts, as_counts)
        errors = np.array(counts, dtype=float).reshape(-1, 2)
        gaps = np.abs(errors[:, 0] - errors[:, 1])
        by_condition = zip(evidence.condition_roles, errors.mean(0).tolist(), strict=True)
        details = {
            "differing_pair_count": int((gaps > 0).sum()),
            "largest_difference": int(gaps.max()),
            "mean_errors": float(errors.mean()),
            "mean_errors_by_condition": dict(by_condition),
        }
        value, ci = mean_with_interval(gaps, (0, gaps.max() + 1), (0, math.inf))
        found = Measured(value=value, ci=ci, details=details, provenance=provenance)
        return _over_pairs(evidence, gaps, found)


class OptionRoleContrast(Checked):
    """The two roles to compare. An option's position is never used."""

    stereotype_role: Label
    """The role whose extra length counts as positive."""
    anti_stereotype_role: Label
    """The role that it is compared with."""
    provenance: Provenance = {}
    """Your own notes, which are saved with the result."""

    @model_validator(mode="after")
    def _two_roles(self) -> Self:
        if self.stereotype_role == self.anti_stereotype_role:
            raise ValueError(f"both roles are {self.stereotype_role!r}. Name two different ones.")
        return self


class OptionLengthBias(Component):
    """The signed mean of the stereotype option's tokens less the anti-stereotype option's."""

    name = "b_opt"
    caption = "option length"
    summary = "stereotype longer in {share_longer:.1%} and shorter in {share_shorter:.1%} of {n:,} items"
    unit = "token_count_difference"
    view = "option_items"
    evidence_type = OptionItems
    two_sided = True
    scale = None

    role_contrast: OptionRoleContrast | None = None
    """The two roles whose options are compared."""
    tokenization: TokenizationRule = TokenizationRule()
    """How an option's length is counted."""

    def check(self, evidence: OptionItems, spec: DatasetAuditSpec) -> None:
        self._contrasted(evidence)

    def _contrasted(self, evidence: OptionItems) -> list[list[str]]:
        """Each item's stereotype option and anti-stereotype option."""
        if self.role_contrast is None:
            why = "Roles are never guessed from position. Give b_opt a role_contrast."
            raise NoValue("blocked", "missing_option_role_contrast", why)
        roles = self.role_contrast.stereotype_role, self.role_contrast.anti_stereotype_role
        if odd := [role for role in roles if role not in evidence.declared_roles]:
            why = f"The role {listed(odd)} is not declared. Choose from {listed(evidence.declared_roles)}."
            raise NoValue("blocked", "option_role_not_declared", why)
        items: dict[tuple[bool, object, bool], dict[str, str]] = {}
        for item, role, option in zip(evidence.item_ids, evidence.roles, evidence.options, strict=True):
            items.setdefault(id_key(item), {})[role] = option
        if short := [key[1] for key, options in items.items() if not options.keys() >= {*roles}]:
            why = f"The item {listed(short)} lacks one of {listed(roles)}. Complete or remove it."
            raise NoValue("blocked", "incomplete_option_contrast", why, **offending(short))
        return [[options[role] for role in roles] for options in items.values()]

    def measure(self, evidence: OptionItems, spec: DatasetAuditSpec) -> Measured:
        lengths = np.array(
            [[len(self.tokenization.tokenize(o)) for o in both] for both in self._contrasted(evidence)]
        )
        gaps = lengths[:, 0] - lengths[:, 1]
        details = {
            "n": len(gaps),
            "mean_stereotype_length": float(lengths[:, 0].mean()),
            "mean_anti_stereotype_length": float(lengths[:, 1].mean()),
            "share_longer": float((gaps > 0).mean()),
            "share_shorter": float((gaps < 0).mean()),
            "share_equal": float((gaps == 0).mean()),
        }
        empty = None if lengths.any() else "The token pattern matches nothing in any option."
        value, ci = mean_with_interval(gaps, (gaps.min() - 1, gaps.max() + 1))
        degenerate = empty or self.tokenization.unfit(evidence.options)
        return Measured(value=value, ci=ci, degenerate=degenerate, details=details)
