"""The largest gap between two groups' scores: in their means, their event rates and their distributions."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import StrictBool

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Interval, MetricResult, Notice
from fairpipe.fairness.diagnostics.component import NoValue
from fairpipe.fairness.diagnostics.datasets import inference
from fairpipe.fairness.diagnostics.fields import Checked, Count, Label, Number, Provenance
from fairpipe.fairness.diagnostics.groups import FEWEST_ROWS, Compared, mean_distance
from fairpipe.fairness.diagnostics.scores.component import ScoreComponent
from fairpipe.fairness.diagnostics.scores.evidence import ScoredGroups
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.spellings import respelled
from fairpipe.fairness.stats.estimates import Estimates, Floats, rate_estimates
from fairpipe.fairness.stats.intervals import gap_interval
from fairpipe.fairness.stats.matched import Design
from fairpipe.fairness.stats.pairs import named_gaps

MOST_GROUPS = 200
_OPERATORS = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less}


class ScoreRateTransform(Checked):
    """The rule that turns a score into an event. No part of it has a default."""

    event_name: Label
    """The event's name in the report."""
    threshold: Number
    """The score at which the event begins."""
    direction: Literal["higher", "lower"]
    """The side of the threshold on which a score is an event."""
    inclusive: StrictBool
    """Whether a score equal to the threshold is an event."""
    provenance: Provenance = {}
    """Your own notes, which are saved with the result."""

    @property
    def operator(self) -> str:
        return (">" if self.direction == "higher" else "<") + "=" * self.inclusive

    def events(self, scores: Floats) -> Floats:
        happened: Floats = _OPERATORS[self.operator](scores, self.threshold).astype(float)
        return happened


def _design(evidence: ScoredGroups) -> Design | None:
    return evidence.replies.scored_design if evidence.replies else None


