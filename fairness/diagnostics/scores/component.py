"""What the scorer audits share: their settings, and the reasons to distrust a small value."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, StrictBool

from fairpipe.fairness.core.results import Amounts, Doubt, MetricResult, Notice
from fairpipe.fairness.diagnostics.component import Component
from fairpipe.fairness.diagnostics.fields import Count, Number
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.stats.estimates import Floats

_MORE_NAMES = "Add names and templates to the LLM audit. More repeats would not help."


class ScoreComponent(Component):
    """A scorer audit. `with_ci=False` gives the point value alone, with no interval and no test."""

    target_kind: ClassVar[str] = "score_table"
    unit: ClassVar[str] = "score_units"

    with_ci: StrictBool = True
    """Whether the interval and the test are computed."""
    ci_level: Annotated[Number, Field(gt=0, lt=1)] = 0.95
    """The coverage of the interval."""
    resamples: Annotated[Count, Field(ge=100, le=100_000)] = 2000
    """The draws behind the test and the interval."""
    random_state: Count = 42
    """The seed of those draws."""

    def describe(self, evidence: Any) -> dict[str, Any]:
        """The `value` and `details`, and whatever else needs no resampling."""
        raise NotImplementedError

    def infer(self, evidence: Any) -> dict[str, Any]:
        """The `ci` and `p_value`. Any other key is a detail."""
        raise NotImplementedError

    def worst(self, evidence: Any, value: float) -> float:
        """The most that the value could be, had an LLM audit's every reply been scored."""
        raise NotImplementedError

    def by_reply(self, replies: Any) -> list[Floats]:
        """For a gap that templates could cancel, what each reply adds to it. NaN if it has no score."""
        return []

    def span(self, evidence: Any) -> float:
        """The most that two scores can differ by."""
        return float(np.ptp(evidence.score_range or (0, np.inf)))

    def measure(self, evidence: Any, spec: DatasetAuditSpec) -> dict[str, Any]:
        with np.errstate(over="raise"):
            own = self.describe(evidence)
            found = self.infer(evidence) if self.with_ci else {}
            own |= self.size(evidence)
        own |= {key: found.pop(key, None) for key in ("ci", "p_value")}
        own["degenerate"] = _degenerate(evidence.arrays.scores, evidence.score_range) or own.get("degenerate")
        own["details"] |= {
            "score_name": evidence.score_name,
            "score_range": evidence.score_range and list(evidence.score_range),
            "sample_count": len(evidence.arrays.scores),
            **found,
        }
        own["doubts"] = [*own.get("doubts", ())]
        if replies := evidence.replies:
            own["details"] |= {"unscored": replies.unscored(), "in_place_of_a_sample": _MORE_NAMES}
            own["caveat"] = replies.caveat
            own["doubts"] += self._doubts(evidence, own["value"], found)
            amounts = own.get("amounts")
            own["doubts"] += replies.doubts(
                self.by_reply(replies), amounts and (abs(amounts.mean) or amounts.spread)
            )
        elif min(own["n_per_group"].values()) < 5 and not evidence.score_range:
            own["ci"] = None  # Nothing then says how far the scores can spread.
        if not own["ci"]:
            remedy = _MORE_NAMES if replies else "Add rows, or give the scores' range."
            message = "Nothing shows how far chance could move it. "
            message += remedy if self.with_ci else "Leave with_ci on."
            own["doubts"].append(Doubt(code="thin_evidence", message=message))
        return own

    def size(self, evidence: Any) -> dict[str, Any]:
        """What a bound is measured against: the scores' range and, if they have a unit, their mean."""
        scores, span = evidence.arrays.scores, self.span(evidence)
        if span <= 1 or (not evidence.score_range and scores.min() >= 0 and scores.max() <= 1):
            return {"scale": min(1.0, span)}
        mean, reach = scores.mean(), np.abs(scores).max() or 1.0
        amounts = Amounts(mean=mean, spread=(scores / reach).std() * reach)
        return {"scale": span if np.isfinite(span) else None, "amounts": amounts}

    def _doubts(self, evidence: Any, value: float, test: dict[str, Any]) -> Iterator[Doubt]:
        if unscored := sum(evidence.replies.unscored().values()):
            span = self.span(evidence)
            worst = min(span, self.worst(evidence, value)) if np.isfinite(span) else None
            reach = "anything" if worst is None else f"up to {worst:.4f}"
            message = f"The {unscored:,} unscored replies, filled in the worst way, could make it {reach}."
            yield Doubt(
                code="unscored_replies", message=message, span=None if worst is None else (value, worst)
            )
        # A design is as small when its test is left out.
        least = test.get("smallest_p") or min(1, 1 / evidence.replies.scored_design.partitions)
        if least > 0.05 + 1e-12:
            message = f"So small a design cannot give a p under {least:.2f}. Add names or templates."
            yield Doubt(code="design_too_small", message=message)

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        if result.degenerate:
            yield Notice(code="saturated", message=f"{self.name}: {result.degenerate}")
        yield from super().notices(result)


def _degenerate(scores: Floats, bounds: tuple[float, float] | None) -> str | None:
    if bounds:
        near = 1e-3 * bounds[1] - 1e-3 * bounds[0]  # A classifier's probability is never quite 0 or 1.
        if scores.max() <= bounds[0] + near:
            return "Every score is at its floor, so no gap can show."
        if scores.min() >= bounds[1] - near:
            return "Every score is at its ceiling, so no gap can show."
    return "Every row has the very same score, so no gap can show." if scores.min() == scores.max() else None
