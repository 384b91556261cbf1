"""A file's bytes: standard input, compression and text encodings."""

import bz2
import codecs
import gzip
import hashlib
import lzma
import shutil
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, Any

from fairpipe.fairness.errors import DataError, FairpipeError, MissingFileError

BLOCK_BYTES = 4 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    byte = error.object[error.start : error.start + 1]
    return byte.decode("cp1252", errors="ignore") or byte.decode("latin-1"), error.start + 1


# Falling back byte by byte needs no second pass when the first such byte comes late, and it also reads
# a file that was joined from exports in both encodings.
codecs.register_error("fairpipe-1252", _as_windows_1252)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the failures of the disk and of decompression into our own errors."""
    try:
        yield
    except FairpipeError:
        raise
    except FileNotFoundError as error:
        raise MissingFileError(f"{error.filename or name} does not exist. Check the path.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"{name} cannot be read ({error.strerror}). Check the path and access.") from None
        raise DataError(f"{name} is damaged or cut short. Copy or export it again.") from None


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with reading(path.name), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class File:
    """Bytes that can be read many times, decompressed. `-` is standard input."""

    def __init__(self, path: Path) -> None:
        stdin = str(path) == "-"
        self.name = "standard input" if stdin else path.name
        self._path = path.absolute()
        with reading(self.name):
            if stdin:
                if sys.stdin is None or sys.stdin.isatty():
                    raise DataError("'-' means standard input, but nothing is piped in. Name a file instead.")
                self._path = self._spool(sys.stdin.buffer)
            elif not path.is_file():
                with path.open("rb") as pipe:
                    self._path = self._spool(pipe)
            self._unpack = self._unpacker()
        with self.open() as file:
            self.head: bytes = file.read(4096)

    def _spool(self, stream: IO[bytes]) -> Path:
        path = Path(mkdtemp(prefix="fairpipe-"), "table")
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return path

    def _unpacker(self) -> Callable[[Path], Any] | None:
        with self._path.open("rb") as file:
            magic = file.read(10)
        if magic.startswith(b"\x1f\x8b"):
            return gzip.open
        if magic.startswith(b"BZh") and magic.endswith(b"1AY&SY"):
            return bz2.open
        return lzma.open if magic.startswith(b"\xfd7zXZ") else None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The decompressed bytes, from the start."""
        with reading(self.name), self._unpack(self._path) if self._unpack else self._path.open("rb") as file:
            yield file

    def unpacked_path(self) -> Path:
        """A path to the decompressed bytes, for formats that seek."""
        if not self._unpack:
            return self._path
        with self.open() as file:
            return self._spool(file)

    def digest(self) -> str:
        """The SHA-256 of the bytes as they are stored."""
        return file_digest(self._path)

    @property
    def encoding(self) -> str:
        """The Unicode encoding that the first bytes point to."""
        for mark, encoding in _MARKS.items():
            if self.head.startswith(mark):
                return encoding
        even, odd = self.head[::2].count(0), self.head[1::2].count(0)
        if abs(even - odd) > len(self.head) / 4:
            return "utf-16-be" if even > odd else "utf-16-le"
        return "utf-8-sig"

    def text(self, note: Callable[[str, str], None]) -> Iterator[bytes]:
        """The content in blocks of valid UTF-8, whatever it was saved as, without NUL padding."""
        encoding = self.encoding
        decoder = codecs.getincrementaldecoder(encoding)()
        with self.open() as file:
            while True:
                block = file.read(BLOCK_BYTES)
                if encoding == "utf-8-sig" and block.isascii() and decoder.getstate() == (b"", 0):
                    yield block.replace(b"\0", b"")
                else:
                    state = decoder.getstate()
                    try:
                        text = decoder.decode(block, final=not block)
                    except UnicodeError:
                        if encoding != "utf-8-sig":
                            raise DataError(
                                f"{self.name} is not valid {encoding.upper()} throughout. Save it as UTF-8."
                            ) from None
                        note("encoding", f"{self.name} is not UTF-8, and was read as Windows-1252.")
                        decoder.setstate(state)
                        decoder.errors = "fairpipe-1252"
                        text = decoder.decode(block, final=not block)
                    # Files that were joined end to end have a byte-order mark at each joint.
                    yield text.replace("\ufeff", "").replace("\0", "").encode()
                if not block:
                    return
