"""Parquet files and folders. `pyarrow.dataset` is not used: it imports pandas and reads far ahead."""

import copy
import hashlib
import os
from collections import Counter
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.data.arrays import CODED_TEXT, as_text, decoded, is_text, strings
from fairpipe.fairness.data.files import PARQUET_MAGIC, File, OnDisk, changed, reading
from fairpipe.fairness.data.source import BATCH_ROWS, Batches, Column, DataOrigin, DataSource, first_rows
from fairpipe.fairness.data.stored import InStore, objects_at
from fairpipe.fairness.data.threads import prefetched

if TYPE_CHECKING:
    import pyarrow.parquet as pq
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

Stored = OnDisk | InStore
_PANDAS_INDEX = "__index_level_"
_ICEBERG = "metadata/*.metadata.json"
_Key = tuple[str, int]
"""A column's name, and how many columns of that name precede it."""


def open_if_own(origin: DataOrigin) -> DataSource | None:
    """A file that starts as Parquet does, or any folder or URL."""
    if not (file := origin.file):
        return None if origin.place is None else Parquet(origin.place)
    is_text_too = file.head[4:5].decode("latin-1").isprintable()
    return Parquet(file) if file.head.startswith(PARQUET_MAGIC) and not is_text_too else None


@dataclass(frozen=True)
class _Part:
    file: Stored
    label: str
    types: dict[_Key, pa.DataType]
    partition: dict[_Key, str]
    row_groups: dict[int, int]
    """The row groups to read, each with its number of rows."""

    @property
    def columns(self) -> dict[_Key, pa.DataType]:
        return self.types | {key: CODED_TEXT for key in self.partition if key not in self.types}


@contextmanager
def _opened(stored: Stored, label: str, coded: Sequence[str] = ()) -> Iterator["pq.ParquetFile"]:
    import pyarrow.parquet as pq

    # With a buffer size and no pre-buffering, even a giant row group is read a page at a time.
    try:
        with (
            reading(label),
            stored.open() as content,
            pq.ParquetFile(content, read_dictionary=coded, pre_buffer=False, buffer_size=1 << 20) as file,
        ):
            yield file
    except (pa.ArrowException, UnicodeError):
        raise DataError(f"{label} is damaged, encrypted or cut short. Copy or export it again.") from None


def _part(stored: Stored, label: str, folders: Sequence[str] = ()) -> _Part:
    with _opened(stored, label) as file:
        schema, footer = file.schema_arrow, file.metadata
    sizes = {
        group: rows for group in range(footer.num_row_groups) if (rows := footer.row_group(group).num_rows)
    }
    seen: Counter[str] = Counter()
    types = {}
    for field in schema:
        if not field.name.startswith(_PANDAS_INDEX):
            types[field.name, seen[field.name]] = field.type
            seen[field.name] += 1
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    partition = {(unquote(k), 0): "" if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}
    return _Part(stored, label, types, partition, sizes)


def _common_type(kinds: Collection[pa.DataType]) -> pa.DataType:
    """One type for a column that the files store in several: the widest, or else text."""
    if not any(map(is_text, kinds)):
        try:
            schemas = [pa.schema([("", kind)]) for kind in kinds]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except pa.ArrowException:
            pass
    return CODED_TEXT


