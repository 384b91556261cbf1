"""Choosing the type of a column of text, from all of its rows."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.data.arrays import decoded, is_text, strings, trimmed
from fairpipe.fairness.data.numbers import NumberColumn, is_number, may_quote, without_blanks
from fairpipe.fairness.data.source import DataSource

_LEADING_ZERO = r"^0\d+$"
_LONG_INTEGER = r"^[+-]?\d{16,}$"
_PLAIN = r"^[+-]?\d+(?:\.\d+)?$"
_WITH_UNIT = r"^[+-]?\d[\d.,]* ?[^\d\s]{1,10}$"
_FEW_WORDS, _FEW_LEVELS, _MANY_LEVELS = 10, 20, 100


def infer(values: pa.Array, name: str, source: DataSource) -> pa.Array:
    """The column as truth values, as numbers among which a few words are blanks, or else as trimmed text."""
    if not is_text(values.type):
        numeric = pa.types.is_decimal(values.type) or pa.types.is_null(values.type)
        return trimmed(values).cast(pa.float64()) if numeric else decoded(values)
    text = trimmed(values)

    def count(pattern: str) -> int:
        return int(pc.match_substring_regex(text, pattern).true_count)

    if pc.is_in(pc.ascii_lower(text), strings(["true", "false"])).true_count == len(text):
        return text.cast(pa.bool_())
    if (padded := count(_LEADING_ZERO)) and not _are_amounts(text, padded):
        return text
    if count(r"^-?\d{1,18}$") == len(text):
        return text.cast(pa.int64())
    if count(_LONG_INTEGER):  # A float would round these, and so merge different identifiers.
        return text
    try:
        return NumberColumn(source, name).read(text)
    except DataError:
        if (words := _stray_words(without_blanks(text).drop_null())) is None:
            if count(_WITH_UNIT) > len(text) / 2 and len(text.unique()) > _MANY_LEVELS:
                source.unsettled[name] = (
                    f"Column {name!r} of {source.name} holds numbers with a unit, which a model would take "
                    "for unrelated words. Write them as plain numbers."
                )
            return text
    try:
        numbers = NumberColumn(source, name, lenient=True).read(text)
    except DataError as error:
        source.unsettled[name] = str(error)
        source.note("mixed_column", f"Column {name!r} is mostly numbers but was read as text. {error}")
        return text
    named = listed((word for word, rows in words.most_common() if may_quote(word, rows)), most=5)
    source.note(
        "words_among_numbers",
        f"Column {name!r} holds numbers, so its {words.total():,} cell(s) of text were read as blanks"
        + (f": {named}." if named else "."),
    )
    return numbers


def _are_amounts(text: pa.Array, padded: int) -> bool:
    """Whether a few leading zeros are slips. Codes such as postcodes are few, or all of one length."""
    distinct = text.drop_null().unique()
    return (
        padded <= len(text) / 100
        and len(distinct) > _FEW_LEVELS
        and len(pc.binary_length(distinct).unique()) > 1
    )


def _stray_words(text: pa.Array) -> Counter[str] | None:
    """The cells that are no number, with their rows, unless they show that the column is one of text."""
    plain = pc.match_substring_regex(text, _PLAIN)
    numbers = len(text.filter(plain).unique())
    others = text.filter(pc.invert(plain)).value_counts()
    words: Counter[str] = Counter()
    for start in range(0, len(others), 1000):
        for cell, rows in zip(
            *(part.to_pylist() for part in others[start : start + 1000].flatten()), strict=True
        ):
            if is_number(cell):
                numbers += 1
            else:
                words[cell] = rows
        if len(words) > _FEW_WORDS and words.total() > len(text) / 20:
            return None
    if words.total() <= len(text) / 20 or numbers > _FEW_LEVELS:
        return words
    # Beside a few numbers, `3+` and `<25` are categories as much as they are.
    banded = any(character.isdigit() for word in words if word[0] != "#" for character in word)
    return words if numbers > 2 and words.total() < len(text) / 2 and not banded else None
