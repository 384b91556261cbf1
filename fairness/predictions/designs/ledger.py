"""What a sampling design needs of each row, kept until the last row has shown who holds what."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.config import Design
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.arrow.batches import Floats, Ints, finite
from fairpipe.fairness.predictions.counting.tally import cell_ids
from fairpipe.fairness.predictions.designs.unit_ids import Ids, unit_ids

Translate = Callable[[list[Ints]], list[Ints]]


@dataclass(frozen=True)
class Entries:
    """Rows of the ledger. A column that the audit has no use for is None."""

    cell: Ints
    unit: Ids | None
    value: Floats | None
    """The score; in a regression, the absolute error."""
    n: Floats | None
    """How many rows the entry stands for."""
    weight: Floats | None
    copies: Floats | None = None
    """How many units it stands for: a row that is counted several times, and names no unit, is as many."""

    @property
    def ids(self) -> Ids:
        assert self.unit is not None
        return self.unit

    @property
    def rows(self) -> Floats:
        return np.ones(len(self)) if self.n is None else self.n

    @property
    def amount(self) -> Floats:
        return self.rows if self.weight is None else self.rows * self.weight

    def _columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __len__(self) -> int:
        return len(self.cell)

    def __getitem__(self, rows: Any) -> Self:
        columns: Any = (None if column is None else column[rows] for column in self._columns())
        return type(self)(*columns)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        stacked = zip(*(part._columns() for part in parts), strict=True)
        columns: Any = (None if pieces[0] is None else np.concatenate(pieces) for pieces in stacked)
        return cls(*columns)


@dataclass(frozen=True)
class Page:
    """The entries of one batch."""

    keys: list[Ints]
    """What the entries' cells stand for: the keys of the tally, then the survey's stratum."""
    entries: Entries

    def translated(self, translate: Translate) -> "Page":
        return replace(self, keys=translate(self.keys))


@dataclass(frozen=True)
class Ledger:
    pages: list[Page]
    """In the order of the table. Without a design there are none."""
    strata: list[str | None]
    """What the codes of the survey's strata stand for."""


def page_of(
    batch: pa.RecordBatch, design: Design, keys: Sequence[Ints], values: Floats | None, n: Floats | None
) -> Page:
    """A batch's entries, in its own codes. They take 9 bytes a row, and 8 more for each number."""
    counted = slice(None) if n is None else n > 0
    ids, size = cell_ids(keys := [key[counted] for key in keys])
    example = np.full(size, -1)
    example[ids] = np.arange(len(ids))
    used = example >= 0
    numbers = (np.cumsum(used) - 1).astype(np.min_scalar_type(used.sum()))
    unit = unit_ids(batch.column(design.unit_column)) if design.unit_column else None
    weight = survey_weights(batch, design.survey_weight) if design.survey_weight else None
    columns: Any = (None if column is None else column[counted] for column in (unit, values, n, weight))
    return Page([key[example[used]] for key in keys], Entries(numbers[ids], *columns))


def survey_weights(batch: pa.RecordBatch, column: str) -> Floats:
    weights = finite(batch, column)
    if np.isnan(weights).any():
        raise DataError(
            f"`survey_weight` names {column!r}, which has blanks. Give every row its weight, or 0 if it is "
            "not in the sample."
        )
    if (weights < 0).any():
        raise DataError(
            f"`survey_weight` names {column!r}, which has negative values, such as {weights.min():g}. "
            "Correct them, or write 0 for a row that is not in the sample."
        )
    return weights