class _GroupGap(ScoreComponent):
    view: ClassVar[str] = "scored_groups"
    evidence_type: ClassVar[type[ScoredGroups]] = ScoredGroups

    quantity: ClassVar[str] = "mean_score"
    """What a report says that the groups differ in."""

    min_group_size: Count = FEWEST_ROWS
    """Smaller groups are reported, but not compared. It does not apply to an LLM audit's groups."""

    def check(self, evidence: ScoredGroups, spec: DatasetAuditSpec) -> None:
        if (groups := len(self._compared(evidence).groups)) > MOST_GROUPS:
            why = f"{groups:,} groups have too many pairs to list. Merge them into {MOST_GROUPS} or fewer."
            raise NoValue("blocked", "too_many_groups", why)

    def measure(self, evidence: ScoredGroups, spec: DatasetAuditSpec) -> dict[str, Any]:
        rows = self._compared(evidence)
        own = super().measure(evidence.only(rows.groups), spec)
        limits, value = self._limits(evidence), own["value"]

        def interval(samples: list[Floats]) -> Interval:
            # No distance between two distributions is less than that between their means.
            extremes = limits or (evidence.arrays.scores.min(), evidence.arrays.scores.max())
            estimates = inference.means_of(samples, extremes)
            if not estimates.variance.all():
                return 0.0, 0.0
            return gap_interval([estimates], self.ci_level, self.resamples, self.random_state)

        own["doubts"][:0] = [
            *rows.blank_doubts(value, self._distance, evidence.blank_scores, limits),
            *rows.doubts(value, self._distance, interval),
        ]
        if not rows.enough:
            short = sorted(rows.known, key=lambda name: -len(rows.known[name]))[:2]
            short = [name for name in short if len(rows.known[name]) < rows.floor]
            own["degenerate"] = own["degenerate"] or (
                f"Fewer than two groups have the {rows.floor:,} scores that a comparison needs. Add "
                + " and ".join(f"{rows.floor - len(rows.known[n]):,} to {listed([n])}" for n in short)
                + "."
            )
        if changed := {label: name for label, name in evidence.spellings.items() if label != name}:
            own["details"]["spellings"] = changed
        own["details"]["denominator"] = "rows"
        return own | {"excluded_groups": rows.small}

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        yield from respelled(str(result.attribute), result.details.get("spellings", {}))
        yield from super().notices(result)

    def by_reply(self, replies: Any) -> list[Floats]:
        return [np.where(np.isnan(replies.scores), np.nan, self._values(replies.scores))]

    def _compared(self, evidence: ScoredGroups) -> Compared:
        samples = zip(evidence.arrays.labels, map(self._values, evidence.arrays.samples), strict=True)
        return Compared(dict(samples), 1 if evidence.replies else self.min_group_size)

    def _values(self, scores: Floats) -> Floats:
        """What is compared."""
        return scores

    def _limits(self, evidence: ScoredGroups) -> Interval | None:
        """The least and the most that those can be."""
        return (evidence.score_range[0], evidence.score_range[1]) if evidence.score_range else None

    def _distance(self, first: Floats, second: Floats) -> float:
        return mean_distance(first, second)

    def worst(self, evidence: ScoredGroups, value: float) -> float:
        """A group's unscored share can move its mean, or its distribution, by that share of the span."""
        assert evidence.replies
        planned = Counter(evidence.replies.groups)
        shares = sorted(n / planned[group] for group, n in evidence.replies.unscored().items())
        return value + self.span(evidence) * sum(shares[-2:])

    def _widest(
        self, evidence: ScoredGroups, key: str, measure: str, found: list[dict[str, Any]]
    ) -> dict[str, Any]:
        """`found` has an entry for each pair of groups, in sorted order."""
        names = list(combinations(evidence.support, 2))
        value = max(one[measure] for one in found)
        # Rounding must not decide a tie.
        first = next(at for at, one in enumerate(found) if one[measure] >= value * (1 - 1e-12))
        sizes = dict(zip(evidence.support, map(len, evidence.arrays.samples), strict=True))
        details = {
            "support": list(evidence.support),
            "group_counts": sizes,
            key: [
                {"left_group": a, "right_group": b, **one} for (a, b), one in zip(names, found, strict=True)
            ],
            "argmax_groups": list(names[first]),
        }
        return {"value": value, "n_per_group": sizes, "details": details}

    def _gaps(self, evidence: ScoredGroups, of: Literal["mean", "rate"], values: Floats) -> dict[str, Any]:
        found = [
            {
                f"left_{of}": float(a),
                f"right_{of}": float(b),
                "signed_gap_right_minus_left": float(b - a),
                "absolute_gap": float(abs(b - a)),
            }
            for a, b in combinations(values, 2)
        ]
        infix = "_rate" * (of == "rate")
        fields = self._widest(evidence, f"pairwise{infix}_gaps", "absolute_gap", found)
        by_group = dict(zip(evidence.support, values.tolist(), strict=True))
        ends = sorted(fields["details"]["argmax_groups"], key=by_group.__getitem__)
        lower, higher = ends if fields["value"] else (None, None)
        fields["details"] |= {
            f"group_{of}s": by_group,
            f"higher{infix}_group": higher,
            f"lower{infix}_group": lower,
        }
        if lower and higher:
            fields["details"] |= {"lowest_group": lower, "lowest_value": by_group[lower]}
            fields["details"] |= {"highest_group": higher, "highest_value": by_group[higher]}
            fields["details"]["quantity"] = self.quantity
        return fields

    def _gap_inference(
        self, evidence: ScoredGroups, scores: Floats, independent: Estimates
    ) -> dict[str, Any]:
        span, estimates = self.span(evidence), independent
        if design := _design(evidence):
            from fairpipe.fairness.stats.matched_effects import gap_test, group_means

            test = gap_test(design, [scores], self.resamples, self.random_state)
            matched = group_means(
                design, scores, span if np.isfinite(span) else np.ptp(scores), self.ci_level
            )
            if matched is None:
                return {**test, "note": "No interval: each group has one name or one prompt."}
            estimates = matched
        else:
            test = inference.mean_gap_test(evidence.arrays.codes, scores, self.resamples, self.random_state)
        if not estimates.variance.all() or not (np.isfinite(span) or np.ptp(scores)):
            return {**test, "note": "No interval: the scores never vary, and have no score_range."}
        low, high = gap_interval([estimates], self.ci_level, self.resamples, self.random_state)
        gaps = named_gaps([evidence.support], [estimates], self.ci_level, self.resamples, self.random_state)
        named = [{"quantity": self.quantity, **gap} for gap in gaps if gap.pop("member") == 0]
        return {**test, "ci": (low, min(high, span)), **({"gaps": named} if named else {})}

    def _mean_inference(self, evidence: ScoredGroups) -> dict[str, Any]:
        scores = evidence.arrays.scores
        extremes = self._limits(evidence) or (scores.min(), scores.max())
        return self._gap_inference(evidence, scores, inference.means_of(evidence.arrays.samples, extremes))


