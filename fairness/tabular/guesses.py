"""Guessing the part that each column of a table plays. Every guess comes with its grounds."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from fairpipe.fairness.errors import DataError
from fairpipe.fairness.tabular.features import is_numeric
from fairpipe.fairness.tabular.groups import cell_text
from fairpipe.fairness.tabular.labels import binary_labels, label_key

MAX_LEVELS = 25
"""Text with more values is more likely a name, a date or a description than a category."""
MIN_GROUP = 30
AGE_BINS = [25, 45]

_ATTRIBUTES = r"race|ethnic\w*|sex|gender|(fe)?male|religion|disab\w+|nationality|caste|veteran|pregnan\w+"
_AGE = r"age( (in )?years| (group|band|range|cat\w*))?"
_GROUP_WORDS = ({"male", "female"}, {"man", "woman"}, {"men", "women"}, {"white", "black"})
_TARGETS = (
    r"^y$|y true|target|label|outcome|ground truth|actual|class",
    r"approv\w+|default\w*|hired|admit\w*|accepted|callback|recid\w*|pass\w*|churn\w*|fraud|risk|income",
)
_DECISIONS = r"pred|preds|predictions?|predicted|y ?hat|ypred"
_SCORES = r"^(y |model )?(score|prob|proba|probability)$|" + _DECISIONS


class Guess(NamedTuple):
    name: str
    why: str


def guess_sensitive(frame: pd.DataFrame, taken: Iterable[str | None]) -> tuple[list[str], str]:
    """Up to three attributes, and the grounds. Age comes last, as each attribute thins the intersection."""
    frame = frame.drop(columns=[name for name in taken if name is not None])
    usable = [name for name in frame.columns if _comparable(frame[name])]
    named = [name for name in usable if _called(name, _ATTRIBUTES)]
    spelled = [name for name in usable if name not in named and _holds_group_words(frame[name])]
    ages = [
        name
        for name in frame.columns
        if _called(name, f"^{_AGE}$") and (name in usable or cut_points(frame[name]))
    ]
    if found := [*named, *spelled, *ages[: len(named + spelled) < 2]][:3]:
        return found, "Guessed from the columns' names and values."
    if aged := [name for name in frame.columns if _looks_like_ages(frame[name]) and cut_points(frame[name])]:
        return aged[:1], "CHECK: no name says so, but this column's values look like ages."
    if usable:
        return usable[:1], "CHECK: no column looks sensitive. This one is only a placeholder."
    raise DataError(f"no column has two groups of {MIN_GROUP} rows to compare. Name one with --sensitive.")


def cut_points(values: "pd.Series[Any]") -> list[float]:
    """Cut points for a number with too many values to be groups: the usual ages, or else its thirds."""
    # A few numbers are codes for groups, unless they are ages.
    if not is_numeric(values) or values.nunique() <= (6 if _called(str(values.name), "age") else MAX_LEVELS):
        return []
    numbers = values.dropna().astype(float)
    if _looks_like_ages(values) and _comparable(pd.cut(numbers, [0, *AGE_BINS, 200], right=False)):
        return list(AGE_BINS)
    thirds = numbers.quantile([1 / 3, 2 / 3], interpolation="higher")
    return sorted({int(cut) if cut.is_integer() else cut for cut in thirds if cut > numbers.min()})


def guess_predictions(frame: pd.DataFrame) -> dict[str, Any]:
    """The keys of a `predictions` section, if the table evidently holds a model's output."""
    for name in frame.columns:
        if _called(name, _DECISIONS) and 1 <= len(classes(frame[name])) <= 2:
            return {"y_pred": name}
    for name in frame.columns:
        values = frame[name].dropna()
        if (
            _called(name, _SCORES)
            and is_numeric(values)
            and values.nunique() > 2
            and values.between(0, 1).all()
        ):
            return {"score": name, "cutoff": 0.5}
    return {}


def guess_target(frame: pd.DataFrame, taken: Sequence[Any], by_name_only: bool) -> Guess | None:
    """The last two-valued column that is named like an outcome, or else the last two-valued one."""
    binary = [
        name
        for name in reversed(frame.columns)
        if name not in taken and not _called(name, _ATTRIBUTES) and len(classes(frame[name])) == 2
    ]
    for pattern in _TARGETS:
        for name in binary:
            if _called(name, pattern):
                return Guess(name, "Guessed: it has two values and is named like an outcome.")
    if by_name_only:
        return None
    if not binary:
        raise DataError("no column has two values, as an outcome must. Add one, and name it with --target.")
    if binary[0] == frame.columns[-1]:
        return Guess(binary[0], "Guessed: it has two values and is the last column.")
    return Guess(binary[0], "CHECK: no column looks like an outcome. This is only the last with two values.")


def guess_positive(values: "pd.Series[Any]", column: str) -> str | None:
    """The rarer class, or None where the positive one is evident."""
    try:
        binary_labels(values, column, None)
    except DataError:
        return min(classes(values).values(), key=lambda found: found[1])[0]
    return None


def classes(values: "pd.Series[Any]") -> dict[str, tuple[str, int]]:
    """Each class's commonest spelling and its rows; nothing for a column of many values."""
    counts = values.value_counts()
    found: dict[str, tuple[str, int]] = {}
    for value, count in counts.items() if len(counts) <= MAX_LEVELS else ():
        if count and (key := label_key(cell_text(value))) is not None:
            spelling, rows = found.get(key, (key if isinstance(value, float) else str(value).strip(), 0))
            found[key] = (spelling, rows + count)
    return found


def _called(name: str, pattern: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()
    return bool(re.search(rf"\b(?:{pattern})\b", words))


def _comparable(values: "pd.Series[Any]") -> bool:
    counts = values.value_counts()
    return len(counts) <= MAX_LEVELS and int((counts >= MIN_GROUP).sum()) >= 2


def _holds_group_words(values: "pd.Series[Any]") -> bool:
    return any(words <= set(classes(values)) for words in _GROUP_WORDS)


def _looks_like_ages(values: "pd.Series[Any]") -> bool:
    if not is_numeric(values) or values.nunique() < 20:
        return False
    numbers = values.dropna().astype(float)
    return bool(15 <= numbers.min() <= 25 <= numbers.median() <= 55 <= numbers.max() <= 110)
