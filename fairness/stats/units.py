"""The independent units of a sample, such as people, households or a survey's primary sampling units."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from fairpipe.fairness.stats.estimates import Floats, Ints


@dataclass(frozen=True)
class Units:
    """How much of each cell of a table each unit holds. Every array has one item for each such holding.

    Units that hold the same are one `pattern`, which occurs several `times`, and nobody's id is kept. A
    pattern may also stand for units that are only like it: a few people's scores for those of all who have
    their decisions, or one weight, Σw² / Σw, for (Σw)² / Σw² rows of a cell that are each a unit.
    """

    pattern: Ints
    """Numbered from 0. The holdings may be in any order, and a pattern may hold one cell twice."""
    cell: Ints
    amount: Floats
    """The unit's rows in the cell, or the sum of their survey weights."""
    times: Floats
    """How many units have the pattern."""
    stratum: Ints
    """The pattern's stratum in the survey, numbered from 0."""
    peers: Floats
    """How many units that stratum has, with those that have no row in the audit."""

    def __getitem__(self, holdings: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[holdings] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        """The holdings of the same units in two tables, whose cells have been numbered as one."""
        return type(self)(*(np.r_[getattr(self, one.name), getattr(other, one.name)] for one in fields(self)))

    def moved(self, places: Ints) -> Self:
        """The holdings once each cell has a new place, or -1 for none."""
        cell = places[self.cell]
        return replace(self, cell=cell)[cell >= 0]
