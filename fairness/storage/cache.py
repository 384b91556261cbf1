"""The upkeep of the cache, whose artifacts hold copies of people's rows."""

import re
import time
from contextlib import suppress
from pathlib import Path

from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.core.workspace import RECORDINGS, owner_only, workspace_folder

ARTIFACTS = "artifacts"
UNUSED_DAYS = 30
_OURS = re.compile(r".+-[0-9a-f]{32}\.parquet|\.[0-9a-f]{16}\.tmp")
"""An artifact, or the draft of one that a killed run left."""


def sizes(folder: Path, pattern: str = "*") -> dict[Path, int]:
    """The bytes of each file. Another run may remove one at any moment."""
    found = {}
    for path in folder.glob(pattern):
        with suppress(OSError):
            if path.is_file():
                found[path] = path.stat().st_size
    return found


def cached(root: Path) -> dict[Path, int]:
    """The cache's own files, with their sizes."""
    return {path: size for path, size in sizes(root).items() if _OURS.fullmatch(path.name)}


def tidy(root: Path) -> None:
    """Drop what no run has used for `UNUSED_DAYS`, and keep the rest from other users."""
    oldest = time.time() - UNUSED_DAYS * 86_400
    for path in cached(root):
        with suppress(OSError):
            if path.stat().st_mtime < oldest:
                path.unlink()
        owner_only(path)


def clear(root: Path) -> dict[Path, int]:
    """Remove the cache's files, and return them."""
    for path in (found := cached(root)):
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"{path} cannot be removed ({error.strerror}). Do it as its owner.") from None
    return found


def describe(*, clearing: bool) -> str:
    """What the workspace keeps of rows and replies, and what was cleared."""
    root = workspace_folder(ARTIFACTS)
    tidy(root)
    if clearing:
        lines = [f"Removed {_amount(clear(root))} from the cache, {root}."]
    else:
        lines = [
            f"The cache, {root}, has {_amount(cached(root))}.",
            f"They hold rows of your data. Each is dropped after {UNUSED_DAYS} unused days; "
            "`fairpipe cache --clear` removes them all.",
        ]
    if recorded := sizes(recordings := root.with_name(RECORDINGS), "*/*"):
        lines.append(
            f"The recordings, {recordings}, have {_amount(recorded)}. They were paid for, and are never "
            "removed: delete a folder there to discard one."
        )
    return "\n".join(lines)


def _amount(files: dict[Path, int]) -> str:
    from rich.filesize import decimal

    return f"{len(files):,} file{'' if len(files) == 1 else 's'} ({decimal(sum(files.values()))})"
