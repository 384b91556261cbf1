"""What all evidence shares, and reading it from records or a data frame. No row is ever dropped."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from fairpipe.fairness.core.errors import ConfigError, DataError, InputError, listed, refuse_options, suggest
from fairpipe.fairness.diagnostics.fields import Checked, Label, Provenance, id_key, repeats
from fairpipe.fairness.groups.spellings import spelled

ValueMap = Mapping[Any, str] | None


class LabelKeywords(NamedTuple):
    """The keywords that declare a column's labels, and that map raw values to them."""

    declared: str
    value_map: str = "value_map"


class Evidence(Checked):
    """One view of one axis: immutable, and validated when built.

    Args:
        axis: What the groups or roles differ in, such as `gender`.
        source: Where the rows came from.
        provenance: Your own notes, which are saved with each result.
    """

    error: ClassVar[type[InputError]] = DataError
    columns: ClassVar[tuple[str, ...]] = ()
    """What each row gives, in the order id, label, value."""
    labelled: ClassVar[Mapping[str, LabelKeywords]] = {}
    """The columns that hold labels."""

    axis: Label
    source: Label
    provenance: Provenance = {}

    @classmethod
    def from_records(cls, records: Iterable[Mapping[str, object]], **keywords: object) -> Self:
        """Read mappings. A row that cannot be read is an error, and is never dropped.

        Args:
            records: One mapping for each row.
            **keywords: The class's own arguments, with a field's name in place of each column: `text_field`
                for `texts`. A map such as `value_map` turns raw values into labels; its key None is a null.

        Returns:
            The evidence, with the fields and the maps in its provenance.

        Examples:
            >>> from fairpipe.diagnostics import GroupedTexts
            >>> GroupedTexts.from_records(
            ...     [{"folk": 0, "line": "We sing."}, {"folk": 1, "line": "We march."}],
            ...     axis="folk", source="tales", group_field="folk", text_field="line",
            ...     declared_groups=["elf", "orc"], value_map={0: "elf", 1: "orc"},
            ... ).groups
            ('elf', 'orc')
        """
        return cls._adapted(records if hasattr(records, "columns") else list(records), "field", keywords)

    @classmethod
    def from_dataframe(cls, frame: object, **keywords: object) -> Self:
        """As `from_records`, from a pandas, Polars or Arrow table, with `x_column` for each `x_field`."""
        if not hasattr(frame, "columns"):
            raise DataError(f"from_dataframe takes a table, not a {type(frame).__name__}. Use from_records.")
        return cls._adapted(frame, "column", keywords)

    @classmethod
    def _adapted(cls, rows: Any, noun: str, given: dict[str, Any]) -> Self:
        naming = {column: f"{column.removesuffix('s')}_{noun}" for column in cls.columns}
        needed = [*naming.values(), *(keywords.declared for keywords in cls.labelled.values())]
        optional = [keywords.value_map for keywords in cls.labelled.values()]
        refuse_options(given, {}, [*needed, *optional, *sorted(cls.model_fields.keys() - naming)])
        if absent := [keyword for keyword in needed if keyword not in given]:
            raise TypeError(f"{cls.__name__} needs the keyword {listed(absent)}.")
        fields = {column: given.pop(keyword) for column, keyword in naming.items()}
        if twice := repeats(fields.values()):
            raise ConfigError(f"the field {listed(twice)} is named for two purposes. Give each its own.")
        if "adapter" in (provenance := given.pop("provenance", None) or {}):
            raise ConfigError("the provenance key 'adapter' records the fields and maps. Use another key.")
        kind, read = ("records", _field) if isinstance(rows, list) else ("dataframe", _column)
        columns, maps = {column: read(rows, name) for column, name in fields.items()}, {}
        for column, name in fields.items():
            if keywords := cls.labelled.get(column):
                value_map = given.pop(keywords.value_map, None)
                columns[column] = _labelled(columns[column], name, given[keywords.declared], value_map)
                if value_map is not None:
                    # Pairs, since JSON would turn the keys 1 and "1" into one.
                    maps[name] = [[_key(raw)[1], label] for raw, label in value_map.items()]
            for row, value in enumerate(columns[column]):
                if type(value) is not str and _is_null(value):
                    raise DataError(f"row {row} has no value for {name!r}. Fill it in, or remove the row.")
        given["provenance"] = {**provenance, "adapter": {"kind": kind, "fields": fields, "value_maps": maps}}
        return cls(**cls._arguments(given | columns))

    @classmethod
    def _arguments(cls, read: dict[str, Any]) -> dict[str, Any]:
        """The constructor's arguments, from the columns and keywords that an adapter read."""
        return read

    def _same_length(self) -> None:
        lengths = {name: len(getattr(self, name)) for name in self.columns}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns differ in length ({lengths}). Give each one value a row.")
        if not any(lengths.values()):
            raise ValueError("there are no rows. Give at least one.")

    def _only_declared(self, *more: str) -> None:
        [(column, (declared, _))] = self.labelled.items()
        allowed = {*getattr(self, declared), *more}
        for row, value in enumerate(getattr(self, column)):
            if value not in allowed:
                raise ValueError(f"{column}[{row}] is {value!r}, which is not in {declared}. Declare it.")

    def _sort_by_id(self, *, complete: bool) -> None:
        """Check the columns and sort them by id, then declared role. `complete` asks for every role."""
        self._same_length()
        self._only_declared()
        ids, roles, _ = self.columns
        rank = {role: place for place, role in enumerate(getattr(self, self.labelled[roles].declared))}
        keys = [(id_key(i), rank[r]) for i, r in zip(getattr(self, ids), getattr(self, roles), strict=True)]
        if twice := repeats(keys):
            raise ValueError(f"{ids} {listed((k[1] for k, _ in twice), 20)} has a role twice. Keep one row.")
        sizes = Counter(key for key, _ in keys)
        if complete and (short := [key[1] for key, size in sizes.items() if size < len(rank)]):
            raise ValueError(f"{ids} {listed(short, 20)} lacks a side. Give each a row for {listed(rank)}.")
        order = sorted(range(len(keys)), key=keys.__getitem__)
        for name in self.columns:
            self.__dict__[name] = tuple(map(getattr(self, name).__getitem__, order))


