"""Telling whether a table holds a model's training rows, without keeping those rows.

A digest for each row would let whoever has the model test a guess about a person. So a sketch keeps one bit a
row: each row's digest picks a place and a bit to write there, and later rows overwrite earlier ones. Any
row at all agrees with the sketch half the time and a training row four times in five, which says next to
nothing of one row and a great deal of hundreds.

Rows also repeat by chance, so two things are sketched that chance explains only so far: the rows that
occurred once, and how often each of the others occurred.
"""

from base64 import b64decode, b64encode
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.results import Record
from fairpipe.fairness.data.cells.blanks import PANDAS_BLANKS
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.models.columns import is_identifier

Digests = NDArray[np.uint64]

_KEPT = 1 - float(np.exp(-1))
"""The share of the keys whose bit no other overwrites."""
_SURE = 4.5
"""In standard errors."""
_MATERIAL = 0.05
"""The least share of a table's rows that counts as an overlap."""
_SAME_COUNT = 0.3
"""In two samples, a repeated row occurs equally often with no more than this chance."""
_MOST_COPIES, _MOST_COLUMNS, _BATCH_ROWS = 100, 8, 100_000
_BLANKS = ["", *map(str.lower, PANDAS_BLANKS)]


class Sketch(Record):
    size: int
    bits: str

    @classmethod
    def of(cls, keys: Digests) -> Self:
        bits = np.zeros(max(64, len(keys)), np.uint8)
        # In the order of other digests, so that a bit does not tell which key came last.
        keys = keys[np.argsort(_mixed(keys))]
        bits[(keys >> 1) % len(bits)] = keys & 1
        return cls(size=len(bits), bits=b64encode(np.packbits(bits).tobytes()).decode())

    def holds(self, keys: Digests) -> tuple[float, float]:
        """About how many of these distinct keys were sketched, and the standard error of that."""
        bits = np.unpackbits(np.frombuffer(b64decode(self.bits), np.uint8))[: self.size]
        agreeing = int((bits[(keys >> 1) % len(bits)] == keys & 1).sum())
        return (2 * agreeing - len(keys)) / _KEPT, float(np.sqrt(len(keys)) / _KEPT)


class TrainingRows(Record):
    """A table's rows as some of its columns show them."""

    columns: tuple[str, ...]
    once: Sketch
    """The rows that occur once among those trained on."""
    chance: float
    """How often a new row equals one of those: Good and Turing's estimate."""
    repeated: Sketch
    """The rows that recur in the whole table, each with its count."""

    @classmethod
    def of(cls, columns: Sequence[str], digests: Digests, trained: NDArray[np.intp]) -> Self:
        rows, counts = np.unique(digests[trained], return_counts=True)
        return cls(
            columns=tuple(columns),
            once=Sketch.of(rows[counts == 1]),
            chance=2 * int((counts == 2).sum()) / len(trained),
            repeated=Sketch.of(_with_counts(*np.unique(digests, return_counts=True))),
        )

    def are_among(self, digests: Digests) -> bool:
        rows, counts = np.unique(digests, return_counts=True)
        found, error = self.once.holds(rows)
        # Twice the chance, since new rows may be more ordinary than the training rows were.
        by_chance = min(2 * self.chance * len(digests), len(rows))
        if found - by_chance > max(_SURE * error, _MATERIAL * len(rows)):
            return True
        found, error = self.repeated.holds(keys := _with_counts(rows, counts))
        return bool((counts > 1).sum() >= 4 and found - _SAME_COUNT * len(keys) > _SURE * error)


def sketch_rows(
    frame: pd.DataFrame, features: Sequence[str], trained: NDArray[np.intp]
) -> list[TrainingRows]:
    """By the features, which any audit has; and if many rows share those, by further columns too."""
    columns, digests = list(features), row_digests(frame, features)
    found = [TrainingRows.of(columns, digests, trained)]
    for name in frame.columns.drop(columns):
        if len(columns) == len(features) + _MOST_COLUMNS or len(pd.unique(digests)) > 0.98 * len(frame):
            break
        if not _is_key(name, frame[name]):
            columns.append(name)
            digests = row_digests(frame, [name], digests)
    return found + [TrainingRows.of(columns, digests, trained)] * (len(columns) > len(features))


