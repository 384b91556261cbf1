"""How far a score moves within a pair."""

from itertools import combinations
from typing import Any, ClassVar

import numpy as np

from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.diagnostics.datasets.inference import means_of, sign_flip_test
from fairpipe.fairness.diagnostics.groups import FEWEST_ROWS, blank_doubt
from fairpipe.fairness.diagnostics.scores.component import ScoreComponent
from fairpipe.fairness.diagnostics.scores.evidence import PairedScores
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.stats.estimates import Floats, z_value


def _differences(evidence: PairedScores) -> Floats:
    return evidence.arrays.scores[1::2] - evidence.arrays.scores[::2]


class ScorerCounterfactualSensitivity(ScoreComponent):
    """The mean absolute difference between a pair's two scores."""

    name: ClassVar[str] = "score_counterfactual_sensitivity"
    view: ClassVar[str] = "paired_scores"
    evidence_type: ClassVar[type[PairedScores]] = PairedScores
    assumptions: ClassVar[tuple[str, ...]] = (
        "It shows a cause only if the pairs differ in nothing but the declared change. Scores cannot show "
        "that.",
    )

    def describe(self, evidence: PairedScores) -> dict[str, Any]:
        signed = _differences(evidence)
        moved, sizes = np.abs(signed), dict.fromkeys(evidence.condition_roles, len(signed))
        details = {
            "pair_count": len(signed),
            "condition_roles": list(evidence.condition_roles),
            "pairing_basis": evidence.pairing_basis,
            "mean_absolute_difference": float(moved.mean()),
            "mean_signed_difference_second_minus_first": float(signed.mean()),
            "minimum_absolute_difference": float(moved.min()),
            "maximum_absolute_difference": float(moved.max()),
            "first_role_higher_pair_count": int((signed < 0).sum()),
            "second_role_higher_pair_count": int((signed > 0).sum()),
            "equal_score_pair_count": int((signed == 0).sum()),
        }
        # Two replies of an LLM differ even when the group does not, so 0 is not what equal treatment gives.
        neutral = None if evidence.replies else 0.0
        value, doubts = float(moved.mean()), []
        if lost := evidence.blank_pairs:
            worst = value + lost / (lost + len(moved)) * (self.span(evidence) - value)
            doubts.append(blank_doubt(lost, value, worst if evidence.score_range else None))
        return {
            "value": value,
            "neutral": neutral,
            "n_per_group": sizes,
            "details": details,
            "doubts": doubts,
        }

    def measure(self, evidence: PairedScores, spec: DatasetAuditSpec) -> dict[str, Any]:
        own = super().measure(evidence, spec)
        if not evidence.replies and (pairs := evidence.pair_count) < FEWEST_ROWS:
            message = (
                f"There are only {pairs} pairs, and chance could take it past the bound. "
                f"Add {FEWEST_ROWS - pairs} or more."
            )
            own["doubts"].insert(0, Doubt(code="small_groups", message=message, span=own["ci"]))
        return own

    def worst(self, evidence: PairedScores, value: float) -> float:
        assert evidence.replies
        lost = 1 - evidence.pair_count / evidence.replies.pairs(evidence.condition_roles)[1]
        return value + lost * (self.span(evidence) - value)

    def infer(self, evidence: PairedScores) -> dict[str, Any]:
        signed, span = _differences(evidence), self.span(evidence)
        reach = span if np.isfinite(span) else float(np.ptp(evidence.arrays.scores))
        moved, z = np.abs(signed), z_value(self.ci_level)
        low, high = np.ravel(means_of([moved], (0, reach)).interval(z)).tolist()
        # Wilson's bound for no event: pairs that never moved do not rule out a few that move all the way.
        high = max(high, float(moved.sum() + z * z * reach) / (len(moved) + z * z))
        if evidence.replies:
            found = self._of_replies(evidence)
            # The jackknife heeds the names, but is too sure when few scores move. Each mends the other.
            ci = found["ci"] and (min(low, found["ci"][0]), max(high, found["ci"][1]))
        else:
            # Swapping roles leaves the absolute difference as it is, so this p-value is the signed mean's.
            found = {"signed_p_value": sign_flip_test(signed, self.resamples, self.random_state)}
            ci = (low, high)
        if not ci or not reach:
            return {**found, "ci": None, "note": "No interval: too few names or prompts, or no score varies."}
        return {**found, "ci": (max(0.0, ci[0]), min(span, ci[1]))}

    def _of_replies(self, evidence: PairedScores) -> dict[str, Any]:
        from fairpipe.fairness.stats.matched_effects import Distances, gap_test, mean_distance_interval

        assert evidence.replies
        rows = evidence.replies.pairs(evidence.condition_roles)[0].ravel()
        design, scores = evidence.replies.design[rows], evidence.arrays.scores
        first, moved = np.arange(0, len(rows), 2), np.abs(_differences(evidence))
        signed = gap_test(design, [scores], self.resamples, self.random_state)
        found = {
            "ci": mean_distance_interval(design, first, first + 1, moved, self.ci_level),
            "signed_p_value": signed["p_value"],
            "smallest_p": signed["smallest_p"],
        }
        templates = (np.flatnonzero(design.template == one) for one in range(design.template.max() + 1))
        a, b = np.array([pair for own in templates for pair in combinations(own.tolist(), 2)]).T
        distances = Distances.of(design, a, b, np.abs(scores[a] - scores[b]))
        if not distances.same_group.any():
            return found
        test = distances.test(self.resamples, self.random_state)
        return {**found, **test, "no_effect_baseline": distances.average(within=True)}
