"""Guessing which columns of a table say who a person is, from their names and their values."""

from collections.abc import Collection
from itertools import permutations
from typing import Any

import pandas as pd

from fairpipe.fairness.core.config import MIN_GROUP_SIZE
from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.groups.naming import cell_text, is_unknown
from fairpipe.fairness.models.columns import is_numeric
from fairpipe.fairness.predictions.counting.labels import label_key
from fairpipe.fairness.training.starter import vocabulary as called
from fairpipe.fairness.training.starter.vocabulary import says

MAX_LEVELS = 25
"""Text with more values is more likely a name, a date or a description than a category."""
AGE_BINS = [25, 45]


def classes(values: "pd.Series[Any]") -> dict[str, tuple[str, int]]:
    """Each class's commonest spelling and its rows; nothing for a column of many values."""
    counts = values.value_counts()
    found: dict[str, tuple[str, int]] = {}
    for value, count in counts.items() if len(counts) <= MAX_LEVELS else ():
        if count and (key := label_key(cell_text(value))) is not None:
            spelling, rows = found.get(key, (key if isinstance(value, float) else str(value).strip(), 0))
            found[key] = (spelling, rows + count)
    return found


def find_attributes(frame: pd.DataFrame) -> dict[str, str]:
    """The columns that are a protected attribute, each with its kind. Age is not among them."""
    levels = {name: [key for key in classes(frame[name]) if not is_unknown(key)] for name in frame.columns}
    found = {}
    for name, values in levels.items():
        named = [kind for kind, pattern in called.ATTRIBUTE_NAMES.items() if says(name, pattern)]
        named += [
            kind for kind, pattern in called.MEMBER_OF.items() if len(values) == 2 and says(name, pattern)
        ]
        held = [
            kind
            for kind, (one, other) in called.GROUP_VALUES.items()
            if any(says(a, one) and says(b, other) for a, b in permutations(values, 2))
        ]
        # A measurement such as `race_time` is no attribute.
        if (kinds := named + held) and (values or not is_numeric(frame[name])):
            found[name] = kinds[0]
    # F and M are also a felony and a misdemeanour, so they count only where nothing else is the sex.
    if "sex" not in found.values():
        found |= {
            name: "sex"
            for name, values in levels.items()
            if set(values) - {"x", "u", "o", "d", "other"} in called.SEX_LETTERS
        }
    return {name: found[name] for name in frame.columns if name in found}


def is_age(name: str) -> bool:
    return says(name, called.AGE) and not says(name, called.NOT_A_PERSONS_AGE)


def guess_sensitive(
    frame: pd.DataFrame, attributes: dict[str, str], taken: Collection[Any]
) -> tuple[list[str], str]:
    """Up to three attributes, and the grounds. Age comes last, as each attribute thins the intersection."""
    frame = frame[[name for name in frame.columns if name not in taken]]
    grouped = [name for name in attributes if name in frame.columns and len(classes(frame[name])) > 1]
    best: dict[str, str] = {}
    # Of one kind, the column in words is better than its codes, and than a column that marks one group.
    own = [name for name in grouped if not says(name, called.SOMEONE_ELSE)] or grouped
    coded = {name: is_numeric(frame[name]) for name in own}
    for name in sorted([n for n in own if comparable(frame[n])] or own, key=coded.__getitem__):
        best.setdefault(attributes[name], name)
    first = [best[kind] for kind in called.ATTRIBUTE_NAMES if kind in best][:3]
    found = [name for name in grouped if name in first]
    ages = [
        name
        for name in frame.columns
        if is_age(name) and (comparable(frame[name]) or cut_points(frame[name]))
    ]
    ages.sort(key=lambda name: says(name, called.SOMEONE_ELSE))
    if found := found + ages[: len(found) < 2]:
        rest = [name for name in grouped if name not in found]
        others = f" CHECK: not compared are {listed(rest, most=15)}." if rest else ""
        return found, f"Guessed from the columns' names and values.{others}"
    if aged := [name for name in frame.columns if _looks_like_ages(frame[name]) and cut_points(frame[name])]:
        return aged[:1], "CHECK: no name says so, but this column's values look like ages."
    return [], "No column looks like a sex, a race or an age."


def cut_points(values: "pd.Series[Any]") -> list[float]:
    """Cut points for a number with too many values to be groups: the usual ages, or else its thirds."""
    # A few numbers are codes for groups, unless they are ages.
    if not is_numeric(values) or values.nunique() <= (6 if is_age(str(values.name)) else MAX_LEVELS):
        return []
    numbers = values.dropna().astype(float)
    if _looks_like_ages(values) and comparable(pd.cut(numbers, [0, *AGE_BINS, 200], right=False)):
        return list(AGE_BINS)
    thirds = numbers.quantile([1 / 3, 2 / 3], interpolation="higher")
    return sorted({int(cut) if cut.is_integer() else cut for cut in thirds if cut > numbers.min()})


def comparable(values: "pd.Series[Any]") -> bool:
    counts = values.value_counts()
    return len(counts) <= MAX_LEVELS and int((counts >= MIN_GROUP_SIZE).sum()) >= 2


def _looks_like_ages(values: "pd.Series[Any]") -> bool:
    if not is_numeric(values) or values.nunique() < 20:
        return False
    numbers = values.dropna().astype(float)
    return bool(15 <= numbers.min() <= 25 <= numbers.median() <= 55 <= numbers.max() <= 110)
