"""The names of columns whose header takes two rows: a heading over a name, or one name that wraps."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, zip_longest


def _carried(before: str, heading: str) -> str:
    return heading or before


def _pairs(upper: Sequence[str], lower: Sequence[str]) -> list[tuple[str, str]]:
    """A heading stands over the blanks after it, as a merged cell does."""
    cells = list(zip_longest(upper, lower, fillvalue=""))
    headings = accumulate([str(top) for top, _ in cells], _carried)
    return [
        (heading if bottom else top, bottom) for heading, (top, bottom) in zip(headings, cells, strict=True)
    ]


def names_of(upper: Sequence[str], lower: Sequence[str], *, wrapped: bool = False) -> list[str]:
    """The lower name where it is enough to tell its column, and otherwise both."""
    repeats = Counter(lower)
    return [
        f"{top} {bottom}".strip() if wrapped or not bottom or repeats[bottom] > 1 else bottom
        for top, bottom in _pairs(upper, lower)
    ]


def aliases_of(upper: Sequence[str], lower: Sequence[str]) -> dict[str, int]:
    """Every other way to name a column that fits only one, with its position."""
    ways = [
        {top, bottom, *(f"{top}{joint}{bottom}" for joint in (" ", "_", ".", ""))} - {""}
        for top, bottom in _pairs(upper, lower)
    ]
    fits = Counter(way for own in ways for way in own)
    return {way: at for at, own in enumerate(ways) for way in sorted(own) if fits[way] == 1}
