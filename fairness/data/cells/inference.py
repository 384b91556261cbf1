"""Choosing the type of a column of text, from all of its rows."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.data.arrow.arrays import as_text, decoded, is_text, release_memory, strings, trimmed
from fairpipe.fairness.data.cells.numbers import NumberColumn, is_number, may_quote, without_blanks
from fairpipe.fairness.data.names import first_difference
from fairpipe.fairness.data.source import DataSource

if TYPE_CHECKING:
    import pandas as pd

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

    def matching(pattern: str) -> int:
        return int(pc.match_substring_regex(text, pattern).true_count)

    if pc.is_in(pc.ascii_lower(text), strings(["true", "false"])).true_count == len(text):
        return text.cast(pa.bool_())
    if (padded := matching(_LEADING_ZERO)) and not _are_amounts(text, padded):
        return text
    if matching(r"^-?\d{1,18}$") == len(text):
        return text.cast(pa.int64())
    if matching(_LONG_INTEGER):  # A float would round these, and so merge different identifiers.
        return text
    try:
        return NumberColumn(source, name).read(text)
    except DataError:
        if (words := _stray_words(without_blanks(text).drop_null())) is None:
            if matching(_WITH_UNIT) > len(text) / 2 and len(text.unique()) > _MANY_LEVELS:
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
        cells, counts = others[start : start + 1000].flatten()
        for cell, rows in zip(cells.to_pylist(), counts.to_pylist(), strict=True):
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


def typed_frame(
    columns: Iterable[tuple[str, pa.Array]],
    source: DataSource,
    blank: Callable[[pa.Array, str], pa.Array],
    text: Collection[str],
) -> "pd.DataFrame":
    """Each column is let go once it is typed, so the table is never held twice."""
    copies = Counter(source.names)
    kept: dict[str, pa.Array] = {}
    repeated: dict[str, pa.Array] = {}
    for name, values in columns:
        label = name
        if copies[name] > 1:
            repeated.setdefault(name, values)
        if name in kept:
            if first_difference(repeated[name], values) is None:
                continue
            label = next(new for n in count(1) if (new := f"{name}.{n}") not in {*kept, *copies})
            source.note(
                "duplicate_column",
                f"{source.name} has columns called {name!r} that differ. A later one is now {label!r}.",
            )
        values = blank(as_text(values) if pa.types.is_nested(values.type) else values, name)
        values = trimmed(values) if name in text else infer(values, label, source)
        kept[label] = blank(values, name)
        release_memory()
    frame: pd.DataFrame = pa.table(kept).to_pandas()
    del kept
    release_memory()
    return frame


def whole_columns(runs: Iterable[list[pa.Array]], names: Sequence[str]) -> Iterator[tuple[str, pa.Array]]:
    """Each column in one piece. Its runs are let go when it is given."""
    stored = deque(zip(*runs, strict=True))
    for name in names if stored else ():
        yield name, pa.concat_arrays([_wide(part) for part in stored.popleft()])


def _wide(values: pa.Array) -> pa.Array:
    """Text with 64-bit offsets, since a whole column may pass 2 GB."""
    return decoded(values).cast(pa.large_string()) if is_text(values.type) else values


def kinds_found(batches: Iterable[pa.RecordBatch], source: DataSource) -> dict[str, set[pa.DataType]]:
    """The types that each column takes, batch by batch. Integers with blanks are floats, as in pandas."""
    kinds = defaultdict(set)
    for batch in batches:
        for name, values in zip(batch.schema.names, batch.columns, strict=True):
            typed = infer(values, name, source)
            holed = typed.null_count and pa.types.is_integer(typed.type)
            kinds[name].add(pa.float64() if holed else typed.type)
    return kinds


def common_type(kinds: set[pa.DataType], numeric: bool) -> pa.DataType | None:
    """One type for all the batches, or None for text."""
    numbers = pa.float64() in kinds and all(map(pa.types.is_integer, kinds - {pa.float64()}))
    if numbers or (numeric and kinds != {pa.bool_()}):
        return pa.float64()
    return next(iter(kinds)) if len(kinds) == 1 else None


def cast_to(values: pa.Array, kind: pa.DataType | None) -> pa.Array:
    if kind is None or is_text(kind):
        return trimmed(values)
    return (trimmed(values) if is_text(values.type) else decoded(values)).cast(kind)
