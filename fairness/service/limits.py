"""How much one request may cost."""

from dataclasses import dataclass
from pathlib import Path

from fairpipe.fairness.core.errors import InputError

MIB = 1 << 20


class TooLargeError(InputError):
    """A request that needs more bytes, time or memory than it may have."""


@dataclass(frozen=True)
class Limits:
    folder: Path | None
    """The operator's configs, data and recordings. With none, requests can name the shipped fixtures."""
    body_bytes: int
    memory_bytes: int
    seconds: float
    workers: int
