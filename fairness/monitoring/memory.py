"""Counting only the pieces of a table that changed. The tallies of the others are kept in the cache.

A tally holds values as they are written, so what they mean is still settled anew, over all the rows.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np

from fairpipe.fairness.core.progress import progress
from fairpipe.fairness.core.results import Notice, Record
from fairpipe.fairness.data.arrow.batches import raw_values, table_of
from fairpipe.fairness.data.arrow.threads import mapped
from fairpipe.fairness.data.cells.codes import Extremes
from fairpipe.fairness.data.table import Findings, Table, with_findings
from fairpipe.fairness.predictions.counting.scan import Tallied, TallyPlan, scan_partition, scan_whole
from fairpipe.fairness.predictions.counting.tally import Tally
from fairpipe.fairness.storage.store import Output, Store


class _KeptPiece(Record):
    """All of a piece's findings but its cells, which are rows of the artifact's table."""

    cells: int
    shift: int
    valued: bool
    values: list[list[str | None]]
    ends: set[float]
    notices: list[Notice]
    extremes: dict[str, list[tuple[float, int]]]


class Memory:
    """A `Scanner` that remembers. `place` tells the table from others of its name."""

    def __init__(self, store: Store, place: object, *, refresh: bool = False) -> None:
        self._store, self._place, self._refresh = store, str(place), refresh
        self.identity = uuid4().hex
        """As a stage's input it is always new: it is a finer cache than the stage's."""
        self.summary = "The whole table was read."

    def __call__(self, table: Table, plan: TallyPlan) -> Iterable[Tallied]:
        # A unit's rows, and a window's top k, can lie in any piece.
        by_rows = plan.design or (plan.selection and plan.selection.by_window)
        if by_rows or (stamped := table.pieces(numeric=plan.numeric)) is None:
            return scan_whole(table, plan)
        stamps = [hashlib.sha256(ascii(stamp).encode()).hexdigest()[:32] for stamp, _ in stamped]
        coded = [table.value_labels.is_coded(column) for column in table.columns]
        path = self._store.path("tallies", {**vars(plan), "of": [self._place, table.reading, coded]})
        known = {} if self._refresh else dict(self._recalled(path))
        new = {stamp: piece for stamp, (_, piece) in zip(stamps, stamped, strict=True) if stamp not in known}
        with progress(f"Counting {table.name}") as advance:
            scan = partial(with_findings, partial(scan_partition, plan, advance))
            found = known | dict(zip(new, mapped(scan, new.values()), strict=True))
        table.check_unchanged()
        if known.keys() != set(stamps):
            self._store.save(path, _kept({stamp: found[stamp] for stamp in stamps}))
        self.summary = f"{len(new):,} of the table's {len(stamps):,} pieces had to be read."
        return table.gather(found[stamp] for stamp in stamps)

    def _recalled(self, path: Path) -> Iterator[tuple[str, Findings[Tallied]]]:
        if (artifact := self._store.find(path)) is None:
            return
        columns, end = [raw_values(column.combine_chunks()) for column in artifact.read().columns], 0
        for stamp, about in artifact.details().items():
            kept = _KeptPiece.model_validate(about)
            cells = slice(end, end := end + kept.cells)
            *keys, n, high, low = (column[cells] for column in columns)
            tally = Tally(len(keys) - 1)
            tally.keys, tally.n, tally.low_bits = keys, n, np.array([high, low])
            tally.shift, tally.valued = kept.shift, kept.valued
            extremes = {name: Extremes(ends) for name, ends in kept.extremes.items()}
            yield stamp, (Tallied(tally, kept.values, kept.ends, []), kept.notices, extremes)


def _kept(pieces: Mapping[str, Findings[Tallied]]) -> Output:
    cells, details = [], {}
    for stamp, (part, notices, extremes) in pieces.items():
        tally = part.tally
        cells.append([*tally.keys, tally.n, *tally.low_bits])
        details[stamp] = _KeptPiece(
            cells=len(tally.n),
            shift=tally.shift,
            valued=tally.valued,
            values=part.values,
            ends=part.ends,
            notices=notices,
            extremes={name: found.ends for name, found in extremes.items()},
        ).model_dump(mode="json")
    columns = {str(at): np.concatenate(runs) for at, runs in enumerate(zip(*cells, strict=True))}
    return Output(table_of(columns), details=details)
