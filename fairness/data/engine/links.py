"""The columns of the tables in a join, and how each joined table hangs on the earlier ones."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from fairpipe.fairness.data.arrow.arrays import is_text
from fairpipe.fairness.data.engine.keys import KeyColumn
from fairpipe.fairness.data.engine.side import Side


class TableColumn(NamedTuple):
    """A column of one of the tables."""

    side: Side
    position: int

    @property
    def name(self) -> str:
        return self.side.source.schema[self.position].name

    @property
    def type(self) -> pa.DataType:
        return self.side.source.schema[self.position].type

    @property
    def sql(self) -> str:
        return f"{self.side.alias}.c{self.position}"

    @property
    def may_be_whole(self) -> bool:
        """Whether it could come as numbers of 64 bits."""
        return is_text(self.type) or (pa.types.is_integer(self.type) and self.type != pa.uint64())

    def as_key(self) -> KeyColumn:
        return self.side.key(self.position)


class Link(NamedTuple):
    """A joined table, and each column of its key with the earlier table's."""

    side: Side
    pairs: Sequence[tuple[TableColumn, TableColumn]]

    def keys(self, *, own: bool) -> list[str]:
        """SQL for the key as the joined table has it, or as the earlier ones do."""
        pairs = ((right, left) if own else (left, right) for left, right in self.pairs)
        return [one.as_key().compared_with(other.as_key()) for one, other in pairs]

    @property
    def matched(self) -> str:
        return f"{self.side.alias}.matched IS NOT NULL"

    @property
    def sql(self) -> str:
        equal = (f"({a}) = ({b})" for a, b in zip(self.keys(own=False), self.keys(own=True), strict=True))
        alias = self.side.alias
        return f"LEFT JOIN (SELECT *, true AS matched FROM {alias}) {alias} ON {' AND '.join(equal)}"