def _convert(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    return (
        as_text(values).dictionary_encode() if kind == CODED_TEXT else decoded(values).cast(kind, safe=False)
    )


class Parquet(DataSource):
    """One Parquet file, or all those under a folder, with `name=value` folders as columns."""

    divisible = True

    def __init__(self, origin: File | Path | str) -> None:
        """`origin` is a file, a folder or a URL."""
        origin = origin.resolve() if isinstance(origin, Path) else origin
        super().__init__(origin.rstrip("/").rpartition("/")[2] if isinstance(origin, str) else origin.name)
        self._listed: tuple[Path | str, Mapping[str, Stored]] | None = None
        if isinstance(origin, File):
            self.file, self._parts = origin, [_part(OnDisk.at(origin.unpacked_path()), self.name)]
        else:
            self._listed = origin, self._listing(origin)
            self._parts = self._find_parts(*self._listed)
        kinds: dict[_Key, set[pa.DataType]] = {}
        for part in self._parts:
            for key, kind in part.columns.items():
                kinds.setdefault(key, set()).add(kind)
        self._types = {key: _common_type(found) for key, found in kinds.items()}
        self.schema = [Column(name, kind) for (name, _), kind in self._types.items()]
        shared = set(kinds).intersection(*(part.columns for part in self._parts))
        if partial := [key[0] for key in kinds if key not in shared]:
            self.note(
                "differing_schemas",
                f"Some files of {self.name} lack {listed(partial)}, so their rows are blank there.",
            )

    def note(self, code: str, message: str) -> None:
        super().note(code, message)
        # The order in which they come up depends on how the rows are split.
        self.notices.sort(key=lambda notice: (notice.code != "files_skipped", notice.code, notice.message))

    def _listing(self, place: Path | str) -> Mapping[str, Stored]:
        """The files by their names within the place. If it is one object, that one is called ''."""
        found: Mapping[str, Stored]
        if isinstance(place, str):
            found = objects_at(place)
            logged = any(name.startswith("_delta_log/") or fnmatch(name, _ICEBERG) for name in found)
        else:
            with reading(self.name):
                logged = (place / "_delta_log").is_dir() or any(place.glob(_ICEBERG))
                found = {path.relative_to(place).as_posix(): OnDisk.at(path) for path in _files_under(place)}
        if logged:
            raise DataError(
                f"{self.name} is a Delta or Iceberg table, whose files include deleted rows. "
                "Export its current version as plain Parquet."
            )
        return {name: file for name, file in found.items() if all(map(_is_data, name.split("/")))}

    def _find_parts(self, place: Path | str, files: Mapping[str, Stored]) -> list[_Part]:
        if single := files.get(""):
            if single.head(4) != PARQUET_MAGIC:
                raise DataError(f"{place} is not Parquet, the only format read from URLs. Download it first.")
            return [_part(single, self.name)]

        def examine(name: str) -> _Part | None:
            if name.endswith((".parquet", ".pq")) or files[name].head(4) == PARQUET_MAGIC:
                return _part(files[name], f"{self.name}/{name}", name.split("/")[:-1])
            return None

        # Each footer in a store is a round trip away.
        with ThreadPoolExecutor(8) as pool:
            found = dict(zip(files, pool.map(examine, files), strict=True))
        parts = [part for part in found.values() if part]
        others = [name for name, part in found.items() if not part]
        if not parts:
            raise DataError(f"{self.name} is a folder with no Parquet files. Name a file in it instead.")
        if others:
            self.note(
                "files_skipped", f"Files of {self.name} that are not Parquet were skipped: {listed(others)}."
            )
        return parts

    def fingerprint(self) -> str:
        if self.file or self._parts[0].label == self.name:
            return (self.file or self._parts[0].file).digest()
        lines = [f"{part.label.split('/', 1)[1]}\0{part.file.digest()}\n" for part in self._parts]
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()

    def split(self, most: int) -> Sequence[DataSource]:
        total = sum(sum(part.row_groups.values()) for part in self._parts)
        shares: dict[int, list[tuple[int, int, int]]] = {}
        before = 0
        for place, part in enumerate(self._parts):
            for group, rows in part.row_groups.items():
                shares.setdefault(before * most // total, []).append((place, group, before))
                before += rows
        return [self._piece(share) for share in shares.values()] or [self._piece([])]

    def _piece(self, share: Sequence[tuple[int, int, int]]) -> DataSource:
        piece = copy.copy(self)
        piece.file, piece._listed, piece._parts, piece.notices = None, None, [], []
        piece.first_row = share[0][2] + 1 if share else 1
        for place, groups in groupby(share, key=lambda entry: entry[0]):
            part = self._parts[place]
            piece._parts.append(replace(part, row_groups={g: part.row_groups[g] for _, g, _ in groups}))
        return piece

    def check_unchanged(self) -> None:
        if self.file:
            self.file.check_unchanged()
        elif self._listed:
            if self._listing(self._listed[0]) != self._listed[1]:
                raise changed(self.name)
        elif moved := [part for part in self._parts if part.file.now() != part.file]:
            raise DataError(f"{moved[0].label} has changed, or is another file there.")

    def batches(self, positions: Sequence[int], plain: Collection[int]) -> Batches:
        return prefetched(self._runs(positions, plain, BATCH_ROWS))

    def head(self, positions: Sequence[int], rows: int) -> list[pa.Array]:
        return first_rows(self._runs(positions, positions, rows), rows)

    def _runs(
        self, positions: Sequence[int], plain: Collection[int], rows: int
    ) -> Generator[list[pa.Array], None, None]:
        keys = list(self._types)
        wanted = [keys[position] for position in positions]
        for part in (part for part in self._parts if part.row_groups):
            stored = list(dict.fromkeys(key[0] for key in wanted if key in part.types))
            texts = [at for at in positions if keys[at] in part.types and is_text(part.types[keys[at]])]
            coded = [keys[at][0] for at in texts if at not in plain]
            with _opened(part.file, part.label, coded) as file:
                for batch in file.iter_batches(rows, list(part.row_groups), columns=stored):
                    yield [self._column(part, batch, keys[at], at in plain) for at in positions]

    def relation(self, connection: "DuckDBPyConnection") -> "DuckDBPyRelation | None":
        paths = [str(part.file.path) for part in self._parts if isinstance(part.file, OnDisk)]
        first = list(self._parts[0].types.items())
        alike = all(list(part.types.items()) == first and not part.partition for part in self._parts)
        # DuckDB would take these characters for a pattern.
        if not paths or not alike or set("*?[\\") & set("".join(paths)):
            return None
        rows = connection.read_parquet(paths, hive_partitioning=False)
        kept = [f"#{at}" for at, name in enumerate(rows.columns, 1) if not name.startswith(_PANDAS_INDEX)]
        return rows.project(", ".join(kept))

    def _column(self, part: _Part, batch: pa.RecordBatch, key: _Key, plain: bool) -> pa.Array:
        if key in part.types:
            values = batch.column(batch.schema.get_all_field_indices(key[0])[key[1]])
        elif key in part.partition:
            zeros = pa.Array.from_buffers(pa.int32(), len(batch), [None, pa.py_buffer(bytes(4 * len(batch)))])
            values = pa.DictionaryArray.from_arrays(zeros, strings([part.partition[key]]))
        else:
            values = pa.nulls(len(batch))
        kind = self._types[key]
        return as_text(values) if plain and kind == CODED_TEXT else _convert(values, kind)


def _is_data(name: str) -> bool:
    """Not one of the writers' own markers and drafts."""
    return not name.startswith((".", "_")) or "=" in name


def _files_under(folder: Path) -> Iterator[Path]:
    """Unlike a glob, it fails on what it cannot list."""
    for path in sorted(folder.iterdir()):
        if _is_data(path.name):
            yield from _files_under(path) if path.is_dir() else [path]