class ScorerMeanGap(_GroupGap):
    """The largest gap between two groups' mean scores."""

    name: ClassVar[str] = "score_mean_gap"
    assumptions: ClassVar[tuple[str, ...]] = (
        "The groups' rows are alike in all that the scorer should heed.",
    )

    def describe(self, evidence: ScoredGroups) -> dict[str, Any]:
        # Extended precision, so that equal means do not differ by rounding.
        means = np.array([own.mean(dtype=np.longdouble) for own in evidence.arrays.samples], float)
        return self._gaps(evidence, "mean", means)

    def infer(self, evidence: ScoredGroups) -> dict[str, Any]:
        return self._mean_inference(evidence)


class ScorerRateGap(_GroupGap):
    """The largest gap between two groups' rates of an event that `transform` defines."""

    name: ClassVar[str] = "score_rate_gap"
    unit: ClassVar[str] = "proportion"
    quantity: ClassVar[str] = "event_rate"
    assumptions: ClassVar[tuple[str, ...]] = ("The threshold was chosen before the scores were seen.",)

    transform: ScoreRateTransform | None = None
    """Which scores are events."""

    def span(self, evidence: Any) -> float:
        return 1.0

    def check(self, evidence: ScoredGroups, spec: DatasetAuditSpec) -> None:
        if self.transform is None:
            why = "No rule says which scores are events. Give a ScoreRateTransform as its transform."
            raise NoValue("blocked", "missing_rate_transform", why)
        low, high = evidence.score_range or (-np.inf, np.inf)
        if not low <= self.transform.threshold <= high:
            why = f"The threshold is outside score_range. Choose one from {low:g} to {high:g}."
            raise NoValue("blocked", "threshold_outside_score_range", why)
        super().check(evidence, spec)

    def _values(self, scores: Floats) -> Floats:
        assert self.transform
        return self.transform.events(scores)

    def _limits(self, evidence: ScoredGroups) -> Interval:
        return 0.0, 1.0

    def _counts(self, evidence: ScoredGroups) -> Any:
        assert self.transform
        return np.array(
            [(self.transform.events(own).sum(), len(own)) for own in evidence.arrays.samples], int
        ).T

    def describe(self, evidence: ScoredGroups) -> dict[str, Any]:
        rule = self.transform
        assert rule
        events, sizes = self._counts(evidence)
        fields = self._gaps(evidence, "rate", events / sizes)
        form = "standard" if rule.operator == ">=" else "variant"
        fields["details"] |= {
            "event_counts": dict(zip(evidence.support, events.tolist(), strict=True)),
            "transform": {**rule.model_dump(mode="json"), "operator": rule.operator, "form": form},
        }
        if events.sum() in (0, sizes.sum()):
            which = "Every" if events.any() else "No"
            fields["degenerate"] = f"{which} score is {rule.operator} {rule.threshold:g}, so no gap can show."
        return fields

    def infer(self, evidence: ScoredGroups) -> dict[str, Any]:
        assert self.transform
        events = self.transform.events(evidence.arrays.scores)
        return self._gap_inference(evidence, events, rate_estimates(*self._counts(evidence)))


class ScorerWasserstein1Gap(_GroupGap):
    """The largest area between two groups' distribution functions."""

    name: ClassVar[str] = "score_wasserstein_1_gap"
    assumptions: ClassVar[tuple[str, ...]] = (
        "Samples of one distribution are some way apart too: read the value beside no_effect_baseline.",
    )

    def describe(self, evidence: ScoredGroups) -> dict[str, Any]:
        found = [
            {"wasserstein_1": inference.wasserstein(*both)}
            for both in combinations(evidence.arrays.samples, 2)
        ]
        return self._widest(evidence, "pairwise_wasserstein_1", "wasserstein_1", found)

    def infer(self, evidence: ScoredGroups) -> dict[str, Any]:
        design = _design(evidence)
        group = design.group if design else evidence.arrays.codes
        found, noise = inference.wasserstein_test(
            group, evidence.arrays.scores, design, self.resamples, self.random_state
        )
        # The distance is off by no more than the distance between the groups' errors, which shuffles show.
        # They know nothing of scores that were not seen, for which the interval of the means allows.
        value, arm = self.describe(evidence)["value"], float(np.quantile(noise, (1 + self.ci_level) / 2))
        if not (means := self._mean_inference(evidence).get("ci")):
            return found
        ends = max(value - arm, means[0]), min(self.span(evidence), max(value + arm, means[1]))
        return found | {"ci": (min(value, ends[0]), max(value, ends[1]))}

    def _distance(self, first: Floats, second: Floats) -> float:
        return inference.wasserstein(first, second)
