"""The SHA-256 of a value or a file. It is light to import, so a command can hash while the rest loads."""

import hashlib
import json
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Any

# After each block the thread must wait for the GIL, which `hashlib.file_digest` would do 64 times as often.
_BLOCK_BYTES = 16 << 20
_begun: dict[tuple[int, ...], Future[str]] = {}


def digest(value: Any, default: Callable[[Any], Any] | None = None) -> str:
    """The digest of a value's JSON, whatever the order of its keys. `default` describes what is not JSON.

    Text caches and toolbench checkpoints hold these digests, so the encoding cannot change.
    """
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=default)
    return hashlib.sha256(text.encode()).hexdigest()


def _identity(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _hash(path: Path) -> str:
    state, block = hashlib.sha256(), memoryview(bytearray(min(_BLOCK_BYTES, path.stat().st_size + 1)))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(block):
            state.update(block[:size])
    return state.hexdigest()


def begin_sha256(path: Path) -> None:
    """Start on a large file that `sha256_of` is likely to be asked for. Any other path is left alone."""

    def work(result: Future[str]) -> None:
        try:
            result.set_result(_hash(path))
        except Exception as error:
            result.set_exception(error)

    with suppress(OSError):
        if path.is_file() and path.stat().st_size > _BLOCK_BYTES:
            result = _begun[_identity(path)] = Future()
            # Unlike a pool's thread, it does not hold up a command that has failed.
            Thread(target=work, args=[result], daemon=True).start()


def sha256_of(path: Path) -> str:
    """The digest of the file as it is now."""
    begun = _begun.pop(_identity(path), None)
    return begun.result() if begun else _hash(path)
