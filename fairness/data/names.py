"""From the name that a user typed to the column that they mean."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError, listed, suggest
from fairpipe.fairness.data.arrow.arrays import first_true, trimmed
from fairpipe.fairness.data.nested.fields import FieldFinder, first_fields
from fairpipe.fairness.data.source import DataSource, name_key


def first_difference(one: pa.Array, other: pa.Array) -> int | None:
    if one.equals(other):
        return None
    one, other = trimmed(one), trimmed(other)
    return first_true(pc.or_kleene(pc.not_equal(one, other), pc.xor(one.is_null(), other.is_null())))


class ColumnNames:
    def __init__(self, source: DataSource) -> None:
        self.source, self._name = source, source.name
        """The source gains a column for each field within its records that is named."""
        self.positions: dict[str, list[int]] = {}
        for position, name in enumerate(source.names):
            self.positions.setdefault(name, []).append(position)
        self.agreeing: set[str] = set()
        """The repeated names whose columns are known to be equal."""

    def resolve(self, name: str, asked_by: str) -> str:
        """The name as the source spells it, if its column can be used."""
        if problem := self.source.unusable.get(found := self.find(name, asked_by)):
            raise DataError(problem)
        self._check_copies(found)
        return found

    def find(self, name: str, asked_by: str) -> str:
        """`resolve`, even if the column cannot be used."""
        if name in self.positions:
            return name
        key, aliases = name_key(name), self.source.aliases.items()
        matches = [own for own in self.positions if name_key(own) == key]
        matches = matches or list({own: None for other, own in aliases if name_key(other) == key})
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise DataError(
                f"{asked_by} names column {name!r}, which in {self._name} could be any of "
                f"{listed(matches)}. Write it exactly as the file does."
            )
        for unusable, problem in self.source.unusable.items():
            if name_key(unusable) == key:
                raise DataError(problem)
        finder = FieldFinder(self.source)
        if "." in name and (found := finder.added(name)):
            self.source, spelled = found
            self.positions.setdefault(spelled, [len(self.source.schema) - 1])
            return spelled
        if self.source.headerless:
            remedy = (
                f"The file seems to have no header: name its {len(self.positions)} columns with `columns`."
            )
        else:
            remedy = f"{self._suggestion(name, finder.seen)} {self.source.hint}".strip()
        raise DataError(f"{asked_by} names column {name!r}, which {self._name} does not have. {remedy}")

    @cached_property
    def first_fields(self) -> dict[str, list[str]]:
        return first_fields(self.source)

    def _suggestion(self, name: str, seen: Sequence[str]) -> str:
        fields = list(dict.fromkeys(chain(*self.first_fields.values(), seen)))
        ending = [field for field in fields if name_key(field).endswith(f".{name_key(name)}")]
        if ending:
            return f"Did you mean {' or '.join(map(repr, ending[:5]))}?"
        return suggest(name, [*self.positions, *fields])

    def _check_copies(self, name: str) -> None:
        """Columns of one name can be used only if they are equal."""
        if len(positions := self.positions[name]) == 1 or name in self.agreeing:
            return
        row = 1
        for first, *copies in self.source.batches(positions, positions):
            for copy in copies:
                if (at := first_difference(first, copy)) is not None:
                    raise DataError(
                        f"{self._name} has {len(positions)} columns called {name!r}, which differ in data "
                        f"row {row + at:,}. Rename or remove all but one."
                    )
            row += len(first)
        self.agreeing.add(name)
