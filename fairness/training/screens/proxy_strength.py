"""How well columns predict a group, on rows that they were not fitted to.

A strength is `2 · AUC - 1` for telling one group from all the others: 0 is chance and 1 is certainty. The
group is the one for which the evidence is strongest, so a proxy for a minority is not averaged away.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtr

from fairpipe.fairness.stats.estimates import Floats, crosstab, z_value
from fairpipe.fairness.training.sampling import INDEPENDENT, Sampling

MIN_GROUP = 30
MAX_GROUPS = 20
SAMPLE = 40_000
_PER_GROUP = 1000
"""Rows that sampling leaves to even the rarest group."""
_FOREST_ROWS = 4000
_AUCS = np.linspace(0, 1, 2001)
Codes = NDArray[np.intp]


@dataclass(frozen=True)
class Strength:
    """The interval and the p-value allow for the choice of the group."""

    group: str
    value: float
    ci: tuple[float, float]
    p_value: float


class ProxySample:
    """A seeded sample of the rows whose group is known, in two halves that each score the other."""

    def __init__(self, names: NDArray[np.object_], alpha: float, sampling: Sampling = INDEPENDENT) -> None:
        codes, found = pd.factorize(names)
        known = np.flatnonzero(codes >= 0)
        sizes = np.bincount(codes[known], minlength=len(found))
        largest = np.argsort(-sizes, kind="stable")[:MAX_GROUPS]
        large = largest[sizes[largest] >= MIN_GROUP]
        # All other groups share the last place: they are among "the others", but are never predicted.
        place = np.full(len(found), len(large))
        place[large] = np.arange(len(large))
        group = place[codes[known]]
        sizes = np.bincount(group, minlength=len(large) + 1)
        chance = np.minimum(1, np.maximum(SAMPLE / max(len(known), 1), _PER_GROUP / np.maximum(sizes, 1)))
        rng = np.random.default_rng(0)
        taken = rng.permutation(np.flatnonzero(rng.random(len(known)) < chance[group]))
        self.rows, self.group, self.weight, self.alpha = known[taken], group[taken], 1 / chance, alpha
        self.half = pd.Series(self.group).groupby(self.group).cumcount().to_numpy() % 2
        own = Sampling(sampling[self.rows].units)
        if sampling.units is not None:  # Else a value that is one person's would tell their group.
            self.half = own.turns(self.group, 2, 0)
            halves = crosstab(self.half, self.group, (2, len(sizes)))
            large = large[((halves > 0) & (halves < halves.sum(axis=1, keepdims=True))).all(axis=0)[:-1]]
        enough = len(large) and len(known) - sizes[0] >= MIN_GROUP
        # Of two groups, the smaller one stands for both.
        self.targets = {int(place[code]): str(found[code]) for code in large} if enough else {}
        if len(found) == 2:
            self.targets.pop(0, None)
        self.effects = {target: own.effect(self.group == target) for target in self.targets}
        self.unpredicted = [str(name) for name in np.delete(found, large)]

    def alone(self, values: "pd.Series[Any]") -> Strength:
        """The strength of one column, given as floats or text for `rows`. A blank is a value too."""
        views: list[tuple[Codes, Callable[[Floats, int], Floats]]] = [(_bands(values), _rates)]
        if values.dtype.kind == "f" and (distinct := values.nunique()) > 2:
            # Bands find any shape, but understate a plain trend.
            views.append((_bands(values, 500), self._trend))
            # Numbers can be codes, such as postcodes, in which neighbours have nothing in common.
            if views[0][0].max() + 1 < distinct < len(values) / 2:
                views.append((_categories(values), _rates))
        found = []
        for codes, learn in views:
            first, second = (self._counts(codes, half) for half in (0, 1))
            for group in self.targets:
                pairs = ((first, second), (second, first))
                found.append((group, sum(self._auc(learn(a, group), b, group) for a, b in pairs) / 2))
        return self._best(found)

    def together(self, columns: Sequence["pd.Series[Any]"]) -> Strength:
        """The strength of a small random forest on all the columns."""
        from sklearn.ensemble import RandomForestClassifier

        X = np.column_stack([_bands(values) for values in columns]).astype(np.float32)
        fitted = self.half == 0
        rows = min(_FOREST_ROWS, int(fitted.sum()))
        forest = RandomForestClassifier(30, min_samples_leaf=5, max_samples=rows, random_state=0)
        scores = forest.fit(X[fitted], self.group[fitted]).predict_proba(X)
        found = []
        for group in self.targets:
            levels, codes = np.unique(scores[:, forest.classes_.searchsorted(group)], return_inverse=True)
            found.append((group, self._auc(levels, self._counts(codes, 1), group)))
        return self._best(found)

    def _counts(self, codes: Codes, half: int) -> Floats:
        """Rows by value and group."""
        own = self.half == half
        return crosstab(codes[own], self.group[own], (codes.max() + 1, len(self.weight)))

    def _trend(self, counts: Floats, group: int) -> Floats:
        """The values in their order, rising towards the group."""
        order = np.arange(len(counts), dtype=float)
        return order if self._auc(order, counts, group) >= 0.5 else -order

    def _auc(self, scores: Floats, counts: Floats, group: int) -> float:
        rank = np.unique(scores, return_inverse=True)[1]
        members = np.bincount(rank, counts[:, group])
        others = np.bincount(rank, np.delete(counts * self.weight, group, axis=1).sum(axis=1))
        return float(members @ (others.cumsum() - others / 2) / (members.sum() * others.sum()))

    def _best(self, found: list[tuple[int, float]]) -> Strength:
        """The candidate with the highest lower bound, which a small group does not reach by luck."""
        z, sizes = z_value(1 - self.alpha, len(found)), np.bincount(self.group, minlength=len(self.weight))
        candidates = []
        for group, auc in found:
            # The halves are not independent, so only one of them is counted.
            rest, weight = np.delete(sizes, group) / 2, np.delete(self.weight, group)
            error = _standard_errors(sizes[group] / 2, float((rest @ weight) ** 2 / (rest @ weight**2)))
            error *= np.sqrt(self.effects[group])
            inside = np.append(_AUCS[np.abs(auc - _AUCS) <= z * error], auc)
            low, value, high = (max(0.0, float(2 * a - 1)) for a in (inside.min(), auc, inside.max()))
            p_value = min(1.0, 2 * len(found) * float(ndtr((0.5 - auc) / error[len(_AUCS) // 2])))
            candidates.append((inside.min(), Strength(self.targets[group], value, (low, high), p_value)))
        return max(candidates, key=lambda candidate: candidate[0])[1]


def _standard_errors(m: float, n: float) -> Floats:
    """At each true AUC: Hanley and McNeil's variance, made symmetric in the two sizes."""
    a = _AUCS
    spread = 1 + ((m + n) / 2 - 1) * ((1 - a) / (2 - a) + a / (1 + a))
    return np.asarray(np.sqrt(a * (1 - a) * spread / (m * n)))


