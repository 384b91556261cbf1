"""Dotted names, such as `applicant.sex`, as columns of any source."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

import pyarrow as pa

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.arrow.arrays import is_text
from fairpipe.fairness.data.engine.derived import Derived
from fairpipe.fairness.data.nested.records import MOST_FIELDS, BrokenCellError, Records
from fairpipe.fairness.data.source import Batches, Column, DataSource, Part, Piece, first_rows, name_key

T = TypeVar("T")
_SAMPLE_ROWS = 200


def holders(parts: Iterable[Part]) -> list[int]:
    """The positions of the columns in which the parts lie."""
    return list(dict.fromkeys(part.position for part in parts))


def dug(source: DataSource, runs: Batches, parts: Sequence[Part], plain: Collection[Part]) -> Batches:
    """From runs of the parts' holders, the parts."""
    row, read = source.first_row, holders(parts)
    for run in runs:
        opened = {
            at: Records(run[read.index(at)], source.schema[at].name)
            for at in holders(part for part in parts if part.path)
        }
        arrays = []
        for part in parts:
            values = run[read.index(part.position)]
            if part.position in opened:
                with _naming_broken(source, row, source.schema[part.position].name):
                    values = opened[part.position].at(part.path)
                values = values.dictionary_encode() if is_text(values.type) and part not in plain else values
            arrays.append(values)
        yield arrays
        row += len(run[0])


def plain_holders(parts: Sequence[Part], plain: Collection[Part]) -> list[int]:
    """The holders whose text is not worth a dictionary."""
    return holders(part for part in parts if part.path or part in plain)


def _read(source: DataSource, parts: Sequence[Part], plain: Collection[Part]) -> Batches:
    if any(part.path for part in parts) and (runs := source.fields(parts, plain)) is not None:
        return runs
    return dug(source, source.batches(holders(parts), plain_holders(parts, plain)), parts, plain)


@contextmanager
def _naming_broken(source: DataSource, row: int, column: str) -> Iterator[None]:
    try:
        yield
    except BrokenCellError as error:
        raise DataError(
            f"The JSON in {source.place_of(row + error.at, column)} is cut short or malformed. "
            "Correct the cell or leave it blank."
        ) from None


class WithFields(Derived):
    """A source with more columns, each of which is a field within one of its own."""

    def __init__(self, source: DataSource, schema: Sequence[Column], fields: Mapping[int, Part]) -> None:
        """`fields` has the positions in `schema` that the source lacks."""
        super().__init__([source], None)
        self._whole, self.schema, self.added = source, list(schema), fields
        self.marks, self.unsettled, self.unfiltered = source.marks, source.unsettled, source.unfiltered
        self.divisible, self.first_row = source.divisible, source.first_row

    @property
    def whole(self) -> DataSource:
        """The source itself. What it notes goes where a join has put this one's notices."""
        self._whole.notices = self.notices
        return self._whole

    def _part(self, position: int) -> Part:
        return self.added.get(position) or Part(position - sum(at < position for at in self.added))

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        return _read(self.whole, list(map(self._part, positions)), set(map(self._part, plain)))

    def head(self, positions: Sequence[int], rows: int) -> list[pa.Array]:
        parts = list(map(self._part, positions))
        if any(part.path for part in parts) and (runs := self.whole.fields(parts, parts)) is not None:
            return first_rows(runs, rows)
        first = self.whole.head(holders(parts), rows)
        return first and next(dug(self.whole, iter([first]), parts, parts))

    def distinct_rows(self, positions: Sequence[int]) -> Batches | None:
        if self.added.keys() & positions:
            return None
        return self.whole.distinct_rows([self._part(at).position for at in positions])

    def split(self, most: int) -> Sequence[DataSource]:
        return [WithFields(piece, self.schema, self.added) for piece in self.whole.split(most)]

    def pieces(self) -> Sequence[Piece] | None:
        pieces = self.whole.pieces()
        return pieces and [Piece(stamp, WithFields(one, self.schema, self.added)) for stamp, one in pieces]

    def fingerprint(self) -> str:
        return self._whole.fingerprint()

    def holder_of(self, column: str) -> DataSource:
        holder = self._whole.holder_of(self._parent(column))
        return self if holder is self._whole else holder

    def place_of(self, row: int, column: str) -> str:
        parent = self._parent(column)
        return self._whole.place_of(row, parent).replace(repr(parent), repr(column), 1)

    def _parent(self, column: str) -> str:
        parents = (part.position for at, part in self.added.items() if self.schema[at].name == column)
        return next((self._whole.names[position] for position in parents), column)

    def note(self, code: str, message: str) -> None:
        self.whole.note(code, message)


