"""Writing the files that keep paid-for work: one run at a time, and with an error that says what to do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fairpipe.fairness.core.errors import StorageError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in the error if the system refuses a write."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"{path} cannot be written ({error.strerror}). Make it writable, or free some space, and resume."
        ) from None


@contextmanager
def exclusive(path: Path, lock_file: Path, when_busy: Callable[[], None]) -> Iterator[None]:
    """Be the one writer of `path`, waiting unless `when_busy` raises. A killed process holds no lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file)
    with writing(path):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        if not lock.is_locked:
            when_busy()
            lock.acquire()
    try:
        yield
    finally:
        with suppress(OSError):  # a waiting FileLock notices, and makes a new one
            lock_file.unlink()
        lock.release()
