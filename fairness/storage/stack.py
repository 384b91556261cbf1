"""How `fairpipe up` tells the other commands in its workspace where its servers are, and their password."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.output import write_text
from fairpipe.fairness.core.workspace import workspace, workspace_path

ADDRESSES, LOCK = "up.json", "up.lock"
USER = "fairpipe"


@dataclass(frozen=True)
class Stack:
    """The servers' addresses. One that the user named in the environment is not ours to announce."""

    prefect_api: str | None
    mlflow: str | None
    overview: str | None = None


def same_server(named: str, own: str | None) -> bool:
    """Whether an address that the user gave is one of the stack's."""
    return named.replace("//localhost:", "//127.0.0.1:").rstrip("/") == own


def password_file() -> Path:
    return workspace() / "password"


def password() -> str:
    return password_file().read_text(encoding="utf-8").strip()


def make_password() -> str:
    """The workspace's password: a new one if there is none, or if another user could know it."""
    path = password_file()
    with suppress(OSError, ValueError):
        if (found := path.lstat()).st_uid == os.geteuid() and not found.st_mode & 0o077 and password():
            return password()
    path.unlink(missing_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    path.write_text(f"{secrets.token_hex(24)}\n", encoding="utf-8")
    return password()


def running() -> Stack | None:
    """The servers of this workspace's `fairpipe up`, if it is running and ready."""
    root = workspace_path()
    if not (root / ADDRESSES).exists():
        return None
    from filelock import FileLock, Timeout

    # A killed `up` leaves its addresses but not its lock. The outer lock keeps two askers from
    # taking each other for it.
    with FileLock(root / f"{ADDRESSES}.lock"):
        try:
            with FileLock(root / LOCK, blocking=False):
                (root / ADDRESSES).unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):
                return Stack(**json.loads((root / ADDRESSES).read_bytes()))
    return None


@contextmanager
def claimed() -> Iterator[None]:
    """Be the workspace's one `fairpipe up`."""
    from filelock import FileLock, Timeout

    root = workspace()
    try:
        lock = FileLock(root / LOCK).acquire(timeout=1)
    except Timeout:
        raise ConfigError(
            f"`fairpipe up` is already running for {root}. Stop it, or set FAIRPIPE_HOME to another folder."
        ) from None
    with lock:
        (root / ADDRESSES).unlink(missing_ok=True)
        yield


@contextmanager
def announced(stack: Stack) -> Iterator[None]:
    path = workspace() / ADDRESSES
    write_text(path, json.dumps(asdict(stack)))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
