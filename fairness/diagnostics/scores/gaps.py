"""The largest gap between two groups' scores: in their means, their event rates and their distributions."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import StrictBool

from fairpipe.fairness.core.config import MIN_GROUP_SIZE
from fairpipe.fairness.core.details import Details
from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Interval, MetricResult, Notice
from fairpipe.fairness.diagnostics.component import Measured, NoValue
from fairpipe.fairness.diagnostics.fields import Checked, Count, Label, Number, Provenance
from fairpipe.fairness.diagnostics.scores.component import ScoreComponent
from fairpipe.fairness.diagnostics.scores.distributions import (
    ReplyDistributions,
    RowDistributions,
    UnitDistributions,
    pairwise,
)
from fairpipe.fairness.diagnostics.scores.evidence import ScoredGroups, ScoreEvidence
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.comparison import Comparison, taking_part
from fairpipe.fairness.groups.replies import ReplyMeans
from fairpipe.fairness.groups.rows import RowSample
from fairpipe.fairness.groups.sample import GroupSample
from fairpipe.fairness.groups.spellings import respelled
from fairpipe.fairness.groups.unit_rows import UnitRows
from fairpipe.fairness.stats.estimates import Floats

MOST_GROUPS = 200
_OPERATORS = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less}


class ScoreRateTransform(Checked):
    """The rule that turns a score into an event. No part of it has a default.

    Examples:
        >>> from fairpipe.diagnostics import ScoreRateTransform
        >>> ScoreRateTransform(event_name="toxic", threshold=0.5, direction="higher", inclusive=True).operator
        '>='
    """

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
        """1 for each score that meets the threshold, and 0 for the others."""
        happened: Floats = _OPERATORS[self.operator](scores, self.threshold).astype(float)
        return happened


class _GroupGap(ScoreComponent):
    view = "scored_groups"
    evidence_type: ClassVar[type[ScoredGroups]] = ScoredGroups

    quantity: ClassVar[str] = "mean_score"
    """What a report says that the groups differ in."""

    min_group_size: Count = MIN_GROUP_SIZE
    """Smaller groups are reported, but not compared. It does not apply to an LLM audit's groups."""

    def check(self, evidence: ScoredGroups, spec: DatasetAuditSpec) -> None:
        if len(evidence.support) <= MOST_GROUPS:
            return
        if (groups := self._comparison(evidence).or_all_groups().compared.sum()) > MOST_GROUPS:
            why = f"{groups:,} groups have too many pairs to list. Merge them into {MOST_GROUPS} or fewer."
            raise NoValue("blocked", "too_many_groups", why)

    @np.errstate(over="raise")
    def measure(self, evidence: ScoredGroups, spec: DatasetAuditSpec) -> Measured:
        large = self._comparison(evidence)
        comparison = self._reliable(large.or_all_groups(), evidence)
        sizes = dict(sorted(comparison.n_per_group.items()))
        own = self._describe(comparison)
        own["n_per_group"] = sizes
        own["details"] |= {"support": list(sizes), "group_counts": sizes, "denominator": "rows"}
        if changed := {label: name for label, name in evidence.spellings.items() if label != name}:
            own["details"]["spellings"] = changed
        if people := {name: n for name, n in _people(evidence).items() if name in sizes}:
            own["details"]["group_units"] = people
        if not (large.enough or own.get("degenerate")):
            least, have = self.min_group_size, people or sizes
            largest = sorted(have, key=lambda name: -have[name])[:2]
            more = [f"{least - have[name]:,} to {listed([name])}" for name in largest if have[name] < least]
            own["degenerate"] = (
                f"{large.shortfall('units' if people else 'scores')} Add {' and '.join(more)}."
            )
        scores = evidence.arrays.scores
        if len(sizes) < len(evidence.by_group):
            scores = np.concatenate([evidence.by_group[name] for name in sizes])
        return self._result(evidence, comparison, scores, own)

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        yield from respelled(str(result.attribute), result.details.get("spellings", {}))
        yield from super().notices(result)

    def _comparison(self, evidence: ScoredGroups) -> Comparison[Any]:
        sample, least = self._sample(evidence), 1 if evidence.replies else self.min_group_size
        sizes = np.array(list(people.values())) if (people := _people(evidence)) else sample.sizes
        return Comparison(sample, self._settings(least), taking_part(sample.names, sizes, least))

    def _sample(self, evidence: ScoredGroups) -> GroupSample[Any]:
        raise NotImplementedError

    def _describe(self, comparison: Comparison[Any]) -> dict[str, Any]:
        """The fields of the result that the comparison does not give."""
        return {"details": {}}

    def _replies(self, evidence: ScoredGroups, values: Floats, limits: Interval | None) -> ReplyMeans:
        """An LLM audit's replies, with a value for each, or NaN."""
        assert evidence.replies
        amounts, terms = self._size(evidence, evidence.arrays.scores)[1], self._terms(evidence)
        guards = evidence.replies.guards(self.ci_level, amounts, [values])
        return ReplyMeans(guards, ~np.isnan(values), {self.quantity: values}, limits, terms=terms)


def _people(evidence: ScoredGroups) -> dict[str, int]:
    return {name: len(np.unique(own)) for name, own in evidence.units_by_group.items()}


