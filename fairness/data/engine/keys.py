"""When two tables' keys are one key: `7`, `"7"` and `7.0` are, and two blanks never are."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from fairpipe.fairness.data.cells.blanks import BLANK_WORDS, SPREADSHEET_ERRORS
from fairpipe.fairness.data.engine.connection import literal
from fairpipe.fairness.data.source import name_key

_SPACES = " \t\r\xa0"
_LONGEST_BLANK = max(len(word.encode()) for word in BLANK_WORDS - SPREADSHEET_ERRORS)


class KeyNames(NamedTuple):
    """One column of a key, as each table calls it."""

    left: str
    right: str


def key_names(written: Sequence[str], columns: Sequence[str] = ()) -> list[KeyNames]:
    """The columns of a key such as `id=applicant,year`. The name of one of `columns` is never split."""
    known = set(map(name_key, columns))
    found = []
    for text in written:
        for part in [text] if name_key(text) in known else text.split(","):
            left, _, right = (part, "", "") if name_key(part) in known else part.partition("=")
            found.append(KeyNames(left.strip(), right.strip() or left.strip()))
    return found


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def exact_below(kind: pa.DataType) -> int:
    """Beyond this, a float of that type stands for several whole numbers."""
    return int(2 ** {16: 11, 32: 24, 64: 53}[kind.bit_width])


class KeyColumn(NamedTuple):
    """One table's side of one column of a key."""

    sql: str
    type: pa.DataType
    """As DuckDB is given it: text that holds only plain whole numbers comes as those."""
    stored_as_number: bool
    """If so, it has lost any leading zeros."""
    has_blank_words: bool = True

    def compared_with(self, other: "KeyColumn") -> str:
        """SQL for its one spelling, which is null for a blank."""
        key = f"nullif({self.sql}, 'nan')" if pa.types.is_floating(self.type) else self.sql
        if is_number(self.type) and is_number(other.type):
            return key
        if pa.types.is_integer(self.type):
            return f"{key}::VARCHAR"
        if pa.types.is_decimal(self.type):
            return rf"regexp_replace({key}::VARCHAR, '\.0+$|(\.\d*[1-9])0+$', '\1')"
        if pa.types.is_timestamp(self.type):
            return rf"regexp_replace({key}::TIMESTAMP::VARCHAR, ' 00:00:00$', '')"
        return _tidied(f"{key}::VARCHAR", other.stored_as_number, self.has_blank_words)


def _tidied(text: str, without_zeros: bool, has_blank_words: bool) -> str:
    key = f"trim({text}, {literal(_SPACES)})"
    blanks = ", ".join(map(literal, sorted(BLANK_WORDS if has_blank_words else [""])))
    # 1.0 is how pandas saves a column with blanks, and 1e+05 how R saves 100000. 1.000 may be a thousand.
    whole = rf"regexp_replace({key}, '^(-?\d+)[.,](0|00|0000+)$|[ T]00:00:00$', '\1')"
    if without_zeros:
        whole = rf"regexp_replace({whole}, '^\+?0*(\d+)$', '\1')"
    return (
        f"CASE WHEN NOT ({_may_be_untidy(text, without_zeros)}) THEN {text} "
        f"WHEN lower({key}) IN ({blanks}) THEN NULL "
        rf"WHEN regexp_full_match({key}, '\d(\.\d+)?e\+(0\d|1[0-4])') THEN {key}::DOUBLE::BIGINT::VARCHAR "
        f"ELSE {whole} END"
    )


def _may_be_untidy(text: str, without_zeros: bool) -> str:
    """Most keys are tidy as they are, which is told at a fraction of the cost of making them so."""
    marked = " OR ".join(f"contains({text}, '{mark}')" for mark in ".,:")
    signs = [
        f"strlen({text}) <= {_LONGEST_BLANK}",
        f"{text} NOT BETWEEN '{'1' if without_zeros else '0'}' AND '~'",
        f"({text} < 'A' AND (contains({text}, '+') OR (ends_with({text}, '0') AND ({marked}))))",
        *(f"ends_with({text}, {literal(space)})" for space in _SPACES),
    ]
    return " OR ".join(signs)