def _column(table: Any, name: str) -> list[Any]:
    names = list(getattr(table, "column_names", table.columns))
    if name not in names:
        raise DataError(f"the table has no column {name!r}. {suggest(str(name), map(str, names))}")
    if names.count(name) > 1:
        raise DataError(f"the table has two columns named {name!r}. Rename one.")
    column = table[name]
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())


def _field(records: list[Any], name: str) -> list[Any]:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise DataError(f"row {row} is a {type(record).__name__}. Give a mapping of fields for each row.")
        if name not in record:
            raise DataError(f"row {row} has no field {name!r}. {suggest(str(name), map(str, record))}")
    return [record[name] for record in records]


def _is_null(value: Any) -> bool:
    if isinstance(value, float):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _key(raw: Any) -> tuple[bool, Any]:
    """Every kind of null is one key, and True is not 1."""
    raw = raw.tolist() if hasattr(raw, "tolist") else raw
    return isinstance(raw, bool), None if _is_null(raw) else raw


def _labelled(values: list[Any], name: str, declared: Collection[str], value_map: ValueMap) -> list[str]:
    if value_map and (odd := [label for label in value_map.values() if label not in declared]):
        raise ConfigError(f"the map of {name!r} gives {listed(odd)}, which is not declared. Declare it.")
    pairs = ((label, label) for label in declared) if value_map is None else value_map.items()
    known = {_key(raw): label for raw, label in pairs}
    written = {raw: label for (_, raw), label in known.items() if isinstance(raw, str)}
    spellings = spelled(Counter(value for value in values if type(value) is str), written)
    known |= {(False, value): written[own] for value, own in spellings.items() if own in written}
    labels = []
    for row, value in enumerate(values):
        try:
            labels.append(known[(False, value) if type(value) is str else _key(value)])
        except (KeyError, TypeError):
            if _is_null(value):
                problem = f"no value for {name!r}. Fill it in, or map None to a label."
            elif value_map is None:
                problem = (
                    f"{value!r:.60} in {name!r}. Declare it beside {listed(declared)}, or map it to one."
                )
            else:
                problem = f"{value!r:.60} in {name!r}, which the map does not cover. Add it to the map."
            raise DataError(f"row {row} has {problem}") from None
    return labels
