"""PostgreSQL: one snapshot for every pass, with the grouping done by the server."""

import re
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from itertools import count
from typing import Any

import pyarrow as pa
from pyarrow import csv

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.passwords import Login
from fairpipe.fairness.data.databases.other import engine_for
from fairpipe.fairness.data.databases.session import (
    CONNECT_SECONDS,
    FETCH_ROWS,
    DatabaseSession,
    QueryFailed,
    Spool,
    failures,
    first_line,
    no_connection,
    no_driver,
)
from fairpipe.fairness.data.source import Batches, Column

MAX_GROUPS = 200_000
"""A server sends its groups all at once, so with more than these the rows are streamed."""

# The time zone is left as it is: it is part of what the user's query means.
_BEGIN = (
    "set transaction isolation level repeatable read, read only",
    "select set_config('standard_conforming_strings', 'on', true), set_config('datestyle', 'iso', true), "
    "set_config('extra_float_digits', '3', true), set_config('cursor_tuple_fraction', '1', true), "
    "set_config('synchronize_seqscans', 'off', true)",
)
_TABLES = """
select oid::regclass::text from pg_class
where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition
and relnamespace::regnamespace::text not in ('pg_catalog', 'information_schema') order by 1"""
_UNSTEADY_FUNCTIONS = """
select distinct lower(proname) from pg_proc where provolatile = 'v'
or prokind = 'a' and proname not in ('count', 'min', 'max', 'sum', 'avg', 'bool_and', 'bool_or', 'every')"""
# Any other step, such as a limit, a sample, a window or DISTINCT ON, may pick other rows when run again.
_STEADY_STEP = re.compile(
    r"(Seq|Index|Index Only|Bitmap Heap|Bitmap Index|Subquery|CTE|Values|Function|Tid|Tid Range) Scan"
    r"|(Hash|Merge) Join|Nested Loop|Hash|(Incremental )?Sort|(Merge )?Append|Gather( Merge)?|Bitmap(And|Or)"
    r"|Result|Materialize|Memoize|Aggregate|Group|SetOp|ProjectSet"
)
_FINITE = "case when isfinite({0}) then {0} end"
_TEXT = '{0}::text collate "C"', pa.string()
"""In this collation, values that differ in case or accents stay apart."""
_TYPES = {
    16: ("{0}", pa.bool_()),
    **dict.fromkeys((20, 21, 23), ("{0}", pa.int64())),
    **dict.fromkeys((700, 701), ("{0}", pa.float64())),
    1082: (_FINITE, pa.date32()),
    1114: (_FINITE, pa.timestamp("us")),
    1184: (_FINITE, pa.timestamp("us", "UTC")),
}
"""By a type's id, how a column is selected and what it becomes. All others are text, even exact numbers."""


def _connect(login: Login, name: str) -> Any:
    scheme, _, rest = login.whole.partition("://")
    if scheme.partition("+")[2] not in ("", "psycopg2", "asyncpg"):
        engine = engine_for(login)
        try:
            return engine.raw_connection()
        except Exception as error:
            raise no_connection(name, login.hide(str(error))) from None
    # Importing SQLAlchemy, only to pass the URL on, would take longer than grouping a million rows.
    try:
        import psycopg2  # type: ignore[import-untyped]
    except ImportError:
        raise no_driver(scheme, "psycopg2") from None
    defaults = {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "fairpipe"}
    unset = {key: value for key, value in defaults.items() if f"{key}=" not in login}
    try:
        return psycopg2.connect(f"postgresql://{rest}", client_encoding="UTF8", **unset)
    except (psycopg2.Error, UnicodeError) as error:
        raise no_connection(name, login.hide(str(error))) from None


