"""Finding the features that are a group under another name. It needs only NumPy and pandas.

A proxy shifts the odds of a group; a stand-in settles it. The measure is the correlation between being in the
group and having the values that point to it, which is high only if few are missed and few wrongly taken.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.models.columns import Groups
from fairpipe.fairness.stats.estimates import Floats, Mask, crosstab
from fairpipe.fairness.training.sampling import INDEPENDENT, Sampling

SETTLES = 0.95
"""Of two equal groups, this is being right for 39 rows in 40."""
SAMPLE = 50_000
_FEWEST = 10
"""Rows in a group, and outside it. With fewer, a column can match it by luck."""
_MOST_GROUPS, _BANDS = 50, 200

Codes = NDArray[np.intp]


@dataclass(frozen=True)
class StandIn:
    """One column, or several together, from which an attribute's group can be read."""

    attribute: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        verb = "together give" if self.columns[1:] else "gives"
        return f"{listed(self.columns)} {verb} away {self.attribute!r}"


def find_stand_ins(features: pd.DataFrame, groups: Groups, sampling: Sampling = INDEPENDENT) -> list[StandIn]:
    """Those among the `features`, whose rows are the rows of `groups`."""
    found = []
    for attribute, names in groups.items():
        rows = np.random.default_rng(0).permutation(np.flatnonzero(pd.notna(names)))[:SAMPLE]
        group = _commonest(pd.Series(names[rows]), _FEWEST, _MOST_GROUPS)
        if len(np.unique(group)) < 2:
            continue
        own = sampling[rows]
        coded = {str(name): _coded(values.iloc[rows], own) for name, values in features.items()}
        alone = [name for name, codes in coded.items() if _settles(codes, group)]
        found += [StandIn(attribute, (name,)) for name in alone]
        others = {name: codes for name, codes in coded.items() if name not in alone}
        found += [StandIn(attribute, columns) for columns in dict.fromkeys(_together(others, group, own))]
    return found


def giveaways(features: pd.DataFrame, groups: Groups, sampling: Sampling = INDEPENDENT) -> dict[str, str]:
    """Each column of a stand-in, with the reason to leave it out."""
    found = find_stand_ins(features, groups, sampling)
    return {name: f"gives away {one.attribute!r}" for one in found for name in one.columns}


def undeclared(
    features: pd.DataFrame, groups: Groups, declared: Collection[str], sampling: Sampling = INDEPENDENT
) -> Iterator[Notice]:
    """A model's stand-ins for those attributes that its config has not `declared` as features."""
    hidden = {attribute: names for attribute, names in groups.items() if attribute not in declared}
    given = [StandIn(attribute, (attribute,)) for attribute in hidden if attribute in features]
    # A declared attribute is owned up to, whatever else it tells.
    others = features.drop(columns=[name for name in groups if name in features])
    for one in [*given, *find_stand_ins(others, hidden, sampling)]:
        what = f"is given {one.attribute!r}" if one in given else f"is told the group: {one}"
        message = (
            f"The model {what}. So it can treat two people differently for their group alone, even where "
            f"the totals are equal. Train it without {listed(one.columns)}; or, if that is meant and lawful, "
            f"list {one.attribute!r} under 'features'."
        )
        yield Notice(code="group_as_feature", message=message)


def _commonest(values: "pd.Series[Any]", fewest: int, most: int, sampling: Sampling = INDEPENDENT) -> Codes:
    """A code from 2 up for each value that is common among units, 1 for the rare ones, and 0 for a blank."""
    codes, distinct = pd.factorize(values)
    sizes = np.bincount(codes[(codes >= 0) & sampling.firsts(codes)], minlength=len(distinct))
    common = np.argsort(-sizes, kind="stable")[: min(most, int((sizes >= fewest).sum()))]
    place = np.append(np.ones(len(distinct), np.intp), 0)
    place[common] = 2 + np.arange(len(common))
    return place[codes]


def _coded(values: "pd.Series[Any]", sampling: Sampling) -> Codes:
    """Amounts go by bands. A value that a few rows share would only say that they are one person's."""
    apart = values[sampling.firsts(values.to_numpy())]
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > min(_BANDS, apart.count() / 5):
        values = values.rank(method="min") * min(_BANDS, apart.count() // _FEWEST) // (values.count() + 1)
    return _commonest(values, max(3, len(apart) // 2000), 1000, sampling)


def _match(both: Any, first: Any, second: Any, n: float) -> bool:
    """Whether two sets of rows, of these sizes and with `both` in common, are nearly the same set."""
    ample = np.minimum(np.minimum(first, n - first), np.minimum(second, n - second)) >= _FEWEST
    spread = np.sqrt(first * (n - first) * second * (n - second))
    return bool((ample & (n * both - first * second >= SETTLES * spread)).any())


def _settles(codes: Codes, group: Codes) -> bool:
    table = crosstab(codes, group)
    # Being blank may be what gives the group away, or only hide some rows of a column that does.
    views = [table, table[1:]] if table[0].sum() < table.sum() / 2 else [table]
    # Several values may make one group, as ages do; or several groups one value, as in `minority`.
    return any(_points(side) for view in views for side in (view, view.T))


def _points(table: Floats) -> bool:
    """Whether some column of the counts is matched by the lines in which it has the majority."""
    sizes = table.sum(axis=1, keepdims=True)
    pointing = table > sizes / 2
    return _match((table * pointing).sum(0), (sizes * pointing).sum(0), table.sum(0), table.sum())


def _together(coded: Mapping[str, Codes], group: Codes, sampling: Sampling) -> Iterator[tuple[str, ...]]:
    """Indicators of which each marks a part of one group, as `Black` and `Asian` do of `non-white`."""
    tables = {n: crosstab(codes, group, amounts=sampling.firsts(codes, group)) for n, codes in coded.items()}
    for code in np.unique(group):
        members, marks = group == code, dict[str, Mask]()
        for name, table in tables.items():
            own = (table[:, code] >= 0.99 * table.sum(axis=1)) & (table[:, code] >= _FEWEST)
            # Most rows are of a large group anyway, so such a value must be more than luck would give.
            own &= members.mean() ** table[:, code] < 1e-6
            if own.any():
                marks[name] = own[coded[name]]
        marked = np.any([*marks.values(), np.zeros_like(members)], axis=0)
        sizes = (float(rows.sum()) for rows in (marked & members, marked, members))
        if len(marks) > 1 and _match(*sizes, len(group)):  # type: ignore[call-arg]
            yield tuple(marks)
