"""Writing files whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairpipe.fairness.errors import FairpipeError, StorageError
from fairpipe.fairness.yaml_files import expand_home


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block ends without an error."""
    path = expand_home(path)
    # Renaming over /dev/stdout or a pipe would replace the device instead of writing to it.
    direct = path.is_char_device() or path.is_fifo()
    target = path if direct else path.resolve()
    draft = target if direct else target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if not direct:
            flush(draft)
            draft.replace(target)
    except FairpipeError:
        raise
    except OSError as error:
        raise StorageError(
            f"{path} cannot be written ({error.strerror or error}). Choose a writable place with free space."
        ) from None
    finally:
        if not direct:
            with suppress(OSError):
                draft.unlink()


def flush(path: Path) -> None:
    """Wait until a file's bytes are on the disk. A device or a pipe has none to wait for."""
    if path.is_file():
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")
