"""Several tables as one, each below the last. Columns are matched by name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.data.arrow.arrays import CODED_TEXT, as_text, is_text, strings, trimmed
from fairpipe.fairness.data.arrow.conversion import converted, ones, repeated, widest_type
from fairpipe.fairness.data.cells.numbers import TWO_WAYS, NumberColumn, file_mark
from fairpipe.fairness.data.source import Batches, Column, DataSource, Piece, name_key

_NOTICES_SHOWN = 3
_Key = tuple[str, int]
"""What the spellings of a column's name have in common, and how many such columns precede it."""


@dataclass
class StackedTable:
    """One of the tables."""

    source: DataSource
    constants: Mapping[str, str] = field(default_factory=dict)
    """Columns that it has by where it lies."""
    check: Callable[[], None] = lambda: None
    """Run once its rows have been read."""

    @cached_property
    def columns(self) -> dict[_Key, tuple[Column, int | str]]:
        """Each with its position, or else its one value."""
        seen: Counter[str] = Counter()
        found: dict[_Key, tuple[Column, int | str]] = {}
        # Of `Sex` and `sex` in one file, the same one comes first wherever they stand.
        for position, column in sorted(enumerate(self.source.schema), key=lambda pair: pair[1].name):
            found[key := name_key(column.name), seen[key]] = column, position
            seen[key] += 1
        found = dict(sorted(found.items(), key=lambda item: item[1][1]))
        for name, value in self.constants.items():
            found.setdefault((name_key(name), 0), (Column(name), value))
        return found


