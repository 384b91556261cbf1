"""Zip files that hold one table, or its parts."""

import shutil
import zipfile
from tempfile import gettempdir

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.places.files import ZIP_MAGIC, File, reading
from fairpipe.fairness.data.places.listing import is_hidden, refuse_logged, tables_among
from fairpipe.fairness.data.places.stack import TableStack
from fairpipe.fairness.data.source import DataOrigin, DataSource
from fairpipe.fairness.data.sources.many_files import members, note_skipped

MAX_FILES = 100_000
MAX_RATIO = 500
"""How many times its own size an archive may unpack to, once that is over `_ANY_RATIO_BYTES`."""
_ANY_RATIO_BYTES = 256 << 20
_OF_WORKBOOKS = {"[Content_Types].xml", "mimetype", "xl/workbook.xml"}


def open_if_own(origin: DataOrigin) -> DataSource | None:
    """A zip file that is not a workbook."""
    if not (file := origin.file) or not file.head.startswith((ZIP_MAGIC, b"PK\x05\x06")):
        return None
    try:
        with reading(file.name), zipfile.ZipFile(file.unpacked_path()) as archive:
            return Archive(file, archive, origin) if _OF_WORKBOOKS.isdisjoint(archive.namelist()) else None
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise DataError(
            f"{file.name} is a zip archive or a workbook that is damaged, cut short or packed in an unusual "
            "way. Copy it again, or unpack it."
        ) from None


def _check(archive: zipfile.ZipFile, file: File) -> None:
    entries = archive.infolist()
    size, packed = sum(entry.file_size for entry in entries), file.unpacked_path().stat().st_size
    if len(entries) > MAX_FILES or size > max(_ANY_RATIO_BYTES, MAX_RATIO * packed):
        raise DataError(
            f"{file.name} holds over {MAX_FILES:,} files, or unpacks to over {MAX_RATIO} times its size. "
            "If you trust it, unpack it and name the folder."
        )
    if size > shutil.disk_usage(gettempdir()).free:
        raise DataError(f"{file.name} unpacks to {size >> 20:,} MiB. Set TMPDIR to a folder with that room.")
    if any(entry.flag_bits & 1 for entry in entries):
        raise DataError(f"{file.name} has a password. Unpack it, and name the file or folder.")
    if len(set(archive.namelist())) < len(entries):
        raise DataError(f"{file.name} holds two files of one name. Pack it again with only one of them.")
    refuse_logged(archive.namelist(), file.name)


class Archive(TableStack):
    """Its tables are unpacked to temporary files, under names of our own."""

    def __init__(self, file: File, archive: zipfile.ZipFile, origin: DataOrigin) -> None:
        _check(archive, file)
        names = sorted(
            name
            for name in archive.namelist()
            if not name.endswith("/") and not any(map(is_hidden, name.removeprefix("./").split("/")))
        )
        files = {}
        for name in tables_among(names):
            with archive.open(name) as stream:
                files[name] = inner = File(stream, origin.how.encoding, f"{file.name}/{name}")
            # The limits on size could not see into it.
            if inner.is_compressed or _is_archive(inner):
                raise DataError(
                    f"{inner.name} is itself compressed. Unpack {file.name}, and name the folder."
                )
        super().__init__(file.name, members(files, origin))
        self.file = file
        note_skipped(self, (name for name in names if name not in files))


def _is_archive(file: File) -> bool:
    if not file.head.startswith(ZIP_MAGIC):
        return False
    with zipfile.ZipFile(file.unpacked_path()) as archive:
        return _OF_WORKBOOKS.isdisjoint(archive.namelist())
