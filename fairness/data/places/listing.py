"""Which files a folder, a pattern or a URL stands for."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from fairpipe.fairness.core.errors import DataError, MissingFileError
from fairpipe.fairness.core.globs import Glob, split_glob
from fairpipe.fairness.data.places.files import OnDisk, changed, reading
from fairpipe.fairness.data.places.stored import InStore, objects_at

Stored = OnDisk | InStore
DELTA_LOG = "_delta_log"

_LOGS = {DELTA_LOG: "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_PACKED = re.compile(r"\.(?:gz|bz2|xz|zip)$")
_TABLE = re.compile(
    r"\.(?:csv|tsv|(?:nd)?jsonl?|parquet|pq|xls[xmb]?|ods|arrows?|feather|ipc|dta|z?sav|por|sas7bdat|xpt|zip)\b",
    re.IGNORECASE,
)
_NO_TABLE = re.compile(
    r"(?:^(?:read_?me|licen[cs]e|changelog|codebook|data[-_ ]?dictionary)(?:\.\w+)?"
    r"|^(?:manifest|metadata|schema|report|datapackage|dataset_info|state)\.json|^thumbs\.db|~"
    r"|\.(?:md|rst|pdf|docx?|html?|png|jpe?g|svg|py|r|ipynb|do|sps|sas|sas7bcat|sql|sh|ya?ml|toml|ini|names"
    r"|crc|md5|sha\d*|lock|bak))$",
    re.IGNORECASE,
)


def is_hidden(name: str) -> bool:
    """One of the writers' own markers and drafts, such as `_SUCCESS` and `__MACOSX`."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def is_named_as_table(name: str) -> bool:
    return bool(_TABLE.search(name.rpartition("/")[2]))


def tables_among(names: Iterable[str]) -> list[str]:
    """Without the documents and scripts that lie beside tables. Beside `a.csv`, `notes.txt` is one."""
    kept = [name for name in names if not _NO_TABLE.search(name.rpartition("/")[2])]
    if any(map(is_named_as_table, kept)):
        return [name for name in kept if is_named_as_table(name) or not name.lower().endswith(".txt")]
    return kept


def partition_of(name: str) -> dict[str, str]:
    """The columns that a file's `name=value` folders give it."""
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder]
    return {unquote(k): "" if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


def refuse_logged(names: Iterable[str], place: str) -> None:
    """Refuse files among which is the log of a table format."""
    logs = {kind: Glob.of(("**", *log.split("/"))) for log, kind in _LOGS.items()}
    for name in names:
        if re.search(r"_delta_log|\.hoodie|\.metadata\.json", name):
            for kind, log in logs.items():
                if log.after(*name.split("/")).matched:
                    raise _logged(place, kind)


def _logged(place: str, kind: str) -> DataError:
    remedy = "Name the table's own folder" if kind == "Delta" else "Export its current version as Parquet"
    return DataError(f"{place} has files of a table in {kind} format, which include deleted rows. {remedy}.")


@dataclass(frozen=True)
class Listing:
    """The files as they were when they were listed. One that is equal in two listings has not changed."""

    place: Path | str
    name: str
    files: Mapping[str, Stored]
    """By their names within the place. If a URL names one object, that one is called ''."""
    skipped: tuple[str, ...]
    """The files that are evidently no tables."""

    @classmethod
    def at(cls, place: Path | str) -> "Listing":
        """`place` is a folder, a URL, or a pattern of either."""
        found: Mapping[str, Stored]
        if isinstance(place, str):
            start = len(place[: place.index("*")].rpartition("/")[0]) if "*" in place else len(place)
            folder, parts = place[:start].rstrip("/"), tuple(filter(None, place[start:].split("/")))
            name = "/".join([folder.rpartition("/")[2], *parts])
            refuse_logged(found := objects_at(folder if parts else place), name)
            glob = Glob.of(parts)
            found = {
                key: file
                for key, file in found.items()
                if glob.after(*key.split("/")).matched and not any(map(is_hidden, key.split("/")))
            }
        else:
            base, parts = split_glob(place)
            base = base.resolve()
            place, name = base.joinpath(*parts), "/".join([base.name, *parts])
            with reading(name):
                for above in (base, *base.parents[:4]):
                    _refuse_log_in(above, name)
                found = _each_once(dict(_files_under(base, Glob.of(parts), "", name)))
        if parts and not found:
            raise MissingFileError(f"No file matches {place}. Check the pattern.")
        # A pattern that spells out how the names end has chosen its files.
        kept = set(found if parts and re.search(r"\.\w+$", parts[-1]) else tables_among(found))
        files = {key: file for key, file in found.items() if key in kept}
        if packed := next(
            (key for key in files if _PACKED.sub("", key) in files and _PACKED.search(key)), None
        ):
            raise DataError(
                f"{name} has both {packed} and {_PACKED.sub('', packed)}, so their rows would count twice. "
                "Remove one, or name the others with a pattern."
            )
        return cls(place, name, files, tuple(key for key in found if key not in kept))

    def label(self, file: str) -> str:
        """What messages call one of the files."""
        return f"{self.name.partition('/')[0]}/{file}" if file else self.name

    def digest(self, names: Iterable[str]) -> str:
        """The SHA-256 of these files, by their names and content."""
        if single := self.files.get(""):
            return single.digest()
        lines = [f"{name}\0{self.files[name].digest()}\n" for name in names]
        return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()

    def check_unchanged(self) -> None:
        if self.at(self.place).files != self.files:
            raise changed(self.name)


def _each_once(files: Mapping[str, OnDisk]) -> dict[str, OnDisk]:
    """Without the links, such as `latest.csv`, to files that are listed anyway."""
    names: dict[Path, str] = {}
    for name, file in files.items():
        names.setdefault(file.path.resolve() if file.path.is_symlink() else file.path, name)
    return {name: files[name] for name in names.values()}


def _refuse_log_in(folder: Path, place: str) -> None:
    for log, kind in _LOGS.items():
        if os.path.isdir(folder / log.partition("/")[0]) and any(folder.glob(log)):  # noqa: PTH112
            raise _logged(place, kind)


def _files_under(
    folder: Path, glob: Glob, prefix: str, place: str, above: tuple[Path, ...] = ()
) -> Iterator[tuple[str, OnDisk]]:
    """Unlike `Path.glob`, it fails on what it cannot list."""
    if (real := folder.resolve()) in above:
        return  # A link back to a folder whose files are listed already.
    _refuse_log_in(folder, place)
    for entry in sorted(os.scandir(real), key=lambda entry: entry.name):
        if is_hidden(entry.name) or not (rest := glob.after(entry.name)):
            continue
        if entry.is_dir():
            yield from _files_under(Path(entry), rest, f"{prefix}{entry.name}/", place, (*above, real))
        elif rest.matched and (entry.is_file() or entry.is_symlink()):
            yield prefix + entry.name, OnDisk.at(Path(entry))