class TableStack(DataSource):
    """Each member is read by its own rules, and opened only while it is read."""

    options = ("columns", "sheet")

    def __init__(self, name: str, members: Sequence[StackedTable]) -> None:
        super().__init__(name)
        self._members = members
        self._starts: dict[int, DataSource] = {}
        """The members that have been read, by the number of rows before each."""
        found: dict[_Key, list[Column]] = defaultdict(list)
        for member in members:
            if found and found.keys().isdisjoint(list(member.columns)[: len(member.source.schema)]):
                raise DataError(
                    f"{member.source.name} has none of the columns of {members[0].source.name}, so they are "
                    "not parts of one table. Name only the files that are, as with a pattern."
                )
            for key, (column, _) in member.columns.items():
                found[key].append(column)
        self._keys = list(found)
        self.schema = [Column(c[0].name, widest_type({column.type for column in c})) for c in found.values()]
        if partial := [columns[0].name for columns in found.values() if len(columns) < len(members)]:
            lacking = next(member for member in members if len(member.columns) < len(found))
            self.note(
                "differing_schemas",
                f"Some files of {name} lack {listed(partial)}, so their rows are blank there. "
                f"The first is {lacking.source.name}.",
            )
        self._adopt([member.source for member in members])
        self._pass_notices()

    def _adopt(self, sources: Sequence[DataSource]) -> None:
        """Take on what the members know of their columns."""
        first, own = sources[0], {name_key(name): name for name in self.names}
        self.headerless, self.hint = first.headerless, first.hint
        if len({source.delimiter for source in sources}) == 1:
            self.delimiter, self.sample = first.delimiter, max((s.sample for s in sources), key=len)
        for source in sources:
            self.aliases |= {other: own.get(name_key(name), name) for other, name in source.aliases.items()}
            self.unusable |= {own.get(name_key(name), name): why for name, why in source.unusable.items()}
            for name, codes in source.value_labels.items():
                self.value_labels.setdefault(own[name_key(name)], {}).update(codes)

    def _pass_notices(self) -> None:
        by_code: dict[str, dict[str, None]] = defaultdict(dict)
        for notice in (notice for member in self._members for notice in member.source.notices):
            by_code[notice.code][notice.message] = None
        for code, messages in by_code.items():
            for message in list(messages)[:_NOTICES_SHOWN]:
                self.note(code, message)
            if len(messages) > _NOTICES_SHOWN:
                self.note(code, f"The same holds for more files of {self.name}.")

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        before = 0
        for member in self._members:
            self._starts[before] = member.source
            stored = self._stored(member, positions)
            own = list(dict.fromkeys(stored.values())) or [0]
            numbers = {
                at: NumberColumn(member.source, self.schema[at].name, lenient=True)
                for at in stored
                if at in plain and is_text(member.source.schema[stored[at]].type)
            }
            row = 1
            for run in member.source.batches(own, {stored[at] for at in stored if at in plain}):
                arrays = dict(zip(own, run, strict=True))
                for at, reader in numbers.items():
                    arrays[stored[at]] = self._unambiguous(arrays[stored[at]], reader, row)
                row += len(run[0])
                yield [self._column(member, at, arrays, at in plain) for at in positions]
            before += row - 1
            member.check()
        self._pass_notices()

    def distinct_rows(self, positions: Sequence[int]) -> Batches:
        for member in self._members:
            own = list(dict.fromkeys(self._stored(member, positions).values())) or [0]
            runs = member.source.distinct_rows(own) or (
                [*run, ones(len(run[0]))] for run in member.source.batches(own, ())
            )
            for *run, times in runs:
                arrays = dict(zip(own, run, strict=True))
                yield [*(self._column(member, at, arrays, False) for at in positions), times.cast(pa.int64())]
            member.check()
        self._pass_notices()

    def pieces(self) -> Sequence[Piece] | None:
        files = [member.source.file for member in self._members if member.source.file]
        if len(files) < len(self._members):
            return None
        return [
            Piece(f"{file.name} {file.stamp()} {member.constants}", self._only(member))
            for file, member in zip(files, self._members, strict=True)
        ]

    def _only(self, member: StackedTable) -> "TableStack":
        alone = TableStack(self.name, [member])
        alone._keys, alone.schema, alone.value_labels = self._keys, self.schema, self.value_labels
        alone.aliases, alone._write_numbers_alike = self.aliases, False
        return alone

    def place_of(self, row: int, column: str) -> str:
        before = max((start for start in self._starts if start < row), default=0)
        return self._starts.get(before, self._members[0].source).place_of(row - before, column)

    def _stored(self, member: StackedTable, positions: Iterable[int]) -> dict[int, int]:
        """Where a member has these columns, if it does."""
        found = {at: member.columns.get(self._keys[at]) for at in positions}
        return {at: own[1] for at, own in found.items() if own and isinstance(own[1], int)}

    def _column(self, member: StackedTable, at: int, arrays: Mapping[int, pa.Array], plain: bool) -> pa.Array:
        kind, rows = self.schema[at].type, len(next(iter(arrays.values())))
        _, own = member.columns.get(self._keys[at], (None, None))
        if own is None:
            values = pa.nulls(rows)
        else:
            values = arrays[own] if isinstance(own, int) else repeated(own, rows)
        return as_text(values) if plain and kind == CODED_TEXT else converted(values, kind)

    @cached_property
    def _write_numbers_alike(self) -> bool:
        sources = [member.source.holder_of(member.source.names[0]) for member in self._members]
        return len({s.delimiter for s in sources}) == 1 and len(set(map(file_mark, sources)) - {None}) < 2

    def _unambiguous(self, values: pa.Array, reader: NumberColumn, row: int) -> pa.Array:
        """`1,234` as its own file means it, if the files differ in how they write numbers."""
        unsure = pc.match_substring_regex(trimmed(values), TWO_WAYS)
        if not unsure.true_count or self._write_numbers_alike:
            return values
        meant = reader.read(text := as_text(values), row).filter(unsure).to_pylist()
        written = strings([f"{number:.4f}".removesuffix(".0000") for number in meant])
        return pc.replace_with_mask(text, pc.and_kleene(unsure, unsure.is_valid()), written)
