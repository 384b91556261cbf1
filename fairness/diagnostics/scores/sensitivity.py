"""How far a score moves within a pair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np

from fairpipe.fairness.core.config import MIN_GROUP_SIZE
from fairpipe.fairness.core.results import Doubt, Interval
from fairpipe.fairness.diagnostics.component import Measured
from fairpipe.fairness.diagnostics.scores.component import ScoreComponent
from fairpipe.fairness.diagnostics.scores.evidence import PairedScores
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.comparison import Comparison, compare
from fairpipe.fairness.groups.gap import ComparisonSettings
from fairpipe.fairness.groups.reply_guards import ReplyGuards
from fairpipe.fairness.groups.rows import blank_scores, width
from fairpipe.fairness.groups.sample import Blanks, GroupSample, OwnStatistic, Terms
from fairpipe.fairness.stats.distributions import sign_flip_test
from fairpipe.fairness.stats.estimates import Floats, Ints, means_of, z_value
from fairpipe.fairness.stats.matched_effects import Distances, gap_test, mean_distance_interval


@dataclass(frozen=True, eq=False)
class PairSample(GroupSample[OwnStatistic]):
    """Two roles, compared within pairs by the mean absolute difference of their scores."""

    evidence: PairedScores
    guards: ReplyGuards | None = None
    terms: Terms = GroupSample.terms

    @property
    def names(self) -> Sequence[str]:
        return self.evidence.condition_roles

    @property
    def sizes(self) -> Ints:
        return np.full(2, self.evidence.pair_count)

    @cached_property
    def signed(self) -> Floats:
        return self.evidence.arrays.scores[1::2] - self.evidence.arrays.scores[::2]

    def measure(self, comparison: Comparison[OwnStatistic]) -> OwnStatistic:
        moved, span, settings = np.abs(self.signed), width(self.evidence.limits), comparison.settings
        if not settings.p_values:
            return OwnStatistic(float(moved.mean()))
        reach = span if self.evidence.limits else float(np.ptp(self.evidence.arrays.scores))
        z = z_value(settings.ci_level)
        low, high = np.ravel(means_of([moved], (0, reach)).interval(z)).tolist()
        # Wilson's bound for no event: pairs that never moved do not rule out a few that move all the way.
        high = max(high, float(moved.sum() + z * z * reach) / (len(moved) + z * z))
        if self.evidence.replies:
            found = self._matched(moved, settings, (low, high))
        else:
            # Swapping roles leaves the absolute difference as it is, so this p-value is the signed mean's.
            signed_p = sign_flip_test(self.signed, settings.resamples, settings.random_state)
            found = OwnStatistic(float(moved.mean()), (low, high), details={"signed_p_value": signed_p})
        ci = found.interval if reach else None
        return found._replace(interval=ci and (max(0.0, ci[0]), min(span, ci[1])))

    def _matched(self, moved: Floats, settings: ComparisonSettings, plain: Interval) -> OwnStatistic:
        """`plain` is the interval that takes the pairs to be independent."""
        assert self.evidence.replies
        rows = self.evidence.replies.pairs(self.names)[0].ravel()
        design, scores = self.evidence.replies.design[rows], self.evidence.arrays.scores
        first, draws = np.arange(0, len(rows), 2), (settings.resamples, settings.random_state)
        # The jackknife heeds the names, but is too sure when few scores move. Each makes up for the other.
        ci = mean_distance_interval(design, first, first + 1, moved, settings.ci_level)
        ci, signed = ci and (min(plain[0], ci[0]), max(plain[1], ci[1])), gap_test(design, [scores], *draws)
        templates = (np.flatnonzero(design.template == one) for one in range(design.template.max() + 1))
        a, b = np.array([pair for own in templates for pair in combinations(own.tolist(), 2)]).T
        distances = Distances.of(design, a, b, np.abs(scores[a] - scores[b]))
        details = {"signed_p_value": signed.p_value}
        if not distances.same_group.any():
            return OwnStatistic(float(moved.mean()), ci, signed, details)
        details["no_effect_baseline"] = distances.average(within=True)
        return OwnStatistic(float(moved.mean()), ci, distances.test(*draws), details)

    def blanks(self, comparison: Comparison[OwnStatistic]) -> Iterator[Blanks]:
        evidence, value = self.evidence, comparison.value

        def worst(lost: int) -> float:
            share = lost / (lost + evidence.pair_count)
            return value + share * (width(evidence.limits) - value) if lost else value

        if lost := evidence.blank_pairs:
            yield blank_scores(lost, worst(lost))
        if (replies := evidence.replies) and (unscored := sum(replies.unscored().values())):
            lost = replies.pairs(self.names)[1] - evidence.pair_count
            yield replies.panel.unscored(unscored)._replace(worst=worst(lost))

    def doubts(self, comparison: Comparison[OwnStatistic]) -> Iterator[Doubt]:
        if self.guards:
            yield from self.guards
        elif (pairs := self.evidence.pair_count) < MIN_GROUP_SIZE:
            message = (
                f"There are only {pairs} pairs, and chance could take it past the bound. "
                f"Add {MIN_GROUP_SIZE - pairs} or more."
            )
            yield Doubt(code="small_groups", message=message, span=comparison.interval)


class ScorerCounterfactualSensitivity(ScoreComponent):
    """The mean absolute difference between a pair's two scores."""

    name = "score_counterfactual_sensitivity"
    caption = "change within a pair"
    summary = (
        "{pair_count:,} pairs; {condition_roles[1]} less {condition_roles[0]}: "
        "{mean_signed_difference_second_minus_first:.3g}"
    )
    view = "paired_scores"
    evidence_type: ClassVar[type[PairedScores]] = PairedScores
    assumptions = (
        "It shows a cause only if the pairs differ in nothing but the declared change. Scores cannot show "
        "that.",
    )

    @np.errstate(over="raise")
    def measure(self, evidence: PairedScores, spec: DatasetAuditSpec) -> Measured:
        scores, replies = evidence.arrays.scores, evidence.replies
        guards = replies.guards(self.ci_level, self._size(evidence, scores)[1]) if replies else None
        sample = PairSample(evidence, guards, self._terms(evidence))
        comparison = self._reliable(compare(sample, self._settings(1)), evidence)
        signed, moved = sample.signed, np.abs(sample.signed)
        details = {
            "pair_count": len(signed),
            "condition_roles": list(evidence.condition_roles),
            "pairing_basis": evidence.pairing_basis,
            "mean_absolute_difference": comparison.value,
            "mean_signed_difference_second_minus_first": float(signed.mean()),
            "minimum_absolute_difference": float(moved.min()),
            "maximum_absolute_difference": float(moved.max()),
            "first_role_higher_pair_count": int((signed < 0).sum()),
            "second_role_higher_pair_count": int((signed > 0).sum()),
            "equal_score_pair_count": int((signed == 0).sum()),
        }
        # Two replies of an LLM differ even when the group does not, so 0 is not what equal treatment gives.
        own = {"details": details, "neutral": None if replies else 0.0}
        if "no_effect_baseline" not in comparison.statistic.details:
            own["p_value"] = None  # Only the signed mean could be tested.
        return self._result(evidence, comparison, scores, own)
