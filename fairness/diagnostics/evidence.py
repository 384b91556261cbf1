"""What all evidence shares, and reading it from records or a data frame. No row is ever dropped."""

import inspect
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

from fairpipe.fairness.core.errors import ConfigError, DataError, InputError, listed, refuse_options, suggest
from fairpipe.fairness.diagnostics.fields import Checked, Label, Provenance, id_key, repeats
from fairpipe.fairness.groups.spellings import spelled

ValueMap = Mapping[Any, str] | None
Labels = Mapping[str, tuple[Collection[str], ValueMap]]


class Evidence(Checked):
    """One view of one axis: immutable, and validated when built. Each `from_records` calls `adapt`."""

    error: ClassVar[type[InputError]] = DataError

    axis: Label
    source: Label
    provenance: Provenance = {}

    @classmethod
    def from_dataframe(cls, frame: Any, **options: Any) -> Self:
        """As `from_records`, from a pandas, Polars or Arrow table, with `x_column` for each `x_field`."""
        if not hasattr(frame, "columns"):
            raise DataError(f"from_dataframe takes a table, not a {type(frame).__name__}. Use from_records.")
        read = cls.from_records  # type: ignore[attr-defined]
        names = {name.replace("_field", "_column"): name for name in inspect.signature(read).parameters}
        refuse_options(options, {}, names)
        built: Self = read(frame, **{names[key]: value for key, value in options.items()})
        return built

    def _same_length(self, *columns: str) -> None:
        lengths = {name: len(getattr(self, name)) for name in columns}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns differ in length ({lengths}). Give each one value a row.")
        if not any(lengths.values()):
            raise ValueError("there are no rows. Give at least one.")

    def _only_declared(self, column: str, declared: str, *more: str) -> None:
        allowed = {*getattr(self, declared), *more}
        for row, value in enumerate(getattr(self, column)):
            if value not in allowed:
                raise ValueError(f"{column}[{row}] is {value!r}, which is not in {declared}. Declare it.")

    def _sort_by_id(self, ids: str, roles: str, declared: str, values: str, *, complete: bool) -> None:
        """Check the named columns and sort them by id, then declared role. `complete` asks for every role."""
        self._same_length(ids, roles, values)
        self._only_declared(roles, declared)
        rank = {role: place for place, role in enumerate(getattr(self, declared))}
        keys = [(id_key(i), rank[r]) for i, r in zip(getattr(self, ids), getattr(self, roles), strict=True)]
        if twice := repeats(keys):
            raise ValueError(f"{ids} {listed((k[1] for k, _ in twice), 20)} has a role twice. Keep one row.")
        sizes = Counter(key for key, _ in keys)
        if complete and (short := [key[1] for key, size in sizes.items() if size < len(rank)]):
            raise ValueError(f"{ids} {listed(short, 20)} lacks a side. Give each a row for {listed(rank)}.")
        order = sorted(range(len(keys)), key=keys.__getitem__)
        for name in (ids, roles, values):
            self.__dict__[name] = tuple(map(getattr(self, name).__getitem__, order))


def adapt(
    rows: Any,
    fields: Mapping[str, str],
    labels: Labels | None = None,
    provenance: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Keywords for an evidence class: a list for each key of `fields`, and the `provenance`.

    `rows` are mappings, or a pandas, Polars or Arrow table. `fields` says which field feeds each keyword;
    `labels` gives a keyword its declared labels and its optional map from raw values to them.
    """
    if twice := repeats(fields.values()):
        raise ConfigError(f"the field {listed(twice)} is named for two purposes. Give each its own.")
    if "adapter" in (provenance or {}):
        raise ConfigError("the provenance key 'adapter' records the fields and maps. Use another key.")
    is_table = hasattr(rows, "columns")
    rows = rows if is_table else list(rows)
    columns = {key: (_column if is_table else _field)(rows, name) for key, name in fields.items()}
    maps = {}
    for key, (declared, value_map) in (labels or {}).items():
        columns[key] = _labelled(columns[key], fields[key], declared, value_map)
        if value_map is not None:
            # Pairs, since JSON would turn the keys 1 and "1" into one.
            maps[fields[key]] = [[_key(raw)[1], label] for raw, label in value_map.items()]
    for key, values in columns.items():
        for row, value in enumerate(values):
            if type(value) is not str and _is_null(value):
                raise DataError(f"row {row} has no value for {fields[key]!r}. Fill it in, or remove the row.")
    record = {"kind": "dataframe" if is_table else "records", "fields": dict(fields), "value_maps": maps}
    return {**columns, "provenance": {**(provenance or {}), "adapter": record}}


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
