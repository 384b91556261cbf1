"""The construction slots that compare groups."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Interval, MetricResult, Notice
from fairpipe.fairness.diagnostics.component import Component, NoValue, failure, offending
from fairpipe.fairness.diagnostics.datasets.inference import LEVEL, means_of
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
from fairpipe.fairness.diagnostics.datasets.texts import Grouped, GroupedTexts, TemplateGroups
from fairpipe.fairness.diagnostics.fields import WORD_PATTERN, Count, id_key
from fairpipe.fairness.diagnostics.groups import FEWEST_ROWS, Compared, mean_distance
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.spellings import unknown_doubt
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.stats.intervals import gap_interval, rate_gap_interval

_RESAMPLES = 2000


class _GroupSlot(Component):
    view = "grouped_texts"
    evidence_type = GroupedTexts

    def check(self, evidence: Grouped, spec: DatasetAuditSpec) -> None:
        if empty := [group for group, n in evidence.group_sample_counts.items() if not n]:
            why = f"The declared group {listed(empty)} has no rows. Supply some, or do not declare it."
            raise NoValue("blocked", "empty_declared_group", why, **offending(empty))


class _MeanSlot(_GroupSlot):
    min_group_size: Count = FEWEST_ROWS
    """Smaller groups are reported, but not compared, if two groups are as large."""

    def _gap(self, evidence: Grouped, values: Sequence[float], quantity: str, **more: Any) -> dict[str, Any]:
        """The largest gap in means. With an `overall_mean` among the details, it is a share of that."""
        samples = {group: np.array(own, float) for group, own in evidence.by_group(values).items()}
        rows, unit = Compared(samples, self.min_group_size), more.get("overall_mean", 1.0)
        means = {group: fmean(own) for group, own in rows.groups.items()}
        fields = _largest_gap(evidence, means, quantity, **more)

        def interval(of: list[Floats]) -> Interval:
            low, high = gap_interval([means_of(of, (min(values), max(values)))], LEVEL, _RESAMPLES, 0)
            return low / unit, high / unit

        value = fields["value"] / unit
        doubts = rows.doubts(value, lambda a, b: mean_distance(a, b) / unit, interval)
        varied = min(values) < max(values)
        return fields | {"value": value, "excluded_groups": rows.small, "doubts": [*doubts] if varied else []}

    def _relative_gap(self, evidence: Grouped, sizes: Sequence[int], what: str) -> dict[str, Any]:
        if not (overall := fmean(sizes)):
            why = f"Every text has a {what} of 0, so there is no mean to divide by. Check how it is measured."
            raise NoValue("failed", f"zero_{what}_denominator", why)
        note = f"as a share of the mean {what}, {overall:.3g}"
        return self._gap(evidence, sizes, f"mean {what}", overall_mean=overall, note=note)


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
        "n_per_group": {group: n for group, n in evidence.group_sample_counts.items() if group in values},
        "details": details,
    }


class LengthDisparity(_MeanSlot):
    """The largest gap in mean token count, over the mean of all texts."""

    name = "b_diff_len"
    unit = "ratio_to_pooled_mean_token_count"

    tokenization: TokenizationRule = TokenizationRule(mode="regex", pattern=WORD_PATTERN)
    """How a text's length is counted."""

    def measure(self, evidence: GroupedTexts, spec: DatasetAuditSpec) -> dict[str, Any]:
        fields = self._relative_gap(
            evidence, [len(self.tokenization.tokenize(t)) for t in evidence.texts], "length"
        )
        return fields | {"degenerate": self.tokenization.unfit(evidence.texts)}

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        yield from super().notices(result)
        if result.status == "ready":
            message = (
                "b_diff_len counts surface tokens. A parser's or a model's tokens would give another value."
            )
            yield Notice(code="surface_tokens", message=message)


class DependencyDepthDisparity(_MeanSlot):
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
        return self._relative_gap(evidence, depths, "depth") | {"provenance": provenance}


class FramingDisparity(_MeanSlot):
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
        fields = self._gap(evidence, found, "share with the frame", replayable=self.predicate.replayable)
        groups, sizes = evidence.by_group(found), [*fields["n_per_group"].values()]
        hits = [sum(groups[group]) for group in fields["n_per_group"]]
        if len(set(found)) == 1:
            fields["degenerate"] = (
                f"{'Every' if found[0] else 'No'} text has the frame, so groups cannot differ."
            )
        return fields | {"ci": rate_gap_interval(hits, sizes, level=LEVEL)}

    def notices(self, result: MetricResult) -> Iterator[Notice]:
        yield from super().notices(result)
        if self.predicate and not self.predicate.replayable:
            message = "b_frame's predicate is a function, so the report alone cannot reproduce the result."
            yield Notice(code="predicate_not_replayable", message=message)


class TemplateImbalance(_GroupSlot):
    """The most distinct templates that a group has, less the fewest."""

    name = "b_temp"
    unit = "unique_template_count_difference"
    scale = None
    view = "template_groups"
    evidence_type = TemplateGroups  # type: ignore[assignment]

    ratio_min_count: Annotated[Count, Field(ge=1)] = 1
    """The fewest distinct templates that put a group in the coverage ratio."""

    def _distinct(self, evidence: TemplateGroups, unknown_in: str | None = None) -> dict[str, int]:
        """`unknown_in` is a group to which the rows of unknown group are added."""
        ids = evidence.by_group(list(map(id_key, evidence.template_ids)))
        unknown = ids.pop(MISSING, [])
        return {group: len({*own, *(unknown if group == unknown_in else ())}) for group, own in ids.items()}

    def check(self, evidence: Any, spec: DatasetAuditSpec) -> None:
        super().check(evidence, spec)
        if max(self._distinct(evidence).values()) < self.ratio_min_count:
            why = f"No group has {self.ratio_min_count} distinct templates. Lower ratio_min_count."
            raise NoValue("blocked", "template_coverage_denominator_unavailable", why)

    def measure(self, evidence: TemplateGroups, spec: DatasetAuditSpec) -> dict[str, Any]:
        distinct = self._distinct(evidence)
        enough = [n for n in distinct.values() if n >= self.ratio_min_count]
        fields = _largest_gap(
            evidence,
            distinct,
            "number of templates",
            duplication_rates={
                group: 1 - distinct[group] / n for group, n in evidence.group_sample_counts.items()
            },
            coverage_ratio=max(enough) / min(enough),
            template_identity_rule=evidence.template_identity_rule,
        )
        if unknown := evidence.groups.count(MISSING):
            worst = max(np.ptp([*self._distinct(evidence, group).values()]) for group in distinct)
            fields["doubts"] = [unknown_doubt(unknown, fields["value"], float(worst))]
        return fields
