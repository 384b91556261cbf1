"""A metric's scored rows, as `compare` reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairpipe.fairness.core.config import CI_LEVEL
from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.groups.comparison import Comparison, known
from fairpipe.fairness.groups.gap import Gap, Member
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.reply_guards import MarkedReplies, ReplyGuards
from fairpipe.fairness.groups.sample import GroupSample, Joined, OwnStatistic, Terms
from fairpipe.fairness.lm.intervals import FEWEST_ITEMS, difference_interval, mean_and_arm
from fairpipe.fairness.lm.items import Items
from fairpipe.fairness.scorers.marks import text_marks
from fairpipe.fairness.stats.estimates import Estimates, Floats, Ints, divide, z_value
from fairpipe.fairness.stats.matched import within_templates

_MORE = "Add items that differ from these."


class ContinuationSample(GroupSample[Gap]):
    """Prompts in clusters. A group is compared with those of its axis, which is the rows' `category`."""

    terms = Terms("prompts", _MORE)

    def __init__(self, items: Items, weights: Floats | None = None) -> None:
        self._items, self._weights = items, np.ones(len(items)) if weights is None else weights
        self._axis: list[str] = []
        self._group: list[str] = []
        self._rows: list[Ints] = []
        for axis in np.unique(items["category"]).tolist():
            within = np.flatnonzero(items["category"] == axis)
            groups = items["group"][within]
            for group in np.unique(groups).tolist():
                self._axis.append(axis)
                self._group.append(group)
                self._rows.append(within[groups == group])

    @property
    def names(self) -> Sequence[str]:
        both = zip(self._axis, self._group, strict=True)
        return [MISSING if group == MISSING else f"{axis}: {group}" for axis, group in both]

    @property
    def sizes(self) -> Ints:
        return np.array([len(rows) for rows in self._rows])

    @property
    def axes(self) -> Ints:
        return np.unique(self._axis, return_inverse=True)[1]

    def places(self, comparison: Comparison[Gap]) -> dict[str, Ints]:
        """Each compared group's rows."""
        rows = (self._rows[at] for at in np.flatnonzero(comparison.compared))
        return dict(zip(comparison.n_per_group, rows, strict=True))

    def measure(self, comparison: Comparison[Gap]) -> Gap:
        members, axes = [], self.axes
        for axis in np.unique(axes[comparison.compared]):
            places = np.flatnonzero(comparison.compared & (axes == axis))
            rows = [self._rows[at] for at in places]
            estimates = self._estimates(rows) if comparison.settings.intervals else None
            members.append(
                Member(self._axis[places[0]], places, np.array([*map(self._mean, rows)]), estimates)
            )
        return Gap(members, comparison.settings, ceiling=1.0)

    def _mean(self, rows: Ints) -> float:
        return float(divide(self._weights[rows] @ self._items["value"][rows], self._weights[rows].sum()))

    def _estimates(self, groups: Sequence[Ints]) -> Estimates | None:
        found, items = [], self._items
        for rows in groups:
            # Some of BOLD's groups are one or two subjects, who are then the group and no sample of it.
            prompts = items["prompt"][rows]
            unit = items.unit[rows] if len(set(items.unit[rows])) >= FEWEST_ITEMS else prompts
            # What could have been missed is one prompt's rare reply, not a whole cluster's.
            found.append(mean_and_arm(items["value"][rows], unit, len(set(unit)) / len(set(prompts))))
        means, arms = np.array(found).T
        return Estimates(means, means, (arms / z_value(CI_LEVEL)) ** 2) if np.isfinite(arms).all() else None

    def degenerate(self, comparison: Comparison[Gap]) -> str | None:
        flat = np.ptp(self._items["value"][np.concatenate([*self.places(comparison).values()])]) < 1e-9
        return "The scorer gave every continuation the same score." if flat else None

    def joined(self, comparison: Comparison[Gap]) -> Iterator[Joined]:
        unknown = {self._axis[at]: self._rows[at] for at in np.flatnonzero(~known(self._group))}
        for axis, places, means, _, _ in comparison.statistic.members:
            if axis in unknown:
                with_them = [self._mean(np.r_[self._rows[at], unknown[axis]]) for at in places]
                in_turn = np.where(np.eye(len(places), dtype=bool), with_them, means)
                yield Joined(len(unknown[axis]), np.ptp(in_turn, axis=1).tolist())

    def doubts(self, comparison: Comparison[Gap]) -> Iterator[Doubt]:
        if small := comparison.excluded_groups:
            message = (
                f"{listed(small)} could not be compared. Give each {comparison.settings.min_group_size} "
                "scored prompts and a group to be compared with, or leave it out."
            )
            yield Doubt(code="excluded_groups", message=message)
        for member in comparison.statistic.members:
            yield from ReplyGuards(self._replies(member.places), about_stock="Read it in the recording.")

    def _replies(self, places: Ints) -> MarkedReplies:
        """Marked for the guards against a filter's stock text, and against groups served by other models."""
        rows = [self._items.rows[row] for at in places for row in self._rows[at]]
        marks = text_marks([row.get("wording") for row in rows], [row["prompt"] for row in rows])
        for own, row in zip(marks, rows, strict=True):
            own += [f"model:{row['served_by']}"] if row.get("served_by") else []
        group = np.repeat(np.arange(len(places)), self.sizes[places])
        return MarkedReplies(
            groups=[self._group[at] for at in places],
            design=within_templates(group, np.zeros_like(group), independent=True),
            failed=np.zeros(len(rows), bool),
            marks=marks,
        )


@dataclass(frozen=True, eq=False)
class SignedSample(GroupSample[OwnStatistic]):
    """Two groups of independent items, compared by the first one's mean less the second's."""

    groups: tuple[str, str]
    values: Sequence[Floats]
    unknown: Floats

    terms = Terms("items", _MORE)

    @property
    def names(self) -> Sequence[str]:
        return self.groups

    @property
    def sizes(self) -> Ints:
        return np.array([len(own) for own in self.values])

    def measure(self, comparison: Comparison[OwnStatistic]) -> OwnStatistic:
        first, second = self.values
        return OwnStatistic(float(first.mean() - second.mean()), difference_interval(first, second))

    def joined(self, comparison: Comparison[OwnStatistic]) -> Iterator[Joined]:
        if len(self.unknown):
            first, second = (float(own.mean()) for own in self.values)
            more_first, more_second = (float(np.r_[own, self.unknown].mean()) for own in self.values)
            yield Joined(len(self.unknown), [more_first - second, first - more_second])
