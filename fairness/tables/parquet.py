"""Parquet files and folders. `pyarrow.dataset` is not used: it imports pandas and reads far ahead."""

import hashlib
import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from fairpipe.fairness.errors import DataError, listed
from fairpipe.fairness.tables.arrays import CODED_TEXT, as_text, decoded, is_text, strings
from fairpipe.fairness.tables.files import File, file_digest, reading
from fairpipe.fairness.tables.source import BATCH_ROWS, Source

MAGIC = b"PAR1"
_Key = tuple[str, int]
"""A column's name, and how many columns of that name precede it."""


@dataclass(frozen=True)
class _Part:
    path: Path
    label: str
    types: dict[_Key, pa.DataType]
    partition: dict[_Key, str]


@contextmanager
def _opened(path: Path, label: str, coded: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    # With a buffer size and no pre-buffering, even a giant row group is read a page at a time.
    try:
        with (
            reading(label),
            pq.ParquetFile(path, read_dictionary=coded, pre_buffer=False, buffer_size=1 << 20) as file,
        ):
            yield file
    except (pa.ArrowException, UnicodeError):
        raise DataError(f"{label} is damaged, encrypted or cut short. Copy or export it again.") from None


def _part(path: Path, label: str, folders: Sequence[str] = ()) -> _Part:
    with _opened(path, label) as file:
        schema = file.schema_arrow
    seen: Counter[str] = Counter()
    types = {}
    for field in schema:
        if not field.name.startswith("__index_level_"):
            types[field.name, seen[field.name]] = field.type
            seen[field.name] += 1
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    partition = {(unquote(k), 0): "" if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}
    return _Part(path, label, types, partition)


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


class Parquet(Source):
    """One Parquet file, or all those under a folder, with `name=value` folders as columns."""

    def __init__(self, origin: File | Path) -> None:
        super().__init__(origin.name)
        self._origin = origin
        with reading(self.name):
            if isinstance(origin, File):
                self._parts = [_part(origin.unpacked_path(), self.name)]
            else:
                self._parts = self._find_parts(origin)
        kinds: dict[_Key, set[pa.DataType]] = {}
        for part in self._parts:
            for key, kind in (
                part.types | {k: CODED_TEXT for k in part.partition if k not in part.types}
            ).items():
                kinds.setdefault(key, set()).add(kind)
        self._types = {key: _common_type(found) for key, found in kinds.items()}
        self.names = [name for name, _ in kinds]
        if partial := [
            k[0] for k in kinds if any(k not in p.types and k not in p.partition for p in self._parts)
        ]:
            self.note(
                "differing_schemas",
                f"Some files of {self.name} lack {listed(partial)}, so their rows are blank there.",
            )

    def _find_parts(self, folder: Path) -> list[_Part]:
        if (folder / "_delta_log").is_dir() or any(folder.glob("metadata/*.metadata.json")):
            raise DataError(
                f"{self.name} is a Delta or Iceberg table, whose files include deleted rows. "
                "Export its current version as plain Parquet."
            )
        parts, others = [], []
        for path in _files_under(folder):
            relative = path.relative_to(folder)
            with path.open("rb") as file:
                is_parquet = file.read(4) == MAGIC or path.suffix in (".parquet", ".pq")
            if is_parquet:
                parts.append(_part(path, f"{self.name}/{relative.as_posix()}", relative.parts[:-1]))
            else:
                others.append(relative.as_posix())
        if not parts:
            raise DataError(f"{self.name} is a folder with no Parquet files. Name a file in it instead.")
        if others:
            self.note(
                "files_skipped", f"Files of {self.name} that are not Parquet were skipped: {listed(others)}."
            )
        return parts

    def digest(self) -> str:
        if isinstance(self._origin, File):
            return self._origin.digest()
        lines = [f"{part.label.split('/', 1)[1]}\0{file_digest(part.path)}\n" for part in self._parts]
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()

    def read(self, positions: Sequence[int], plain: Collection[int]) -> Iterator[list[pa.Array]]:
        keys = list(self._types)
        wanted = [keys[position] for position in positions]
        for part in self._parts:
            stored = list(dict.fromkeys(key[0] for key in wanted if key in part.types))
            coded = [key[0] for key in wanted if key in part.types and is_text(part.types[key])]
            with _opened(part.path, part.label, coded) as file:
                for batch in file.iter_batches(BATCH_ROWS, columns=stored):
                    yield [self._column(part, batch, key) for key in wanted]

    def _column(self, part: _Part, batch: pa.RecordBatch, key: _Key) -> pa.Array:
        if key in part.types:
            values = batch.column(batch.schema.get_all_field_indices(key[0])[key[1]])
        elif key in part.partition:
            zeros = pa.Array.from_buffers(pa.int32(), len(batch), [None, pa.py_buffer(bytes(4 * len(batch)))])
            values = pa.DictionaryArray.from_arrays(zeros, strings([part.partition[key]]))
        else:
            values = pa.nulls(len(batch))
        return _convert(values, self._types[key])


def _files_under(folder: Path) -> Iterator[Path]:
    """Every file but the writers' own markers and drafts. Unlike a glob, it fails on what it cannot list."""
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "_")) or "=" in path.name:
            yield from _files_under(path) if path.is_dir() else [path]
