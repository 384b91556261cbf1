"""The SHA-256 of a file. It is light to import, so that a command can hash its data while the rest loads."""

import hashlib
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread

# After each block the thread must wait for the GIL, which `hashlib.file_digest` would do 32 times as often.
_BLOCK_BYTES = 8 << 20
_begun: dict[tuple[int, ...], Future[str]] = {}


def _identity(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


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
