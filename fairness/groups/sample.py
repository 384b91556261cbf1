"""What `compare` needs to know of a kind of evidence."""

import math
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from fairpipe.fairness.core.results import Doubt, Interval
from fairpipe.fairness.stats.estimates import Ints
from fairpipe.fairness.stats.permutation import PermutationTest

if TYPE_CHECKING:
    from fairpipe.fairness.groups.comparison import Comparison


class Statistic(Protocol):
    """How far apart some groups are. It is a `Gap`, unless it is no difference of two groups' own values."""

    @property
    def value(self) -> float: ...
    @property
    def interval(self) -> Interval | None: ...


class OwnStatistic(NamedTuple):
    """A statistic that its sample has worked out, such as a distance between distributions."""

    value: float
    interval: Interval | None = None
    test: PermutationTest | None = None
    details: Mapping[str, object] = MappingProxyType({})
    """What else was found on the way."""


class Terms(NamedTuple):
    """The words in which the guards speak of a kind of evidence."""

    observations: str = "rows"
    more: str = "Add rows."
    """What would give it an interval."""
    minimum: str = "min_group_size"
    attribute: str | None = None


class Blanks(NamedTuple):
    """Observations that have no value, and what they could hide."""

    code: str
    cause: str
    """They, as the subject of a sentence."""
    remedy: str
    worst: float = math.inf
    """The statistic with them filled in the worst way."""
    lost: Sequence[str] = ()
    """In place of `worst`: the groups that cannot be compared for want of them."""


class Joined(NamedTuple):
    """Observations of unknown group, and the statistic with them added to each group in turn."""

    rows: int
    reached: Sequence[float]


S = TypeVar("S", bound=Statistic)


class GroupSample(Protocol[S]):
    """Observations in groups. A kind of evidence subclasses it, and defines `names`, `sizes` and `measure`.

    Each method is given the comparison, whose `compared` marks the groups that take part.
    """

    terms: Terms = Terms()
    census: bool = False
    """Whether all that is audited was counted, so that the value needs no interval."""

    @property
    def names(self) -> Sequence[str]:
        """The groups. `MISSING` holds the observations of unknown group."""

    @property
    def sizes(self) -> Ints:
        """How many observations of each group have a value."""

    @property
    def axes(self) -> Ints | None:
        """A code for each group, if it is compared only with those that have the same one."""
        return None

    def measure(self, comparison: "Comparison[S]") -> S:
        """How far apart the compared groups are."""

    def test(self, comparison: "Comparison[S]") -> PermutationTest | None:
        """Whether chance could explain that, unless it is an `OwnStatistic` with its test."""
        return None

    def degenerate(self, comparison: "Comparison[S]") -> str | None:
        """Why no gap could have shown."""
        return None

    def put_back(self, comparison: "Comparison[S]") -> Sequence[Statistic]:
        """The statistic with the small groups put back: all at once, or once for each."""
        return [self.measure(comparison.with_small_groups())]

    def blanks(self, comparison: "Comparison[S]") -> Iterable[Blanks]:
        """What the observations with no value could hide."""
        return ()

    def joined(self, comparison: "Comparison[S]") -> Iterable[Joined]:
        """What the observations of unknown group could hide."""
        return ()

    def doubts(self, comparison: "Comparison[S]") -> Iterable[Doubt]:
        """The doubts that only this kind of evidence can raise."""
        return ()
