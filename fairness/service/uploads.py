"""Measuring an uploaded table as it is once unpacked."""

import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fairpipe.fairness.data.files import File
from fairpipe.fairness.service.limits import MIB, TooLargeError


def check_upload(path: Path, most: int) -> None:
    """Refuse a table that unpacks to over `most` bytes. A container that lies meets the memory limit."""
    file, size = File(path), 0
    with file.open() as stream:
        while size <= most and (block := stream.read(MIB)):
            size += len(block)
    if size <= most:
        # What is wrong with a damaged file is for the reader to say.
        with suppress(zipfile.BadZipFile, pa.ArrowException, OSError):
            size = _declared_size(file)
    if size > most:
        raise TooLargeError(f"the file unpacks to over {most // MIB:,} MiB. Send fewer rows or columns.")


def _declared_size(file: File) -> int:
    if file.head.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(file.unpacked_path()) as archive:
            return sum(member.file_size for member in archive.infolist())
    if file.head.startswith(b"PAR1"):
        about = pq.read_metadata(file.unpacked_path())
        pages = sum(about.row_group(number).total_byte_size for number in range(about.num_row_groups))
        # A run of equal cells takes no room in a page.
        return int(max(pages, about.num_rows * about.num_columns))
    return 0
