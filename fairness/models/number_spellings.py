"""How a table writes its numeric features, such as `$63,716`, so that a saved model can read them too."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.results import Record
from fairpipe.fairness.data.arrow.arrays import is_text, trimmed
from fairpipe.fairness.data.cells.blanks import PANDAS_BLANKS
from fairpipe.fairness.data.table import Table

if TYPE_CHECKING:
    import pandas as pd

_PLAIN = set("0123456789.+-eE,")
_MEANS = {"%": "e-2", "−": "-", "(": "-"}
_MOST_WORDS = 100


class NumberSpelling(Record):
    """The cells that are blanks, and the edits that leave a plain number of any other."""

    blanks: tuple[str, ...] = ()
    edits: tuple[tuple[str, str], ...] = ()


def learn_spellings(table: Table, frame: "pd.DataFrame", columns: Sequence[str]) -> dict[str, NumberSpelling]:
    """For those of the numeric columns that pandas would not read as they are in `frame`."""
    columns = [name for name in columns if name in table.columns and frame[name].dtype.kind != "b"]
    read: dict[str, dict[str, float]] = {name: {} for name in columns}
    start = 0
    for batch in table.batches(columns) if columns else ():
        for name in columns:
            if is_text(batch[name].type) and not _is_plain(text := trimmed(batch[name])):
                values = frame[name].iloc[start : start + len(batch)].to_numpy(dtype=float, na_value=np.nan)
                if len(read[name]) > 50_000:  # The marks are known by now, but a new word may yet come.
                    text, values = text.filter(np.isnan(values)), values[np.isnan(values)]
                read[name].update(zip(text.fill_null("nan").to_pylist(), values.tolist(), strict=True))
        start += len(batch)
    codes = {table.resolve(name, "missing"): given for name, given in (table.reading.missing or {}).items()}
    found = {name: _spelling(read[name], codes.get(name, ())) for name in columns}
    return {name: spelling for name, spelling in found.items() if spelling != NumberSpelling()}


def _is_plain(text: pa.Array) -> bool:
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64()) is not None
    return False


def _spelling(read: dict[str, float], codes: Sequence[object]) -> NumberSpelling:
    words = sorted(text for text, value in read.items() if np.isnan(value) and text not in PANDAS_BLANKS)
    blanks = [*words[:_MOST_WORDS], *map(str, codes)]
    for code in codes:
        with suppress(ValueError):
            blanks += [f"{float(str(code)):.15g}", str(float(str(code)))]
    numbers = {
        text: value
        for text, value in read.items()
        if not np.isnan(value) and text.lower() not in ("true", "false")
    }
    marks = [(mark, _MEANS.get(mark, "")) for mark in sorted(set("".join(numbers)) - _PLAIN)]
    # No edit can drop the point of 1.234,5 and spare that of 1234.5, so such text stays an error.
    for edits in ([], [*marks, (",", "")], [*marks, (",", ".")]):
        if _gives({"nan": np.nan, **numbers}, edits):
            return NumberSpelling(blanks=tuple(dict.fromkeys(blanks)), edits=tuple(edits))
    return NumberSpelling(blanks=tuple(dict.fromkeys(blanks)))


def _gives(numbers: dict[str, float], edits: Sequence[tuple[str, str]]) -> bool:
    text = np.array(list(numbers))
    for old, new in edits:
        text = np.strings.replace(text, old, new)
    with suppress(ValueError):
        return np.allclose(text.astype(float), list(numbers.values()), 1e-12, 0, equal_nan=True)
    return False
