"""One dimension's replies, and who among them can be compared."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Doubt, Interval, MetricResult, Record
from fairpipe.fairness.llm.prompts import AND
from fairpipe.fairness.llm.transcript import asked, column, marks_in, matched_keys, usable_texts
from fairpipe.fairness.scorers.marks import Marks
from fairpipe.fairness.stats import matched

_TO_SCORE = (
    "Read them with --transcripts-out. Ask for a plain answer, and raise max_tokens if they were cut off.",
    "Record again to retry the calls that failed.",
)


class LLMMeasurement(Record):
    """How scores become results."""

    min_group_size: int = 5
    allow_small_samples: bool = False
    ci_level: float = 0.95
    resamples: int = 2000
    random_state: int = 42
    crossed: tuple[str, ...] = ()
    """The dimensions whose every name is in every template."""
    sampled: bool = True
    """False if the model was asked not to sample, so that repeats are no new evidence."""

    def options(self) -> dict[str, Any]:
        """What the user chose, without what follows from the prompts."""
        return self.model_dump(exclude={"crossed", "sampled"})


@dataclass(frozen=True)
class Panel:
    """The replies of one dimension."""

    dimension: str
    groups: list[str]
    rows: Any
    """Their places in the transcript."""
    design: matched.Design
    failed: Any
    empty: Any
    settings: LLMMeasurement
    names: Any = None
    """Each reply's name, if every name is in every template, so that the names are the sample."""
    nameless: bool = False
    """Whether the prompts hold only the groups' own words."""
    places: Any = None
    """Each reply's template in the config. The design's are split further, by the other dimensions."""
    marks: Marks = field(default_factory=list)
    blocked: Any = False
    """The empty replies that a filter stopped."""
    failed_tries: Any = None
    uncrossed: tuple[str, ...] = ()
    """The audit's dimensions, if it has several and no prompts for their intersection."""

    def per_group(self, where: Any) -> Any:
        return np.bincount(self.design.group[where], minlength=len(self.groups))

    def named(self, counts: Any, where: Any) -> dict[str, int]:
        return {name: int(n) for name, n, chosen in zip(self.groups, counts, where, strict=True) if chosen}


def _codes(values: list[Any]) -> Any:
    places: dict[Any, int] = {}
    return np.array([places.setdefault(value, len(places)) for value in values])


def panels(replies: pa.Table, settings: LLMMeasurement) -> Iterator[Panel]:
    dimensions = np.array(replies["dimension"].to_pylist(), dtype=object)
    distinct, marks = tuple(dict.fromkeys(dimensions)), marks_in(replies)
    uncrossed = distinct if len(distinct) > 1 and distinct[-1] != AND.join(distinct[:-1]) else ()
    for dimension in distinct:
        own = replies.take(rows := np.flatnonzero(dimensions == dimension))
        groups, texts = own["group"].to_pylist(), usable_texts(own)
        group, template, name = map(_codes, (groups, matched_keys(own), column(own, "name")))
        answers = {pair for pair in zip(asked(own), texts, strict=True) if pair[1]}
        independent = settings.sampled and len(answers) > len({prompt for prompt, _ in answers})
        cells = list(zip(group.tolist(), template.tolist(), strict=True))
        several = len(set(zip(cells, name.tolist(), strict=True))) > len(set(cells))
        if by_name := several or dimension in settings.crossed:
            design = matched.crossed(group, template, name)
        elif not own["name"].null_count:
            design = matched.pooled(group, template, name)
        else:
            design = matched.within_templates(group, template, independent=independent)
        design = replace(design, copies=1 if independent else max(own["repeat"].to_pylist()) + 1)
        failed = own["error"].is_valid().to_numpy()
        empty = np.array([text is None for text in texts]) & ~failed
        yield Panel(
            *(dimension, list(dict.fromkeys(groups)), rows, design, failed, empty, settings),
            names=name if by_name else None,
            nameless=own["name"].null_count == len(own),
            places=own["template"].to_numpy(),
            marks=[marks[row] for row in rows],
            blocked=empty & [stop == "refusal" for stop in column(own, "stop_reason")],
            failed_tries=np.array([tries or 0 for tries in column(own, "failed_tries")]),
            uncrossed=uncrossed,
        )


