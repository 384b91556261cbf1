"""Turning a user's bytes into text. Every reader of files and uploads does it here."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from fairpipe.fairness.core.errors import DataError, MissingFileError

# What editors and spreadsheets save. On a table's few words, chardet would often choose a rarer code page.
_LATIN = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1252", "cp1254", "cp1257"),
)
_SAVED_AS = (*_LATIN, "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5")
_SAMPLE_LINES = 2000
# It belongs to no language, and alone it would be taken for a Polish letter.
_POUND = re.compile(rb"(?<![\x80-\xff])\xa3(?= ?\d)")


def is_plain(raw: bytes) -> bool:
    """Whether the bytes read the same in every encoding. UTF-16 without its mark is ASCII and NULs."""
    return raw.isascii() and b"\0" not in raw[:4096]


def encoding_of(raw: bytes) -> str:
    """The encoding of bytes that are not plain."""
    if b"\0" not in raw[:4096]:
        # Other text is hardly ever valid UTF-8, and chardet would take a sixth of a second to agree.
        with suppress(UnicodeError):
            if not raw.isascii():
                return "utf-8-sig" if raw.decode().startswith("\ufeff") else "utf-8"
        # Only cells with accents tell encodings apart: digits would drown them, and they may first come late.
        lines = b"\n".join(islice((line for line in raw.splitlines() if not line.isascii()), _SAMPLE_LINES))
        lines = _POUND.sub(b"", lines)
        raw = b"\n".join(cell for cell in dict.fromkeys(re.split(rb'[,;"\t\n]', lines)) if not cell.isascii())
    import chardet

    # Accents amid Latin letters are no other script, though chardet takes capitals such as NÃO for Big5.
    words = b"".join(word for word in re.findall(rb"[A-Za-z\x80-\xff]+", raw[:100_000]) if not word.isascii())
    among = _LATIN if len(words.decode("ascii", "ignore")) > len(words) / 2 else _SAVED_AS
    found = chardet.detect(raw, include_encodings=among, prefer_superset=True, empty_input_encoding="cp1252")
    return found["encoding"] or "utf-8"


def decode(raw: bytes, name: str) -> str:
    """The text of a whole file, without a byte-order mark. `name` names the file in an error."""
    encoding = "ascii" if is_plain(raw) else encoding_of(raw)
    try:
        return raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise DataError(f"{name} is not {encoding.upper()} text throughout. Save it as UTF-8.") from None


def read_text(path: Path) -> str:
    """The text of a file, whatever it was saved as."""
    try:
        return decode(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise MissingFileError(f"{path} does not exist. Check its path.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}). Give a readable file.") from None
