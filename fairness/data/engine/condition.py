"""The user's `where`: one SQL expression, and what it takes each of its columns for."""

import json
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pyarrow as pa

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.data.engine.connection import Rows, connect, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Kind = Literal["number", "date", "truth", "text", "word"]
"""A `word` is text that is tested for equality, in which letter case does not count."""
_Node = dict[str, Any]
"""A part of DuckDB's syntax tree."""

_PLAIN = {"BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT"}
_PLAIN |= {"FUNCTION", "OPERATOR", "TYPE"}
"""The parts that look at nothing but their own row. A subquery, for one, could read a file."""
_TODAY = {"current_date", "today"}
_NOW = {"now", "age", "ago", "current_timestamp", "current_time", "localtimestamp", "localtime"}
_NOW |= {"get_current_timestamp", "get_current_time", "transaction_timestamp", "current_localtimestamp"}
_KEYWORDS = {"current_date", "current_timestamp", "current_time", "localtimestamp", "localtime"}
"""They are written like columns."""
_BY_CHANCE = re.compile(r"random|setseed|uuid(v\d)?|gen_random_uuid")
_OF_TEXT = re.compile(
    r"!?~~?\*?|\|\||\^@|lower|upper|[lr]?trim|len(gth)?|left|right|substr(ing)?|contains|(starts|ends)_with"
    r"|prefix|suffix|regexp_\w+|replace|split_part|concat|instr|position|(not_)?i?like_escape|(try_)?strptime"
)
_OF_DATES = re.compile(
    r"(iso)?year|quarter|month(name)?|week(day)?|day(name|of\w+)?|isodow|hour|minute|strftime|last_day"
    r"|date_?(part|trunc|diff|sub)"
)
_OF_NUMBERS = re.compile(r"[*/%^]|//|\*\*|abs|round|floor|ceil(ing)?|sqrt|ln|log\d*")
_ISO_DATE = re.compile(r"\d{4}-\d\d?-\d\d?(?:[ T]\d.*)?")
_OTHER_DATE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}")
_EQUALITIES = re.compile(r"COMPARE_(?:NOT_?)?(?:EQUAL|IN|DISTINCT_FROM)")


class Operand(NamedTuple):
    """A column, as one place in the expression reads it."""

    column: str
    kind: Kind | None
    """None if the expression does not show it."""