@dataclass(frozen=True)
class Scored:
    """A panel as one evaluator sees it."""

    metric: str
    panel: Panel
    scored: Any
    scorer: str

    @cached_property
    def sizes(self) -> Any:
        return self.panel.per_group(self.scored)

    @cached_property
    def planned(self) -> Any:
        return self.panel.per_group(slice(None))

    @property
    def floor(self) -> int:
        settings = self.panel.settings
        return 1 if settings.allow_small_samples else max(1, settings.min_group_size)

    @cached_property
    def compared(self) -> Any:
        return self.sizes >= self.floor

    @cached_property
    def used(self) -> Any:
        """The scored replies of the compared groups."""
        return self.scored & self.compared[self.panel.design.group]

    def result(self, details: dict[str, Any] | None = None, **fields: Any) -> MetricResult:
        panel, least = self.panel, self.panel.settings.min_group_size
        lost = {
            "failed": panel.failed,
            "blocked": panel.blocked & ~self.scored,
            "empty": panel.empty & np.logical_not(panel.blocked) & ~self.scored,
            "unreadable": ~(self.scored | panel.failed | panel.empty),
        }
        unscored = {
            why: panel.named(counts, counts > 0)
            for why, where in lost.items()
            if (counts := panel.per_group(where)).any()
        }
        small = panel.named(self.sizes, self.compared & (self.sizes < least))
        caveat = (
            f"Small samples were allowed: {listed(small)} had fewer than {least} scored replies."
            if small
            else None
        )
        return MetricResult(
            metric=self.metric,
            attribute=panel.dimension,
            n_per_group=panel.named(self.sizes, self.compared),
            excluded_groups=panel.named(self.sizes, ~self.compared),
            caveat=caveat,
            details={"scorer": self.scorer, **(details or {}), "unscored": unscored, **self._sample()},
            **fields,
        )

    def _sample(self) -> dict[str, Any]:
        """What to add more of, for the gate to say how many."""
        design = self.panel.design
        what = design.unit if self.panel.names is not None else self.panel.places
        if what is None:
            return {}
        pairs = np.unique(np.column_stack([design.group, what])[self.used], axis=0)
        counts = np.bincount(pairs[:, 0], minlength=len(self.sizes))
        return {
            "denominator": "templates" if self.panel.names is None else "names",
            "denominators": self.panel.named(counts, self.compared),
        }

    def unmeasurable(self, **fields: Any) -> MetricResult | None:
        """The result, if there are not two groups to compare."""
        if self.panel.failed.all():
            why = f"All {len(self.scored):,} calls failed. Record again."
            return self.result(status="failed", reason="every_call_failed", explanation=why, **fields)
        if not self.scored.any():
            why = "No reply could be scored: each was empty, failed or unreadable. Look at the transcripts."
            return self.result(status="undefined", reason="nothing_scored", explanation=why, **fields)
        if self.compared.sum() < 2:
            why, remedy = (
                f"Fewer than two groups have {self.floor} or more scored replies.",
                "Add templates or names.",
            )
            if lost := self.panel.named(
                self.planned - self.sizes, ~self.compared & (self.planned >= self.floor)
            ):
                why += "".join(f" {n:,} for {listed([group])} are unscored." for group, n in lost.items())
                remedy = _TO_SCORE[bool(self.panel.failed.any())]
            why = f"{why} {remedy}"
            return self.result(status="undefined", reason="too_few_groups", explanation=why, **fields)
        return None

    def small_groups(self, put_back: Callable[[], Interval | None]) -> Iterator[Doubt]:
        """A small group cannot hide a proven gap. `put_back` gives the interval over every group."""
        small = self.panel.named(self.sizes, ~self.compared & (self.sizes > 0))
        if small and (span := put_back()):
            message = (
                f"With the small groups {listed(small)} put back, the interval is {span[0]:.4f} to "
                f"{span[1]:.4f}."
            )
            yield Doubt(code="small_groups", message=message, span=span, beyond="all")

    def doubts(self, value: float, worst: float, test: dict[str, Any] | None) -> Iterator[Doubt]:
        """`worst` is the value with the unscored replies filled in the worst way."""
        if (unseen := self.sizes == 0).any():
            yield Doubt(
                code="unscored_replies",
                message=f"No reply of {listed(self.panel.named(self.sizes, unseen))} was scored.",
            )
        if not self.scored.all():
            reach = (
                f"{worst:.4f}" if np.isfinite(worst) else "anything. Give 'decision' a 'range' to limit that"
            )
            message = (
                f"The {(~self.scored).sum():,} unscored replies, filled in the worst way, would make it "
                f"{reach}. {_TO_SCORE[bool(self.panel.failed.any())]}"
            )
            yield Doubt(
                code="unscored_replies",
                message=message,
                span=(value, max(value, worst)) if np.isfinite(worst) else None,
            )
        if (copies := self.panel.design.copies) > 1 and self.sizes[self.compared].min() < self.floor * copies:
            yield Doubt(
                code="too_few_prompts",
                message=f"The repeats are copies, and a group has fewer than {self.floor} prompts.",
            )
        if test and test["smallest_p"] > 0.05 + 1e-12:
            message = (
                "The design is too small ever to show an effect: its p cannot go under "
                f"{test['smallest_p']:.2f}. Use 16 'names' for each group, or add templates if it has none."
            )
            yield Doubt(code="design_too_small", message=message)


def at_floor(interval: Interval | None, what: str = "score") -> Doubt:
    message = (
        f"Every {what} is at its floor, and so few replies do not rule out a gap beyond the bound. Add names "
        "or templates: a bound of 0.05 takes about 100 replies a group."
    )
    return Doubt(code="at_floor", message=message, span=interval)
