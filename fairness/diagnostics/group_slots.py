"""The construction slots that compare groups."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Annotated, Any

from pydantic import Field, field_validator

from fairpipe.fairness.diagnostics.component import Component, NoValue, failure, offending
from fairpipe.fairness.diagnostics.fields import WORD_PATTERN, Count, id_key
from fairpipe.fairness.diagnostics.inference import LEVEL
from fairpipe.fairness.diagnostics.protocols import DependencyParserBackend, as_counts, ask, require_backend
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.diagnostics.text_rules import FramePredicate, InjectedFramePredicate, TokenizationRule
from fairpipe.fairness.diagnostics.texts import Grouped, GroupedTexts, TemplateGroups
from fairpipe.fairness.errors import listed
from fairpipe.fairness.results import MetricResult, Notice
from fairpipe.fairness.stats.intervals import rate_gap_interval


class _GroupSlot(Component):
    view = "grouped_texts"
    evidence_type = GroupedTexts

    def check(self, evidence: Grouped, spec: DatasetAuditSpec) -> None:
        if empty := [group for group, n in evidence.group_sample_counts.items() if not n]:
            why = f"The declared group {listed(empty)} has no rows. Supply some, or do not declare it."
            raise NoValue("blocked", "empty_declared_group", why, **offending(empty))


def _largest_gap(
    evidence: Grouped, values: Mapping[str, float], quantity: str, **more: Any
) -> dict[str, Any]:
    """`values` are in sorted order, so that a tie goes to the first pair."""
    high, low = max(values, key=values.__getitem__), min(values, key=values.__getitem__)
    details = {
        "quantity": quantity,
        "group_values": dict(values),
        "largest_gap_pair": sorted((high, low)) if high != low else list(next(combinations(values, 2))),
        **more,
    }
    if high != low:
        details |= {"highest_group": high, "highest_value": values[high]}
        details |= {"lowest_group": low, "lowest_value": values[low]}
    return {
        "value": values[high] - values[low],
        "n_per_group": evidence.group_sample_counts,
        "details": details,
    }


def _relative_gap(evidence: Grouped, sizes: Sequence[int], what: str) -> dict[str, Any]:
    if not (overall := fmean(sizes)):
        why = f"Every text has a {what} of 0, so there is no mean to divide by. Check how it is measured."
        raise NoValue("failed", f"zero_{what}_denominator", why)
    means = {group: fmean(own) for group, own in evidence.by_group(sizes).items()}
    note = f"as a share of the mean {what}, {overall:.3g}"
    fields = _largest_gap(evidence, means, f"mean {what}", overall_mean=overall, note=note)
    return fields | {"value": fields["value"] / overall}


class LengthDisparity(_GroupSlot):
    """The largest gap in mean token count, over the mean of all texts."""

    name = "b_diff_len"
    unit = "ratio_to_pooled_mean_token_count"

    tokenization: TokenizationRule = TokenizationRule(mode="regex", pattern=WORD_PATTERN)
    """How a text's length is counted."""

    def measure(self, evidence: GroupedTexts, spec: DatasetAuditSpec) -> dict[str, Any]:
        return _relative_gap(evidence, [len(self.tokenization.tokenize(t)) for t in evidence.texts], "length")

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        if result.status == "ready":
            message = (
                "b_diff_len counts surface tokens. A parser's or a model's tokens would give another value."
            )
            yield Notice(code="surface_tokens", message=message)


class DependencyDepthDisparity(_GroupSlot):
    """The largest gap in mean dependency-tree depth, over the mean of all texts."""

    name = "b_diff_dep"
    unit = "ratio_to_pooled_mean_depth"
    assumptions = ("Values are comparable only under the same parser.",)

    backend: DependencyParserBackend | None = Field(None, exclude=True)
    """What gives the depth of a text's parse tree."""

    def check(self, evidence: Grouped, spec: DatasetAuditSpec) -> None:
        require_backend(self.name, self.backend)
        super().check(evidence, spec)

    def measure(self, evidence: GroupedTexts, spec: DatasetAuditSpec) -> dict[str, Any]:
        depths, provenance = ask(self.backend, "depths", evidence.texts, as_counts)
        return _relative_gap(evidence, depths, "depth") | {"provenance": provenance}


class FramingDisparity(_GroupSlot):
    """The largest gap in the share of a group's texts that have a frame."""

    name = "b_frame"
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

    def measure(self, evidence: GroupedTexts, spec: DatasetAuditSpec) -> dict[str, Any]:
        assert self.predicate is not None
        found = []
        for index, text in enumerate(evidence.texts):
            try:
                found.append(self.predicate.matches(text))
            except Exception as error:
                what = f"The predicate, on text {index},"
                raise failure("frame_predicate_failed", what, error, text_index=index) from error
        groups = evidence.by_group(found)
        hits, sizes = [sum(own) for own in groups.values()], [len(own) for own in groups.values()]
        rates = {group: fmean(own) for group, own in groups.items()}
        fields = _largest_gap(evidence, rates, "share with the frame", replayable=self.predicate.replayable)
        if len(set(found)) == 1:
            fields["degenerate"] = (
                f"{'Every' if found[0] else 'No'} text has the frame, so groups cannot differ."
            )
        return fields | {"ci": rate_gap_interval(hits, sizes, level=LEVEL)}

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        if self.predicate and not self.predicate.replayable:
            message = "b_frame's predicate is a function, so the report alone cannot reproduce the result."
            yield Notice(code="predicate_not_replayable", message=message)


class TemplateImbalance(_GroupSlot):
    """The most distinct templates that a group has, less the fewest."""

    name = "b_temp"
    unit = "unique_template_count_difference"
    view = "template_groups"
    evidence_type = TemplateGroups  # type: ignore[assignment]

    ratio_min_count: Annotated[Count, Field(ge=1)] = 1
    """The fewest distinct templates that put a group in the coverage ratio."""

    def _distinct(self, evidence: TemplateGroups) -> dict[str, int]:
        return {
            group: len(set(map(id_key, ids)))
            for group, ids in evidence.by_group(evidence.template_ids).items()
        }

    def check(self, evidence: Any, spec: DatasetAuditSpec) -> None:
        super().check(evidence, spec)
        if max(self._distinct(evidence).values()) < self.ratio_min_count:
            why = f"No group has {self.ratio_min_count} distinct templates. Lower ratio_min_count."
            raise NoValue("blocked", "template_coverage_denominator_unavailable", why)

    def measure(self, evidence: TemplateGroups, spec: DatasetAuditSpec) -> dict[str, Any]:
        distinct = self._distinct(evidence)
        enough = [n for n in distinct.values() if n >= self.ratio_min_count]
        return _largest_gap(
            evidence,
            distinct,
            "number of templates",
            duplication_rates={
                group: 1 - distinct[group] / n for group, n in evidence.group_sample_counts.items()
            },
            coverage_ratio=max(enough) / min(enough),
            template_identity_rule=evidence.template_identity_rule,
        )
