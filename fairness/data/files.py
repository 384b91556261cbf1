"""A file's bytes: standard input, compression and text encodings."""

import bz2
import codecs
import gzip
import hashlib
import lzma
import re
import shutil
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from typing import IO, Any

from fairpipe.fairness.core.decoding import encoding_of, is_plain
from fairpipe.fairness.core.errors import DataError, FairpipeError, MissingFileError

BLOCK_BYTES = 4 << 20
# The commonest accents of UTF-8, as Windows-1252 and 1250 show them: one group would be read as two.
_TWICE_ENCODED = re.compile("Ã[¡-¿]|Ă[¤§¨©¶ˇ]")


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

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self._given = self._encoding = encoding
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
        """The encoding that the first block points to."""
        with self.open() as file:
            block = file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES)
        return self._encoding or ("utf-8" if is_plain(block) else encoding_of(block))

    def text(self, note: Callable[[str, str], None]) -> Iterator[bytes]:
        """The content in blocks of valid UTF-8, whatever it was saved as, without NUL padding."""
        with self.open() as file:
            while (block := file.read(BLOCK_BYTES)) and not self._given and is_plain(block):
                yield block.replace(b"\0", b"")
            if not block:
                return
            block += file.readline(BLOCK_BYTES)  # Half a character would mislead.
            encoding = self._encoding = self._encoding or encoding_of(block)
            if not (self._given or encoding.lower().startswith("utf")):
                note(
                    "encoding",
                    f"{self.name} is not UTF-8, and was read as {encoding}. If its names look wrong, give "
                    "--encoding (`encoding` in a config).",
                )
            blocks = chain([block], iter(partial(file.read, BLOCK_BYTES), b""))
            try:
                for text in codecs.iterdecode(blocks, encoding):
                    if not self._given and "125" in encoding and _TWICE_ENCODED.search(text):
                        raise UnicodeError
                    # Files that were joined end to end have a byte-order mark at each joint.
                    yield text.replace("\ufeff", "").replace("\0", "").encode()
            except UnicodeError:
                raise DataError(
                    f"{self.name} is not a table, or not {encoding.upper()} text throughout. Save it as "
                    "UTF-8, or name its encoding with --encoding (`encoding` in a config)."
                ) from None
