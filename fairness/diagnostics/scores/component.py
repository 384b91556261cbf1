"""What the scorer audits share: their settings, and the way from a comparison to a result."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, StrictBool

from fairpipe.fairness.core.config import CI_LEVEL, RESAMPLES, SEED
from fairpipe.fairness.core.results import Amounts, MetricResult, Notice
from fairpipe.fairness.diagnostics.component import Component, Measured, decisive
from fairpipe.fairness.diagnostics.fields import Count, Number
from fairpipe.fairness.diagnostics.scores.evidence import ScoreEvidence
from fairpipe.fairness.groups.comparison import Comparison
from fairpipe.fairness.groups.gap import ComparisonSettings
from fairpipe.fairness.groups.rows import SATURATED, saturation, width
from fairpipe.fairness.groups.sample import OwnStatistic, S, Terms
from fairpipe.fairness.stats.estimates import Floats

_MORE_NAMES = "Add names and templates to the LLM audit. More repeats would not help."
_FEWEST_UNBOUNDED = 5
"""With fewer scores in a group, and no range, nothing says how far they can spread."""


class ScoreComponent(Component):
    """A scorer audit. `with_ci=False` gives the point value alone, with no interval and no test."""

    target_kind = "score_table"
    unit = "score_units"

    with_ci: StrictBool = True
    """Whether the interval and the test are computed."""
    ci_level: Annotated[Number, Field(gt=0, lt=1)] = CI_LEVEL
    """The coverage of the interval."""
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = RESAMPLES
    """The draws behind the test and the interval."""
    random_state: Count = SEED
    """The seed of those draws."""

    def _settings(self, min_group_size: int) -> ComparisonSettings:
        draws = self.ci_level, self.resamples, self.random_state
        return ComparisonSettings(min_group_size, *draws, intervals=self.with_ci, p_values=self.with_ci)

    def _terms(self, evidence: ScoreEvidence) -> Terms:
        more = _MORE_NAMES if evidence.replies else "Add rows, or give the scores' range."
        return Terms("replies" if evidence.replies else "rows", more if self.with_ci else "Leave with_ci on.")

    def _span(self, evidence: ScoreEvidence) -> float:
        """The most that the value can be."""
        return width(evidence.limits)

    def _size(self, evidence: ScoreEvidence, scores: Floats) -> tuple[float | None, Amounts | None]:
        """What a bound is measured against: the scores' range and, if they have a unit, their mean."""
        span = self._span(evidence)
        if span <= 1 or (not evidence.limits and scores.min() >= 0 and scores.max() <= 1):
            return min(1.0, span), None
        reach = np.abs(scores).max() or 1.0
        amounts = Amounts(mean=scores.mean(), spread=(scores / reach).std() * reach)
        return (span if evidence.limits else None), amounts

    def _reliable(self, comparison: Comparison[S], evidence: ScoreEvidence) -> Comparison[S]:
        """The comparison, with no interval if its scores are too few to give one."""
        if evidence.replies or evidence.limits or min(comparison.n_per_group.values()) >= _FEWEST_UNBOUNDED:
            return comparison
        return replace(comparison, settings=comparison.settings._replace(intervals=False))

    def _result(
        self, evidence: ScoreEvidence, comparison: Comparison[Any], scores: Floats, own: dict[str, Any]
    ) -> Measured:
        """`scores` are those of the compared groups, and `own` the fields that only this component knows."""
        found, (scale, amounts) = comparison.findings() | own, self._size(evidence, scores)
        details = {
            **own.get("details", {}),
            "score_name": evidence.score_name,
            "score_range": evidence.score_range and list(evidence.score_range),
            "sample_count": len(scores),
            **(comparison.test.details() if comparison.test else {}),
            **(comparison.statistic.details if isinstance(comparison.statistic, OwnStatistic) else {}),
        }
        if self.with_ci and not comparison.interval:
            details["note"] = "No interval: there are too few names, prompts or rows, or no score varies."
        if replies := evidence.replies:
            details |= {"unscored": replies.unscored(), "in_place_of_a_sample": _MORE_NAMES}
            found["caveat"] = replies.caveat
        found["degenerate"] = SATURATED.get(saturation(scores, evidence.limits)) or found["degenerate"]
        return Measured(
            **found | {"details": details, "doubts": decisive(comparison)}, scale=scale, amounts=amounts
        )

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        if result.degenerate:
            yield Notice(code="saturated", message=f"{self.name}: {result.degenerate}")
        yield from super().notices(result)
