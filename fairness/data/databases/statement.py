"""The user's query as one SELECT that can stand in brackets."""

import re

from fairpipe.fairness.core.errors import ConfigError

_QUOTED = [r"'[^']*'", r'"[^"]*"']
_POSTGRES = [
    r"(?<![\w$])[eE]'(?:[^'\\]|\\.|'')*'",
    r"(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)",
    *_QUOTED,
]
_MYSQL = [r"'(?:[^'\\]|\\.)*'", r'"(?:[^"\\]|\\.)*"', r"`[^`]*`"]
_BRACKETED = [*_QUOTED, r"`[^`]*`", r"\[[^\]]*\]"]
_QUOTES = {
    "postgresql": _POSTGRES,
    "duckdb": _POSTGRES,
    "mysql": _MYSQL,
    "mariadb": _MYSQL,
    "sqlite": _BRACKETED,
    "mssql": _BRACKETED,
}
_NESTED_COMMENTS = ("postgresql", "duckdb", "mssql")
_TABLE = re.compile(r"[\w$]+(?:\.[\w$]+){0,2}")
_READS = re.compile(r"[\s(]*(?:select|with|values|table|from|pivot|unpivot)\b", re.IGNORECASE)
_WRITES = re.compile(
    r"(?<![\w.$])(?:into|delete\s+from|update\s+(?:only\s+)?\S+\s+(?:(?:as\s+)?\w+\s+)?set"
    r"|(?:drop|alter|create|truncate)\s+table)\b",
    re.IGNORECASE,
)


def one_select(query: str, dialect: str) -> str:
    """The query without its last semicolon. A table's name stands for all of that table.

    This gives a writing query a plain error. What stops it for certain is the read-only connection.
    """
    query = query.removeprefix("\ufeff")
    if "\0" in query:
        raise ConfigError("`query` holds a NUL character. Remove it.")
    bare = _masked(query, dialect)
    end = len(bare.rstrip("; \t\r\n"))
    query, bare = query[:end].strip(), bare[:end].strip()
    if not bare:
        raise ConfigError("`query` is empty. Give a SELECT, or the name of a table.")
    if ";" in bare:
        raise ConfigError("`query` has several statements, and the connection is read-only. Give one SELECT.")
    if _TABLE.fullmatch(bare):
        return f"select * from {query}"
    if _WRITES.search(bare):
        raise ConfigError(
            "`query` would write, and the connection is read-only. Give a SELECT that only reads."
        )
    if not _READS.match(bare):
        raise ConfigError(
            "`query` is no SELECT, and the connection is read-only. Give a SELECT, or the name of a table."
        )
    return query


def _masked(query: str, dialect: str) -> str:
    """The query, at the same length, with spaces for its comments and underscores for what is quoted."""
    quoted = "|".join(_QUOTES.get(dialect, _QUOTED))
    token = re.compile(rf"(?P<comment>--[^\r\n]*|/\*)|{quoted}", re.DOTALL)
    parts, at = [], 0
    while found := token.search(query, at):
        end = _comment_end(query, found.end(), dialect) if found[0] == "/*" else found.end()
        parts += [query[at : found.start()], (" " if found["comment"] else "_") * (end - found.start())]
        at = end
    return "".join(parts) + query[at:]


def _comment_end(query: str, start: int, dialect: str) -> int:
    depth = 1
    for mark in re.compile(r"/\*|\*/" if dialect in _NESTED_COMMENTS else r"\*/").finditer(query, start):
        if not (depth := depth + (1 if mark[0] == "/*" else -1)):
            return mark.end()
    raise ConfigError("`query` has a comment that never ends. Close it with */.")
