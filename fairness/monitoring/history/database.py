"""The file of every watched audit's history: one SQLite database, which many processes share."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.core.workspace import workspace_folder

VERSION = 2
"""Version 1 was a file for each audit, `NAME.json`, with its last report."""
_WAIT_SECONDS = 60
# Reports are kept apart from runs, so that listing years of runs reads none of them.
_TABLES = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, audit TEXT NOT NULL, key TEXT NOT NULL, ended REAL NOT NULL,
        status TEXT NOT NULL, reason TEXT NOT NULL, prefect_run TEXT, mlflow_run TEXT,
        UNIQUE (audit, key))""",
    "CREATE INDEX runs_in_order ON runs (audit, ended)",
    """CREATE TABLE gaps (
        run INTEGER NOT NULL REFERENCES runs, position INTEGER NOT NULL,
        metric TEXT NOT NULL, attribute TEXT, model TEXT, status TEXT NOT NULL,
        value REAL, low REAL, high REAL, least REAL, most REAL, PRIMARY KEY (run, position)) WITHOUT ROWID""",
    "CREATE TABLE reports (run INTEGER PRIMARY KEY REFERENCES runs, zlib_json BLOB NOT NULL)",
    """CREATE TABLE notes (
        audit TEXT NOT NULL, key TEXT NOT NULL, zlib_json BLOB NOT NULL, PRIMARY KEY (audit, key))""",
)


def history_file() -> Path:
    return workspace_folder("history") / "runs.db"


@contextmanager
def transaction(
    file: Path, migrate: Callable[[sqlite3.Connection, Path], None], *, writing: bool = False
) -> Iterator[sqlite3.Connection]:
    """All of the block happens, or none. `migrate` fills a new database from the folder's older files."""
    try:
        if not file.exists():
            file.touch(mode=0o600)
        # The default journal, unlike a write-ahead log, also works where machines share the folder.
        with (
            closing(sqlite3.connect(file, timeout=_WAIT_SECONDS, isolation_level=None)) as database,
            database,
        ):
            database.row_factory = sqlite3.Row
            database.execute("BEGIN IMMEDIATE" if writing or not _version(database) else "BEGIN")
            if (found := _version(database)) > VERSION:
                raise StorageError(f"a newer fairpipe wrote the history in {file}. Upgrade this one.")
            if not found:
                for table in _TABLES:
                    database.execute(table)
                migrate(database, file.parent)
                database.execute(f"PRAGMA user_version = {VERSION}")
            yield database
    except sqlite3.Error as error:
        raise StorageError(
            f"the history {file.name} in the workspace cannot be used ({error}). Check the disk's room. "
            "If the file is damaged, restore it, or move it away to start a new history."
        ) from None


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])
