"""The one way to open DuckDB, and to write a name or a value into its SQL."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY_LIMIT = "640MB"
"""What exceeds it is spilled to disk."""


@contextmanager
def connect() -> Iterator["DuckDBPyConnection"]:
    """A database in memory that loads no extension, and spills to a private folder that goes with it."""
    import duckdb

    with tempfile.TemporaryDirectory(prefix="fairpipe-") as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": spill,
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET enable_progress_bar = false")
            yield connection


def quoted(name: str) -> str:
    """A column's name as an identifier. DuckDB ignores its letter case."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Text as a constant. Binding it as a parameter would import pandas."""
    return "'" + text.replace("'", "''") + "'"