def holds_training_rows(table: Table, sketches: Sequence[TrainingRows], text: Collection[str]) -> bool:
    """Whether any sketch whose columns the table has finds its rows there. `text` columns hold no numbers."""
    for sketch in sketches:
        with suppress(DataError):  # The table may lack a column that the model does not need.
            columns = [table.resolve(name, "The model") for name in sketch.columns]
            frames = table.frames(columns, _BATCH_ROWS, text=text)
            if sketch.are_among(np.concatenate([row_digests(frame, columns) for frame in frames])):
                return True
    return False


def copied_share(train: pd.DataFrame, test: pd.DataFrame, features: Sequence[str], target: str) -> float:
    """The share of the held-out rows that are copies of training rows, as in an oversampled table."""

    def among(rows: pd.DataFrame, columns: Sequence[str]) -> float:
        return float(np.isin(row_digests(rows, columns), row_digests(train, columns)).mean())

    if (share := among(test, [*features, target])) < _MATERIAL:
        return 0.0
    # Rows that agree by chance often differ in their label, and still agree with one column shuffled.
    finest = max(features, key=lambda name: train[name].nunique())
    shuffled = test.assign(**{finest: np.random.default_rng(0).permutation(test[finest].to_numpy())})
    return share if share > 0.99 * among(test, features) and among(shuffled, features) < share / 10 else 0.0


def row_digests(frame: pd.DataFrame, columns: Sequence[str], start: Digests | None = None) -> Digests:
    """The same for the same cells, whatever file they were saved in. Models store what comes of these."""
    digests = np.zeros(len(frame), np.uint64) if start is None else start
    for name in columns:
        digests = _mixed(digests + _cell_digests(frame[name]) + np.uint64(1))
    return digests


def _cell_digests(values: "pd.Series[Any]") -> Digests:
    if pd.api.types.is_numeric_dtype(values):
        return _number_digests(values.to_numpy(dtype=float, na_value=np.nan))
    codes, distinct = pd.factorize(values)
    text = pd.Series([*map(str, distinct), ""]).str.strip().str.lower().str.removesuffix(" 00:00:00")
    numbers = pd.to_numeric(text.replace({"true": "1", "false": "0"}), errors="coerce").astype(float)
    words = numbers.isna() & ~text.isin(_BLANKS)
    as_words = pd.util.hash_array(text.to_numpy(dtype=object))
    return np.where(words, as_words, _number_digests(numbers.to_numpy()))[codes]


def _number_digests(numbers: NDArray[np.floating[Any]]) -> Digests:
    """In single precision, which survives a spreadsheet, a lossy parser and a narrower type."""
    bits = (numbers.clip(-3e38, 3e38).astype(np.float32) + np.float32(0)).view(np.uint32)
    return _mixed(np.where(np.isnan(numbers), 1 << 32, bits.astype(np.uint64)))


def _mixed(keys: Digests) -> Digests:
    return np.asarray(pd.util.hash_array(keys))


def _with_counts(rows: Digests, counts: NDArray[np.intp]) -> Digests:
    """A key for each copy of a repeated row, so that the more people share a row, the more is kept of it."""
    copies = np.where(counts > 1, np.minimum(counts, _MOST_COPIES), 0)
    number = np.arange(copies.sum()) - np.repeat(copies.cumsum() - copies, copies)
    return _mixed(np.repeat(_mixed(rows + counts.astype(np.uint64)), copies) + number.astype(np.uint64))


def _is_key(name: str, values: "pd.Series[Any]") -> bool:
    """Two tables number their rows alike, so a key would pair off rows that agree only by chance."""
    if values.dtype.kind == "f" and (values.dropna() % 1).any():
        return False
    return is_identifier(name, values, len(values)) or values.nunique() > len(values) / 2
