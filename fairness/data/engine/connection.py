"""The one way to open DuckDB, and to write a name or a value into its SQL."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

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


class Rows:
    """Arrays to `register` as a table. Given an Arrow table, DuckDB would import pandas."""

    def __init__(self, arrays: Sequence[pa.Array], names: Sequence[str]) -> None:
        self._table = pa.Table.from_arrays(arrays, names)

    def __arrow_c_schema__(self) -> object:
        return self._table.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)


def quoted(name: str) -> str:
    """A column's name as an identifier. DuckDB ignores its letter case."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Text as a constant. Binding it as a parameter would import pandas."""
    return "'" + text.replace("'", "''") + "'"