class FieldFinder:
    """Looks for a dotted name among the records of a source, reading no further than it must."""

    def __init__(self, source: DataSource) -> None:
        self._source = source
        self._whole = source.whole if isinstance(source, WithFields) else source
        self.seen: list[str] = []
        """The names of the fields that the search came by."""

    def added(self, name: str) -> tuple[DataSource, str] | None:
        """The source with that field as a column, and the field's name as the source spells it."""
        source, whole = self._source, self._whole
        columns = ((at, own) for at, own in enumerate(whole.names) if _may_hold(whole.schema[at].type))
        found = (self._within(Part(at), rest) for at, rest in _leading(columns, name))
        if not (part := next(filter(None, found), None)):
            return None
        if (spelled := self._name(part)) in source.names:
            return source, spelled
        kind = Records(pa.nulls(0, whole.schema[part.position].type), spelled).at(part.path).type
        if whole.delimiter:  # JSON has a decimal point, whatever mark the file around it uses.
            whole.marks[spelled] = {"."}
        fields = source.added if isinstance(source, WithFields) else {}
        schema = [*source.schema, Column(spelled, kind)]
        return WithFields(whole, schema, {**fields, len(source.schema): part}), spelled

    def _name(self, part: Part) -> str:
        return ".".join([self._whole.schema[part.position].name, *part.path])

    def _within(self, parent: Part, name: str | None) -> Part | None:
        """A key may first come in the last row, and may itself hold dots."""
        if name is None:
            return parent
        known: dict[str, None] = {}
        for records in self._runs(parent):
            item = name.partition(".")[0]
            keys = [key for key in (*records.keys(), *[item] * records.has_item(item)) if key not in known]
            known |= dict.fromkeys(keys[: max(0, 20 * MOST_FIELDS - len(known))])
            exact = (key for key in keys if f"{name}.".startswith(f"{key}."))
            if found := self._below(parent, exact, name):
                return found
        self.seen += (f"{self._name(parent)}.{key}" for key in known)
        others = [key for key in known if not f"{name}.".startswith(f"{key}.")]
        return (
            self._below(parent, others, name)
            if len(_leading(zip(others, others, strict=True), name)) == 1
            else None
        )

    def _below(self, parent: Part, keys: Iterable[str], name: str) -> Part | None:
        leading = _leading(((key, key) for key in keys), name)
        found = (self._within(Part(parent.position, (*parent.path, key)), rest) for key, rest in leading)
        return next(filter(None, found), None)

    def _runs(self, part: Part) -> Iterator[Records]:
        """The part's cells. A struct's keys are known from its type, with no row read."""
        name, kind = self._whole.schema[part.position]
        empty = Records(pa.nulls(0, kind), name).at(part.path)
        if not (is_text(empty.type) or pa.types.is_map(empty.type)):
            yield Records(empty, name)
            return
        row = self._whole.first_row
        for [cells] in _read(self._whole, [part], [part]):
            with _naming_broken(self._whole, row, name):
                (records := Records(cells, name)).keys()
            yield records
            row += len(cells)


def _may_hold(kind: pa.DataType) -> bool:
    return is_text(kind) or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType)


def _leading(keys: Iterable[tuple[T, str]], name: str) -> list[tuple[T, str | None]]:
    """The keys with which a dotted name starts, longest first, each with any rest of the name."""
    steps = name.split(".")
    ends = {name_key(".".join(steps[:end])): end for end in range(1, len(steps) + 1)}
    found = [(thing, key, ends[name_key(key)]) for thing, key in keys if name_key(key) in ends]
    found.sort(key=lambda entry: (-entry[2], not name.startswith(entry[1])))
    return [(thing, ".".join(steps[end:]) if steps[end:] else None) for thing, _, end in found]


def first_fields(source: DataSource) -> dict[str, list[str]]:
    """The columns whose first rows hold records, each with the dotted names of the single values in those."""
    positions = [at for at, (_, kind) in enumerate(source.schema) if _may_hold(kind)]
    if not positions or (source.sample and not any("{" in "".join(row) for row in source.sample)):
        return {}
    notices, found = list(source.notices), {}
    with suppress(DataError):
        for at, cells in zip(positions, source.head(positions, _SAMPLE_ROWS), strict=False):
            records = Records(cells, name := source.schema[at].name)
            if paths := [path for path in records.leaves() if path]:
                single = (path for path in paths if not Records(records.at(path), name).hold_anything())
                found[name] = [".".join((name, *path)) for path in single]
    source.notices[:] = notices
    return found


def with_fields(source: DataSource, names: Iterable[str]) -> DataSource:
    """The source with a column for each of the names that is a field within it."""
    for name in dict.fromkeys(part.strip() for given in names for part in (given, *given.split(","))):
        if "." in name and "," not in name and name_key(name) not in map(name_key, source.names):
            source, _ = FieldFinder(source).added(name) or (source, name)
    return source


def flattened(columns: Iterable[tuple[str, pa.Array]], source: DataSource) -> Iterator[tuple[str, pa.Array]]:
    """The columns, with the fields of records in their place.

    A cell that holds a named field goes too, or a model would learn the outcome or the group from it.
    """
    names = set(source.names)
    added = {source.schema[at].name for at in source.added} if isinstance(source, WithFields) else set()
    for name, values in columns:
        records, named = Records(values, name), any(other.startswith(f"{name}.") for other in names)
        with _naming_broken(source, source.first_row, name):
            paths = list(records.leaves())
        if name in added or (paths == [()] and not (named and records.hold_anything())):
            yield name, values
            continue
        fields = {".".join((name, *path)): path for path in paths if path}
        yield from ((field, records.at(path)) for field, path in fields.items() if field not in names)