class RowCondition:
    """An expression that is true of the rows to keep. It runs in a database that can open no file."""

    def __init__(self, text: str, resolve: Callable[[str], str]) -> None:
        """`resolve` gives the column that a name means."""
        self.text, self._resolve = text, resolve
        self.operands: list[Operand] = []
        self.words: set[str] = set()
        """Its constants of text, in lower case."""
        self.clock: str | None = None
        """The day or the moment, if it asks for that."""
        self.close = weakref.finalize(self, (held := ExitStack()).close)
        self._database = database = held.enter_context(connect())
        # Within one transaction, the clock stands still.
        database.execute("SET TimeZone = 'UTC'; SET enable_external_access = false; BEGIN")
        self._sql = self._rewritten(database)

    def _rewritten(self, database: "DuckDBPyConnection") -> str:
        """The expression, with each column's name replaced by its place among the operands."""
        import duckdb

        try:
            duckdb.SQLExpression(self.text)
        except (duckdb.Error, ValueError, TypeError) as error:
            raise self._refused(
                f"is not one SQL expression ({_first_line(error)}). Write it as in year = 2018 and "
                "\"loan type\" = 'auto', with a name that has spaces or is a word of SQL in double quotes"
            ) from None
        [(parsed,)] = database.execute(
            f"SELECT json_serialize_sql({literal('SELECT ' + self.text)})"
        ).fetchall()
        tree = json.loads(parsed)
        self._visit(tree["statements"][0]["node"]["select_list"][0], "truth")
        [(sql,)] = database.execute(f"SELECT json_deserialize_sql({literal(json.dumps(tree))})").fetchall()
        return str(sql).removeprefix("SELECT ")

    def _visit(self, node: _Node, kind: Kind | None) -> None:
        name, node["alias"] = _name(node), ""
        if node["class"] not in _PLAIN:
            raise self._refused(
                "may look only at the columns of one row. Leave out its subquery, window or *"
            )
        if node["class"] == "FUNCTION" and _BY_CHANCE.fullmatch(name):
            raise self._refused("would keep other rows each time. For a sample, use hash(id) % 10 = 0")
        if node["class"] == "COLUMN_REF" and name not in _KEYWORDS:
            operand = Operand(self._resolve(".".join(node["column_names"])), kind)
            self.operands += [operand] * (operand not in self.operands)
            node["column_names"] = [f"c{self.operands.index(operand)}"]
        elif name in _NOW | _TODAY:
            now = datetime.now(UTC)
            self.clock = max(self.clock or "", (now.date() if name in _TODAY else now).isoformat())
        elif (word := _string(node)) is not None:
            self.words.add(word.lower())
        children = list(_children(node))
        wanted = self._asks_for(node, children, kind)
        for child in children:
            self._visit(child, wanted)

    def _asks_for(self, node: _Node, children: Sequence[_Node], kind: Kind | None) -> Kind | None:
        """What a part of the expression needs its arguments to be. `kind` is what is asked of itself."""
        if node["class"] == "CONJUNCTION" or node["type"] == "OPERATOR_NOT":
            return "truth"
        if node["class"] == "CAST":
            return _gives(node)
        if node["class"] == "FUNCTION":
            patterns: dict[Kind, re.Pattern[str]] = {
                "text": _OF_TEXT,
                "date": _OF_DATES,
                "number": _OF_NUMBERS,
            }
            return next((kind for kind, known in patterns.items() if known.fullmatch(_name(node))), None)
        if node["type"] == "OPERATOR_COALESCE":
            return kind
        if not node["type"].startswith("COMPARE_"):
            return None
        given = next(filter(None, map(_gives, children)), None)
        if _EQUALITIES.fullmatch(node["type"]):
            return "word" if given == "text" else given
        words = [word for word in map(_string, children) if word is not None]
        if written := next(filter(_OTHER_DATE.fullmatch, words), None):
            raise self._refused(f"has the date {written!r}. Write it with the year first, as in '2018-12-31'")
        # '9' comes after '10' only as text.
        return None if words and all(re.fullmatch(r"-?\d+(\.\d+)?", word) for word in words) else given

    def test(self, columns: Sequence[pa.Array], rows: int) -> pa.Array:
        """Whether it is true of each row, or null if blanks leave that open. Each operand has an array."""
        import duckdb

        names = [f"c{at}" for at in range(len(columns))]
        selected = [
            f"{name} COLLATE NOCASE AS {name}" if kind == "word" and values.type == pa.string() else name
            for name, (_, kind), values in zip(names, self.operands, columns, strict=True)
        ]
        self._database.register("operands", Rows([*columns, pa.nulls(rows)], [*names, "spare"]))
        operands = f"(SELECT {', '.join([*selected, 'spare'])} FROM operands)"
        try:
            # A count or a mean would be taken over a run of rows, and only WHERE refuses those.
            self._database.execute(f"DESCRIBE SELECT 1 FROM {operands} WHERE {self._sql}").fetchall()
            found = self._database.sql(f"SELECT ({self._sql})::BOOLEAN FROM {operands}").to_arrow_table()
        except duckdb.Error as error:
            said = re.sub(r"\bc(\d+)\b", self._named, _first_line(error))
            raise self._refused(f"cannot be applied ({said}). Correct the expression") from None
        return found.column(0).combine_chunks()

    def _named(self, match: re.Match[str]) -> str:
        return self.operands[at].column if (at := int(match[1])) < len(self.operands) else match[0]

    def _refused(self, why: str) -> ConfigError:
        return ConfigError(f"`where` {why}.")


def _first_line(error: Exception) -> str:
    return re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0]).rstrip(".!")


def _name(node: _Node) -> str:
    """Of a function or a column."""
    return str(node.get("function_name") or ".".join(node.get("column_names", ()))).lower()


def _string(node: _Node) -> str | None:
    constant = node.get("literal", {})
    return str(constant.get("text", "")) if constant.get("kind") == "STRING" else None


def _children(holder: object) -> Iterator[_Node]:
    """The nearest expressions within a part of the tree."""
    inner = holder.values() if isinstance(holder, dict) else holder if isinstance(holder, list) else ()
    for value in inner:
        yield from [value] if isinstance(value, dict) and "class" in value else _children(value)


def _gives(node: _Node) -> Kind | None:
    """What an expression's value is, where that is plain to see."""
    if (word := _string(node)) is not None:
        return "date" if _ISO_DATE.fullmatch(word) else "text"
    if node["class"] == "CONSTANT":
        kinds: dict[str, Kind] = {"INTEGER": "number", "NUMERIC": "number", "BOOLEAN": "truth"}
        return kinds.get(node["literal"]["kind"])
    if node["class"] == "CAST":
        types: dict[Kind, str] = {"date": "date|timestamp", "truth": "bool", "text": "char|text|string"}
        types["number"] = r"int(eger|\d*$)|double|float|real|decimal|numeric"
        written = node["type_expr"]["type_name"].lower()
        return next((kind for kind, pattern in types.items() if re.search(pattern, written)), None)
    if _name(node) in _TODAY | (_NOW - {"age"}) and (node["class"] == "FUNCTION" or _name(node) in _KEYWORDS):
        return "date"
    if _name(node) in ("+", "-"):
        return next((kind for kind in map(_gives, _children(node)) if kind == "date"), None)
    return None
