"""Which groups are compared, and what the rows that are left out could hide."""

from collections.abc import Callable, Iterator, Mapping
from itertools import permutations

import numpy as np

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Doubt, Interval, MetricResult, Notice
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.spellings import unknown_doubt
from fairpipe.fairness.stats.estimates import Floats

FEWEST_ROWS = 30
Distance = Callable[[Floats, Floats], float]


def small_group_notices(result: MetricResult) -> Iterator[Notice]:
    if small := result.excluded_groups:
        shown = ", ".join(f"{listed([name])} ({n:,})" for name, n in list(small.items())[:10])
        more = f" and {len(small) - 10:,} more" if len(small) > 10 else ""
        message = f"By {result.attribute}, these groups have too few rows to be compared: {shown}{more}."
        yield Notice(code="excluded_groups", message=message)


class Compared:
    """Each group's values, parted into those that take part in a gap and those that do not.

    Unless two groups reach `floor`, every known group takes part, so that the value still describes them.
    """

    def __init__(self, samples: Mapping[str, Floats], floor: int) -> None:
        self.floor, self.unknown = floor, samples.get(MISSING, np.empty(0))
        self.known = {name: own for name, own in samples.items() if name != MISSING}
        large = {name: own for name, own in self.known.items() if len(own) >= floor}
        self.enough = len(large) > 1
        self.groups = large if self.enough else self.known
        self.small = {name: len(own) for name, own in self.known.items() if name not in self.groups}

    def doubts(
        self, value: float, distance: Distance, interval: Callable[[list[Floats]], Interval]
    ) -> Iterator[Doubt]:
        """`interval` is that of the largest gap among some samples."""
        if self.small and (span := interval(list(self.known.values())))[0] > value:
            middle = np.concatenate(list(self.groups.values()))
            middle.sort()
            who = max(self.small, key=lambda name: self.small[name] * distance(self.known[name], middle) ** 2)
            message = (
                f"With the small groups put back, notably {listed([who])} ({self.small[who]:,} rows), it is "
                f"at least {span[0]:.4f}. A group needs {self.floor:,} rows to be compared."
            )
            yield Doubt(code="small_groups", message=message, span=span, beyond="all")
        if len(self.unknown):
            joined = {name: _with(own, self.unknown) for name, own in self.groups.items()}
            yield unknown_doubt(len(self.unknown), value, self._widest(joined, self.groups, distance))

    def blank_doubts(
        self, value: float, distance: Distance, blanks: Mapping[str, int], limits: Interval | None
    ) -> Iterator[Doubt]:
        """`blanks` counts each group's rows with no score, and `limits` are what a score can be."""
        sizes = {name: len(self.known.get(name, ())) for name in blanks.keys() - {MISSING}}
        gone = [
            name
            for name, n in sorted(sizes.items())
            if name not in self.groups and n + blanks[name] >= (self.floor if n else min(self.floor, 5))
        ]
        if gone:
            message = f"Too many scores of {listed(gone)} are blank to compare them. Score those rows."
            yield Doubt(code="blank_scores", message=message)
        elif total := sum(blanks.get(name, 0) for name in self.groups):
            worst = None
            if limits:
                low, high = (
                    {name: _with(own, np.full(blanks.get(name, 0), end)) for name, own in self.groups.items()}
                    for end in limits
                )
                worst = self._widest(high, low, distance)
            yield blank_doubt(total, value, worst)

    def _widest(self, first: Mapping[str, Floats], second: Mapping[str, Floats], distance: Distance) -> float:
        return max(distance(first[a], second[b]) for a, b in permutations(self.groups, 2))


def blank_doubt(rows: int, value: float, worst: float | None) -> Doubt:
    if worst is None:
        message = (
            f"{rows:,} rows have no score, and could make it anything. Score them, or give the scores' "
            "`range`, which limits what they could hide."
        )
        return Doubt(code="blank_scores", message=message)
    message = f"{rows:,} rows have no score. Filled in the worst way, they make it {worst:.4f}. Score them."
    return Doubt(code="blank_scores", message=message, span=(value, max(value, worst)))


def mean_distance(first: Floats, second: Floats) -> float:
    return float(abs(first.mean() - second.mean()))


def _with(values: Floats, more: Floats) -> Floats:
    return np.sort(np.concatenate([values, more]), kind="stable")
