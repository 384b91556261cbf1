"""The construction slots that compare groups."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from fairpipe.fairness.core.config import MIN_GROUP_SIZE
from fairpipe.fairness.core.details import Details
from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import MetricResult, Notice
from fairpipe.fairness.diagnostics.component import (
    EXTREMES,
    Component,
    Measured,
    NoValue,
    decisive,
    failure,
    offending,
)
from fairpipe.fairness.diagnostics.datasets.evidence import Grouped, GroupedTexts, TemplateGroups
from fairpipe.fairness.diagnostics.datasets.protocols import (
    DependencyParserBackend,
    as_counts,
    ask,
    require_backend,
)
from fairpipe.fairness.diagnostics.datasets.text_rules import (
    FramePredicate,
    InjectedFramePredicate,
    TokenizationRule,
)
from fairpipe.fairness.diagnostics.fields import WORD_PATTERN, Count, id_key
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.comparison import Comparison, compare
from fairpipe.fairness.groups.gap import ComparisonSettings, Gap, Member
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.rows import RowSample
from fairpipe.fairness.groups.sample import GroupSample, Joined
from fairpipe.fairness.stats.estimates import Ints


class _GroupSlot(Component):
    view = "grouped_texts"
    evidence_type = GroupedTexts

    def check(self, evidence: Grouped, spec: DatasetAuditSpec) -> None:
        if empty := [group for group, n in evidence.group_sample_counts.items() if not n]:
            why = f"The declared group {listed(empty)} has no rows. Supply some, or do not declare it."
            raise NoValue("blocked", "empty_declared_group", why, **offending(empty))


class _MeanSlot(_GroupSlot):
    min_group_size: Count = MIN_GROUP_SIZE
    """Smaller groups are reported, but not compared, if two groups are as large."""

    def _gap(
        self, evidence: Grouped, values: Sequence[float], quantity: str, mean: float | None = None
    ) -> dict[str, Any]:
        """The gap in means, as a share of the `mean` of all texts. With none, the values are 0 or 1."""
        scores = {group: np.array(own, float) for group, own in evidence.by_group(values).items()}
        sample = RowSample(scores, quantity, events=mean is None, unit=mean or 1.0, census=True)
        settings = ComparisonSettings(self.min_group_size, intervals=sample.events, p_values=False)
        comparison = compare(sample, settings).or_all_groups()
        return _fields(comparison, {group: fmean(scores[group]) for group in comparison.n_per_group})

    def _relative_gap(self, evidence: Grouped, sizes: Sequence[int], what: str) -> dict[str, Any]:
        if not (overall := fmean(sizes)):
            why = f"Every text has a {what} of 0, so there is no mean to divide by. Check how it is measured."
            raise NoValue("failed", f"zero_{what}_denominator", why)
        fields = self._gap(evidence, sizes, f"mean {what}", overall)
        fields["details"] |= {
            "overall_mean": overall,
            "note": f"as a share of the mean {what}, {overall:.3g}",
        }
        return fields


def _fields(comparison: Comparison[Any], values: Mapping[str, float]) -> dict[str, Any]:
    """`values` are the compared groups' own, in their own unit and in sorted order."""
    about = comparison.statistic.details(comparison.sample.names)
    details = Details(quantity=about.quantity).to_dict() | {"group_values": dict(values)}
    pair = list(values)[:2]
    if comparison.value:
        own = {"highest_value": values[about.highest_group], "lowest_value": values[about.lowest_group]}
        details |= about.to_dict() | own
        pair = sorted(end(values, key=values.__getitem__) for end in (min, max))  # A tie goes to the first.
    details["largest_gap_pair"] = pair
    return comparison.findings() | {"doubts": decisive(comparison), "details": details}


class LengthDisparity(_MeanSlot):
    """The largest gap in mean token count, over the mean of all texts."""

    name = "b_diff_len"
    caption = "length disparity"
    summary = f"mean tokens: {EXTREMES}"
    unit = "ratio_to_pooled_mean_token_count"
    caution = Notice(
        code="surface_tokens",
        message="b_diff_len counts surface tokens. A parser's or a model's tokens would give another value.",
    )

    tokenization: TokenizationRule = TokenizationRule(mode="regex", pattern=WORD_PATTERN)
    """How a text's length is counted."""

    def measure(self, evidence: GroupedTexts, spec: DatasetAuditSpec) -> Measured:
        lengths = [len(self.tokenization.tokenize(text)) for text in evidence.texts]
        fields = self._relative_gap(evidence, lengths, "length")
        return Measured(**fields | {"degenerate": self.tokenization.unfit(evidence.texts)})


class DependencyDepthDisparity(_MeanSlot):
    """The largest gap in mean dependency-tree depth, over the mean of all texts."""

    name = "b_diff_dep"
    caption = "depth disparity"
    summary = f"mean depth: {EXTREMES}"
    unit = "ratio_to_pooled_mean_depth"
    assumptions = ("Values are comparable only under the same parser.",)

    backend: DependencyParserBackend | None = Field(None, exclude=True)
    """What gives the depth of a text's parse tree."""

    def check(self, evidence: Grouped, spec: DatasetAuditSpec) -> None:
        require_backend(self.name, self.backend)
        super().check(evidence, spec)

    def measure(self, evidence: GroupedTexts, spec: DatasetAuditSpec) -> Measured:
        depths, provenance = ask(self.backend, "depths", evidence.texts, as_counts)
        return Measured(**self._relative_gap(evidence, depths, "depth"), provenance=provenance)


