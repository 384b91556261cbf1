"""Prefect's and MLflow's empty SQLite databases, as SQL. Making one by its migrations takes seconds.

`python -m tests.contract.blank` writes the files from what those migrations make. Where another release of
the library has other migrations, its file is not used.
"""

import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path


@dataclass(frozen=True)
class Blank:
    """A library's empty database, at one revision of its schema."""

    library: str
    migrations: str
    """Their folder in the library's package."""

    @property
    def file(self) -> Path:
        return Path(__file__).with_name(f"{self.library}.sql")

    @property
    def revision(self) -> str:
        with self.file.open(encoding="utf-8") as lines:
            return lines.readline().split()[-1]

    def is_current(self) -> bool:
        """Whether it is the installed library's last revision. A later migration would name it too."""
        spec = find_spec(self.library)
        assert spec is not None
        revision, scripts = (
            self.revision.encode(),
            Path(str(spec.origin)).parent.glob(f"{self.migrations}/*.py"),
        )
        return sum(revision in script.read_bytes() for script in scripts) == 1

    def describes(self, database: sqlite3.Connection) -> bool:
        """Whether the database is at its revision."""
        with suppress(sqlite3.DatabaseError):
            return database.execute("SELECT version_num FROM alembic_version").fetchall() == [
                (self.revision,)
            ]
        return False

    def write(self, database: Path) -> None:
        with closing(sqlite3.connect(database)) as connection:
            connection.executescript(self.file.read_text(encoding="utf-8"))


MLFLOW = Blank("mlflow", "store/db_migrations/versions")
PREFECT = Blank("prefect", "server/database/_migrations/versions/sqlite")
