"""Any other database that SQLAlchemy knows. Its query is run once, and counted here.

Their collations often fold case and ignore trailing spaces, so that a GROUP BY would merge values.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.passwords import Login
from fairpipe.fairness.data.databases.session import (
    FETCH_ROWS,
    DatabaseSession,
    Spool,
    as_columns,
    failures,
    first_line,
    no_connection,
    no_driver,
)
from fairpipe.fairness.data.source import Batches, Column

if TYPE_CHECKING:
    from sqlalchemy import Engine

_READ_ONLY = ("mysql", "mariadb", "oracle", "postgresql", "redshift", "cockroachdb")
"""Those that have read-only transactions. In the rest, the transaction is never committed."""


def engine_for(login: Login) -> "Engine":
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import ArgumentError, NoSuchModuleError

    scheme = login.partition("://")[0]
    try:
        engine = create_engine(login.whole, poolclass=NullPool)
    except ImportError as error:
        raise no_driver(scheme, error.name) from None
    except NoSuchModuleError:
        raise ConfigError(
            f"SQLAlchemy has no dialect for {scheme}://. Check the URL, or pip install its dialect's package."
        ) from None
    except (ArgumentError, ValueError, TypeError) as error:
        raise ConfigError(
            f"the database's URL is wrong: {first_line(login.hide(str(error)))}. Correct it."
        ) from None
    if engine.dialect.is_async:
        raise ConfigError(f"{scheme}:// names an asynchronous driver. Name one that is not.")
    return engine


class OtherDatabase(DatabaseSession):
    def __init__(self, login: Login, name: str) -> None:
        super().__init__(name)
        self._login, engine = login, engine_for(login)
        self.dialect = engine.dialect.name
        try:
            self._connection = self.held.enter_context(engine.connect())
        except Exception as error:
            raise no_connection(name, self._said(error)) from None

    def _said(self, error: Exception) -> str:
        return self._login.hide(str(getattr(error, "orig", error)))

    def _failures(self) -> AbstractContextManager[None]:
        return failures(self.name, Exception, self._said)

    def tables(self) -> list[str]:
        from sqlalchemy import inspect

        with self._failures():
            self._connection.rollback()
            catalogue = inspect(self._connection)
            return sorted([*catalogue.get_table_names(), *catalogue.get_view_names()])

    def prepare(self, select: str) -> list[Column]:
        with self._failures():
            if self.dialect in _READ_ONLY:
                self._connection.exec_driver_sql("set transaction read only")
            as_written = {"no_parameters": True, "stream_results": True}
            result = self._connection.exec_driver_sql(select, execution_options=as_written)
            columns = list(map(Column, result.keys()))
            self._spool = Spool(map(as_columns, result.partitions(FETCH_ROWS)), columns, self.held)
            self._connection.close()
        return columns

    def rows(self, positions: Sequence[int], most: int | None = None) -> Batches:
        return self._spool.rows(positions)