class Postgres(DatabaseSession):
    dialect = "postgresql"

    def __init__(self, login: Login, name: str) -> None:
        super().__init__(name)
        self._login, self._connection = login, self.held.enter_context(closing(_connect(login, name)))
        self._lock, self._cursors, self._begun = threading.RLock(), count(), False
        self._spool: Spool | None = None
        self._failed: QueryFailed | None = None

    def _run(self, statement: str) -> Any:
        """The cursor, with the whole result. With no parameters, a driver leaves % alone."""
        with self._lock:
            if self._failed:  # The server would only say that the transaction is aborted, and not why.
                raise self._failed
            try:
                with failures(self.name, Exception, lambda error: self._login.hide(str(error))):
                    cursor = self._connection.cursor()
                    for one in (statement,) if self._begun else (*_BEGIN, statement):
                        cursor.execute(one)
            except QueryFailed as error:
                self._failed = error
                raise
            self._begun = True
            return cursor

    def _end(self) -> None:
        self._connection.rollback()
        self._begun, self._failed = False, None

    def tables(self) -> list[str]:
        self._end()
        return [name for (name,) in self._run(_TABLES).fetchall()]

    def prepare(self, select: str) -> list[Column]:
        described = self._run(f"select * from ({select}) as q limit 0").description or ()
        kinds = [_TYPES.get(column[1], _TEXT) for column in described]
        self._cells = [cell.format(f"c{at}") for at, (cell, _) in enumerate(kinds)]
        self._columns = [Column(one[0], kind) for one, (_, kind) in zip(described, kinds, strict=True)]
        self._select = select
        self._from = f"from ({select}) as q({', '.join(f'c{at}' for at in range(len(kinds)))})"
        self._end()  # Until rows are wanted, no table is locked.
        return self._columns

    @cached_property
    def _steady(self) -> bool:
        """Whether the query gives the same rows whenever it is run on one snapshot. Its plan shows views."""
        [(plan,)] = self._run(f"explain (verbose, format yaml) select * {self._from}").fetchall()
        called = set(re.findall(r'(\w+)[\\"\s]*\(', f"{plan} {self._select}".lower()))
        return all(map(_STEADY_STEP.fullmatch, re.findall(r'Node Type: "(.*)"', plan))) and called.isdisjoint(
            name for (name,) in self._run(_UNSTEADY_FUNCTIONS).fetchall()
        )

    def rows(self, positions: Sequence[int], most: int | None = None) -> Batches:
        with self._lock:
            if not self._steady and self._spool is None:
                self._spool = Spool(self._streamed(range(len(self._columns))), self._columns, self.held)
        return self._spool.rows(positions) if self._spool else self._streamed(positions, most)

    def _streamed(self, positions: Sequence[int], most: int | None = None) -> Batches:
        cursor, cells = f"fairpipe_{next(self._cursors)}", self._cells_at(positions)
        select = f"select {_record(cells)} {self._from} limit {most or 'all'}"
        self._run(f"declare {cursor} no scroll cursor for {select}")
        kinds = [self._columns[at].type for at in positions]
        while records := self._run(f"fetch {FETCH_ROWS} from {cursor}").fetchall():
            yield self._parsed(records, kinds)
        self._run(f"close {cursor}")

    def groups(self, positions: Sequence[int]) -> Batches | None:
        return self._grouped(self._cells_at(positions), positions)

    def days(self, positions: Sequence[int], timezone: str) -> Batches | None:
        day, kind = self._cells[positions[0]], self._columns[positions[0]].type
        if pa.types.is_timestamp(kind) and not kind.tz:
            day = f"date_trunc('day', {day})"
        elif pa.types.is_timestamp(kind):
            # A name such as CET is a fixed offset here, and has summer time elsewhere.
            if not re.fullmatch(r"UTC|[\w/+-]+/[\w+-]+", timezone):
                return None
            # Noon is a time that every day has, and has once.
            noon = f"date_trunc('day', {day} at time zone '{timezone}') + interval '12 hours'"
            day = f"({noon}) at time zone '{timezone}'"
        return self._grouped(f"{day}, {self._cells_at(positions[1:])}", positions)

    def _grouped(self, cells: str, positions: Sequence[int]) -> Batches | None:
        if not self._steady:
            return None
        # Not by a cursor, for which the server would use one core.
        grouped = (
            f"select {_record(f'{cells}, count(*)')} {self._from} group by {cells} limit {MAX_GROUPS + 1}"
        )
        if len(records := self._run(grouped).fetchall()) > MAX_GROUPS:
            return None
        kinds = [*(self._columns[at].type for at in positions), pa.int64()]
        return iter([self._parsed(records, kinds)] if records else [])

    def _cells_at(self, positions: Sequence[int]) -> str:
        return ", ".join(self._cells[at] for at in positions)

    def _parsed(self, records: Sequence[tuple[str]], kinds: Sequence[pa.DataType]) -> list[pa.Array]:
        text = "\n".join([record for (record,) in records]).encode()
        types = {str(at): kind for at, kind in enumerate(kinds)}
        try:
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(column_names=["(", *types, ")"], block_size=len(text) + 1, use_threads=False),
                csv.ParseOptions(escape_char="\\", newlines_in_values=True),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    true_values=["t"],
                    false_values=["f"],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            said = first_line(str(error)).rpartition(": ")[2]
            raise DataError(f"{self.name} has an {said}. Cast its column to text in `query`.") from None
        return [pa.concat_arrays(column.chunks) for column in table.columns]


def _record(cells: str) -> str:
    """A row as a line of CSV, which Arrow parses far faster than a driver makes an object of each cell.

    The nulls make fields of the brackets at its ends.
    """
    return f"row(null, {cells}, null)::text"