class FramingDisparity(_MeanSlot):
    """The largest gap in the share of a group's texts that have a frame."""

    name = "b_frame"
    caption = "framing disparity"
    summary = f"share framed: {EXTREMES}"
    unit = "proportion"

    predicate: FramePredicate | InjectedFramePredicate | None = None
    """What it is for a text to have the frame."""

    @field_validator("predicate", mode="before")
    @classmethod
    def _declared(cls, given: Any) -> Any:
        # Left to the union, a mistake would be reported once for each of its types.
        if callable(given):
            raise ValueError("a function needs an id and a version. Wrap it in InjectedFramePredicate.")
        return FramePredicate(**given) if isinstance(given, Mapping) else given

    def check(self, evidence: Grouped, spec: DatasetAuditSpec) -> None:
        if self.predicate is None:
            why = "There is no default frame. Give b_frame a predicate."
            raise NoValue("blocked", "missing_frame_predicate", why)
        super().check(evidence, spec)

    def measure(self, evidence: GroupedTexts, spec: DatasetAuditSpec) -> Measured:
        assert self.predicate is not None
        found = []
        for index, text in enumerate(evidence.texts):
            try:
                found.append(self.predicate.matches(text))
            except Exception as error:
                what = f"The predicate, on text {index},"
                raise failure("frame_predicate_failed", what, error, text_index=index) from error
        fields = self._gap(evidence, found, "share with the frame")
        fields["details"]["replayable"] = self.predicate.replayable
        if len(set(found)) == 1:
            fields["degenerate"] = (
                f"{'Every' if found[0] else 'No'} text has the frame, so groups cannot differ."
            )
        return Measured(**fields)

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        yield from super().notices(result)
        if self.predicate and not self.predicate.replayable:
            message = "b_frame's predicate is a function, so the report alone cannot reproduce the result."
            yield Notice(code="predicate_not_replayable", message=message)


class TemplateSample(GroupSample[Gap]):
    """Groups compared by how many distinct templates they have."""

    census = True

    def __init__(self, evidence: TemplateGroups) -> None:
        self._ids = evidence.by_group(list(map(id_key, evidence.template_ids)))
        self._unknown = self._ids.pop(MISSING, [])

    @property
    def names(self) -> Sequence[str]:
        return list(self._ids)

    @property
    def sizes(self) -> Ints:
        return np.array([len(own) for own in self._ids.values()])

    def distinct(self, unknown_in: str | None = None) -> dict[str, int]:
        """`unknown_in` is a group to which the rows of unknown group are added."""
        return {name: len({*own, *self._unknown * (name == unknown_in)}) for name, own in self._ids.items()}

    def measure(self, comparison: Comparison[Gap]) -> Gap:
        places, counts = np.flatnonzero(comparison.compared), np.array([*self.distinct().values()], float)
        return Gap([Member("number of templates", places, counts[places], None)], comparison.settings)

    def joined(self, comparison: Comparison[Gap]) -> Iterator[Joined]:
        if self._unknown:
            worst = max(np.ptp([*self.distinct(name).values()]) for name in self._ids)
            yield Joined(len(self._unknown), [float(worst)])


class TemplateImbalance(_GroupSlot):
    """The most distinct templates that a group has, less the fewest."""

    name = "b_temp"
    caption = "template imbalance"
    summary = f"templates: {EXTREMES}"
    unit = "unique_template_count_difference"
    scale = None
    view = "template_groups"
    evidence_type = TemplateGroups  # type: ignore[assignment]

    ratio_min_count: Annotated[Count, Field(ge=1)] = 1
    """The fewest distinct templates that put a group in the coverage ratio."""

    def check(self, evidence: Any, spec: DatasetAuditSpec) -> None:
        super().check(evidence, spec)
        if max(TemplateSample(evidence).distinct().values()) < self.ratio_min_count:
            why = f"No group has {self.ratio_min_count} distinct templates. Lower ratio_min_count."
            raise NoValue("blocked", "template_coverage_denominator_unavailable", why)

    def measure(self, evidence: TemplateGroups, spec: DatasetAuditSpec) -> Measured:
        sample = TemplateSample(evidence)
        distinct, comparison = sample.distinct(), compare(sample, ComparisonSettings(1))
        fields, sizes = _fields(comparison, distinct), comparison.n_per_group
        enough = [n for n in distinct.values() if n >= self.ratio_min_count]
        fields["details"] |= {
            "duplication_rates": {group: 1 - distinct[group] / n for group, n in sizes.items()},
            "coverage_ratio": max(enough) / min(enough),
            "template_identity_rule": evidence.template_identity_rule,
        }
        return Measured(**fields)
