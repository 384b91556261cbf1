"""Telling a row of totals from a group that is called Total: its figures must follow from the other rows."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fairpipe.fairness.data.arrow.arrays import trimmed
from fairpipe.fairness.data.arrow.batches import raw_values
from fairpipe.fairness.data.cells.numbers import readings
from fairpipe.fairness.data.untidy.layout import Row

TOTAL_WORDS = (
    "(?:grand |sub-?)?totals?|totale|totaal|totalt|gesamt(?:summe|ergebnis)?|summe|razem|celkem|итого|всего"
)
_MEAN = re.compile(r"(?:mean|average):?")
_MOST_CHECKED = 1000

Sums = NDArray[np.float64]
"""For each field: the sum under a decimal point, the sum under a decimal comma, its numbers, its cells."""


@dataclass
class Candidates:
    """The rows that are labelled like totals, each with the number of other rows before it."""

    rows: list[tuple[str, Row, int]] = field(default_factory=list)
    _seen: Counter[str] = field(default_factory=Counter)

    def add(self, label: str, row: Row, after: int) -> None:
        self._seen[label] += 1
        if self._seen[label] <= _MOST_CHECKED:
            self.rows.append((label, row, after))


def true_totals(runs: Iterable[list[pa.Array]], fields: Sequence[int], found: Candidates) -> set[str]:
    """The labels all of whose rows are totals. Reading `runs`, the other rows' `fields`, fills `found`."""
    running = np.zeros((len(fields), 4))
    before: dict[int, Sums] = {0: running}
    seen = placed = 0
    for run in runs:
        cumulative = [_figures(column).cumsum(axis=0) for column in run]
        for _, _, after in found.rows[placed:]:
            if after > seen + len(run[0]):
                break
            part = [column[after - seen - 1] for column in cumulative] if after > seen else 0
            before[after], placed = running + part, placed + 1
        running, seen = running + [column[-1] for column in cumulative], seen + len(run[0])
    places = sorted({*before, seen})
    before[seen] = running
    own: dict[str, Sums] = defaultdict(lambda: np.zeros_like(running))
    for label, row, _ in found.rows:
        own[label] += [_cell(row[at]) if at < len(row) else (0, 0, 0, 0) for at in fields]
    everyone = sum(own.values(), running)

    verdicts: dict[str, list[bool]] = defaultdict(list)
    sizes = Counter(label for label, _, _ in found.rows)
    neighbours = dict(zip(places, zip([0, *places], [*places[1:], seen], strict=False), strict=True))
    last: dict[str, int] = {}
    for label, row, after in found.rows:
        previous, following = neighbours[after]
        # A subtotal stands under its rows or over them, and a row that is called All may be one of them.
        spans = [(0, seen), (previous, after), (last.get(label, 0), after), (after, following)]
        blocks = [before[end] - before[start] for start, end in spans if end > start]
        blocks.append(everyone - own[label])
        figures = {i: read for i, at in enumerate(fields) if at < len(row) and (read := readings(row[at]))}
        mean = bool(_MEAN.fullmatch(label))
        verdicts[label].append(
            any(_follows(figures, block, mean) for block in blocks) if figures else sizes[label] == 1
        )
        last[label] = after
    return {label for label, found in verdicts.items() if all(found)}


def _cell(text: str) -> tuple[float, float, int, int]:
    found = readings(text) or {".": {"true": 1.0}.get(text.lower(), 0.0)}
    either = next(iter(found.values()))
    return found.get(".", either), found.get(",", either), bool(readings(text)), bool(text.strip())


def _figures(column: pa.Array) -> Sums:
    """`_cell` for each row."""
    text = trimmed(column)
    if (
        not text.null_count
        and pc.match_substring_regex(text, r"^-?(?:\d+|0\.\d+|\d+\.(?:\d\d?|\d{4,}))$").false_count == 0
    ):
        numbers = raw_values(text.cast(pa.float64()))
        return np.column_stack([numbers, numbers, np.ones((len(text), 2))])
    coded = text.dictionary_encode(null_encoding="encode")
    cells = np.array([_cell(cell or "") for cell in coded.dictionary.to_pylist()], dtype=float)
    return cells.take(raw_values(coded.indices), axis=0)


def _follows(figures: dict[int, dict[str, float]], block: Sums, mean: bool) -> bool:
    """Whether some figure is the block's sum or count. A fraction beside it may be a rate of two sums."""
    verdicts: list[bool | None] = []
    for at, found in figures.items():
        point, comma, numbers, cells = block[at]
        sums = {".": point, ",": comma}
        whole = all(value.is_integer() for value in found.values())
        if not numbers:  # Under words, a figure can only count some of them.
            verdicts.append(bool(cells) or None)
        elif any(
            math.isclose(value, sums[mark] / numbers, rel_tol=0.005, abs_tol=0.005 if whole else 0.05)
            if mean
            else math.isclose(value, sums[mark], rel_tol=0.001) or value == cells > 2
            for mark, value in found.items()
        ):
            verdicts.append(True)
        else:
            averaged = any(math.isclose(v, sums[mark] / numbers, rel_tol=0.25) for mark, v in found.items())
            verdicts.append(None if averaged and not whole else False)
    return any(verdicts) and False not in verdicts
