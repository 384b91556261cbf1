"""A DuckDB file. The query is run once into a private table, which spills to disk if it must."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from fairpipe.fairness.data.databases.session import DatabaseSession, failures
from fairpipe.fairness.data.engine.connection import connect, literal
from fairpipe.fairness.data.source import BATCH_ROWS, Batches, Column

_KEPT = {
    "boolean",
    "float",
    "double",
    "date",
    "timestamp",
    "timestamp with time zone",
    "struct",
    "list",
    "map",
}
_KEPT |= {sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")}


class DuckDBFile(DatabaseSession):
    dialect = "duckdb"

    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name)
        self._connection = self.held.enter_context(connect())
        with failures(name, duckdb.Error):
            self._connection.execute(f"attach {literal(str(path))} as file (read_only); use file")

    def tables(self) -> list[str]:
        return [name for (name,) in self._connection.execute("show tables").fetchall()]

    def prepare(self, select: str) -> list[Column]:
        with failures(self.name, duckdb.Error):
            asked = self._connection.sql(select)
            # By way of bytes, text loses its collation.
            cells = ", ".join(
                f"#{at + 1} as c{at}" if kind.id in _KEPT else f"decode(encode(#{at + 1}::varchar)) as c{at}"
                for at, kind in enumerate(asked.types)
            )
            names = asked.columns
            self._connection.execute(f"create table memory.fairpipe_rows as select {cells} from ({select})")
            self._connection.execute("use memory; detach file")
            return list(
                map(
                    Column,
                    names,
                    self._connection.sql("from fairpipe_rows limit 0").to_arrow_reader().schema.types,
                )
            )

    def _fetched(self, statement: str) -> Batches:
        with failures(self.name, duckdb.Error), self._connection.cursor() as cursor:
            for batch in cursor.sql(statement).to_arrow_reader(BATCH_ROWS):
                yield batch.columns

    def rows(self, positions: Sequence[int], most: int | None = None) -> Batches:
        return self._fetched(f"select {', '.join(f'c{at}' for at in positions)} from fairpipe_rows")

    def groups(self, positions: Sequence[int]) -> Batches:
        cells = ", ".join(f"c{at}" for at in positions)
        return self._fetched(f"select {cells}, count(*) from fairpipe_rows group by {cells}")