def _rates(counts: Floats, group: int) -> Floats:
    """The group's share of each value, drawn towards its share of all rows where a value is rare."""
    return np.asarray((counts[:, group] + 5 * counts[:, group].sum() / counts.sum()) / (counts.sum(1) + 5))


def _categories(values: "pd.Series[Any]") -> Codes:
    return pd.factorize(values)[0] + 1


def _bands(values: "pd.Series[Any]", fewest: int = 4) -> Codes:
    """Numbers by quantile, in more bands the more rows there are; text by value. A blank is 0."""
    if values.dtype.kind != "f":
        return _categories(values)
    numbers, blank = values.to_numpy(), values.isna().to_numpy()
    filled = np.sort(numbers[~blank])
    edges, bands = np.unique(filled), max(fewest, round(len(filled) ** (1 / 3)))
    if len(edges) > bands:
        edges = np.unique(filled[np.arange(1, bands) * len(filled) // bands])
    # A value that many rows share, such as 0, gets a band of its own.
    below, through = (np.searchsorted(edges, numbers, side) for side in ("left", "right"))
    tied = np.searchsorted(filled, edges, "right") - np.searchsorted(filled, edges) >= len(filled) / bands
    codes = through + np.append(0, tied.cumsum())[below]
    return np.asarray(np.unique(np.where(blank, -1, codes), return_inverse=True)[1])