def _rows(evidence: ScoredGroups) -> Callable[..., RowSample]:
    return partial(UnitRows, units=evidence.units_by_group) if evidence.units else RowSample


def _gap_details(comparison: Comparison[Any], of: Literal["mean", "rate"]) -> dict[str, Any]:
    """With the keys of fairlms, which list every pair."""
    names, (member,) = comparison.sample.names, comparison.statistic.members
    values = dict(sorted(zip(comparison.n_per_group, member.values.tolist(), strict=True)))
    found = [
        {f"left_{of}": a, f"right_{of}": b, "signed_gap_right_minus_left": b - a, "absolute_gap": abs(b - a)}
        for a, b in combinations(values.values(), 2)
    ]
    infix, gap = "_rate" * (of == "rate"), comparison.statistic.details(names)
    details = pairwise(list(values), f"pairwise{infix}_gaps", "absolute_gap", found)
    ends: list[str] = sorted(details["argmax_groups"], key=values.__getitem__)
    lower, higher = ends if comparison.value else (None, None)
    details |= {f"group_{of}s": values, f"higher{infix}_group": higher, f"lower{infix}_group": lower}
    return details | (gap if comparison.value else Details(gaps=gap.gaps)).to_dict()


class ScorerMeanGap(_GroupGap):
    """The largest gap between two groups' mean scores. `audit_scores` has an example."""

    name = "score_mean_gap"
    caption = "gap in means"
    summary = "{argmax_groups[0]} and {argmax_groups[1]}"
    assumptions = ("The groups' rows are alike in all that the scorer should heed.",)

    def _sample(self, evidence: ScoredGroups) -> GroupSample[Any]:
        if evidence.replies:
            return self._replies(evidence, evidence.replies.scores, evidence.limits)
        blank, terms = evidence.blank_scores, self._terms(evidence)
        return _rows(evidence)(evidence.by_group, self.quantity, evidence.limits, blank, terms=terms)

    def _describe(self, comparison: Comparison[Any]) -> dict[str, Any]:
        return {"details": _gap_details(comparison, "mean")}


class ScorerRateGap(_GroupGap):
    """The largest gap between two groups' rates of an event that `transform` defines."""

    name = "score_rate_gap"
    caption = "gap in event rates"
    summary = "{transform[event_name]}: score {transform[operator]} {transform[threshold]:g}"
    unit = "proportion"
    quantity: ClassVar[str] = "event_rate"
    assumptions = ("The threshold was chosen before the scores were seen.",)

    transform: ScoreRateTransform | None = None
    """Which scores are events."""

    def check(self, evidence: ScoredGroups, spec: DatasetAuditSpec) -> None:
        if self.transform is None:
            why = "No rule says which scores are events. Give a ScoreRateTransform as its transform."
            raise NoValue("blocked", "missing_rate_transform", why)
        low, high = evidence.limits or (-np.inf, np.inf)
        if not low <= self.transform.threshold <= high:
            why = f"The threshold is outside score_range. Choose one from {low:g} to {high:g}."
            raise NoValue("blocked", "threshold_outside_score_range", why)
        super().check(evidence, spec)

    def _span(self, evidence: ScoreEvidence) -> float:
        return 1.0

    def _sample(self, evidence: ScoredGroups) -> GroupSample[Any]:
        assert self.transform
        if evidence.replies:
            scores = evidence.replies.scores
            happened = np.where(np.isnan(scores), np.nan, self.transform.events(scores))
            return self._replies(evidence, happened, (0, 1))
        events = {name: self.transform.events(own) for name, own in evidence.by_group.items()}
        blank, terms = evidence.blank_scores, self._terms(evidence)
        return _rows(evidence)(events, self.quantity, (0, 1), blank, events=True, terms=terms)

    def _describe(self, comparison: Comparison[Any]) -> dict[str, Any]:
        rule, details, sizes = self.transform, _gap_details(comparison, "rate"), comparison.n_per_group
        assert rule
        events = {name: round(rate * sizes[name]) for name, rate in details["group_rates"].items()}
        form = "standard" if rule.operator == ">=" else "variant"
        details["event_counts"] = events
        details["transform"] = {**rule.model_dump(mode="json"), "operator": rule.operator, "form": form}
        if events != sizes and any(events.values()):
            return {"details": details}
        alike = f"{'Every' if events == sizes else 'No'} score is {rule.operator} {rule.threshold:g}"
        return {"details": details, "degenerate": f"{alike}, so no gap can show."}


class ScorerWasserstein1Gap(_GroupGap):
    """The largest area between two groups' distribution functions."""

    name = "score_wasserstein_1_gap"
    caption = "gap in distributions"
    summary = "{argmax_groups[0]} and {argmax_groups[1]}"
    assumptions = (
        "Samples of one distribution are some way apart too: read the value beside no_effect_baseline.",
    )

    def _sample(self, evidence: ScoredGroups) -> GroupSample[Any]:
        scores, terms = evidence.by_group, self._terms(evidence)
        if evidence.replies:
            means = self._replies(evidence, evidence.replies.scores, evidence.limits)
            return ReplyDistributions(means.guards, means.scored, means, terms=terms)
        units = evidence.units_by_group
        rows = partial(UnitDistributions, units=units) if units else RowDistributions
        return rows(scores, self.quantity, evidence.limits, evidence.blank_scores, terms=terms)
