"""A rate over cases that may share a row, as a result."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from fairpipe.fairness.core.results import Interval, MetricResult
from fairpipe.fairness.stats.estimates import wilson


@dataclass(frozen=True)
class Rate:
    count: int
    n: int
    effective_n: float
    """The independent trials that `n` is worth if the cases of a row always fare alike."""

    @classmethod
    def of(cls, parts: Iterable[tuple[str, int, int]]) -> Self:
        """From each case's row, and its share of the numerator and of the denominator."""
        count, sizes = 0, Counter[str]()
        for row, top, bottom in parts:
            count += top
            sizes[row] += bottom
        # Kish's size. A correlation could be estimated, but not near 0 and 1, where gates lie.
        squares = sum(size * size for size in sizes.values())
        return cls(count, sizes.total(), sizes.total() ** 2 / squares if squares else 0)

    @property
    def value(self) -> float | None:
        return self.count / self.n if self.n else None

    def interval(self, level: float) -> Interval | None:
        return wilson(self.count / self.n, self.effective_n, level) if self.n else None

    def result(self, metric: str, level: float, empty: tuple[str, str], **details: object) -> MetricResult:
        """`empty` is the reason and the explanation for a denominator of 0."""
        details = {"count": self.count, "n": self.n, "effective_n": round(self.effective_n, 1), **details}
        if self.value is None:
            reason, why = empty
            return MetricResult(
                metric=metric, status="undefined", reason=reason, explanation=why, details=details
            )
        return MetricResult(metric=metric, value=self.value, ci=self.interval(level), details=details)
