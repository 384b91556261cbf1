"""A sampling design as training meets it: which rows belong together, and how many people each stands for."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fairpipe.fairness.core.config import Design
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.models.columns import as_feature, find_column
from fairpipe.fairness.predictions.columns import SURVEY_WEIGHT, UNIT
from fairpipe.fairness.predictions.designs.unit_ids import unit_ids
from fairpipe.fairness.stats.estimates import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Sampling:
    """Each row's unit and survey weight. With neither, the rows are independent and count alike."""

    units: Ints | None = None
    weights: Floats | None = None

    @classmethod
    def read(cls, frame: pd.DataFrame, design: Design) -> Self:
        """From the user's columns. A unit is nested in its stratum, and a row with none is its own."""
        named = {key: frame[find_column(frame, name, key)] for key, name in design.design_columns().items()}
        units = None
        if "unit" in named:
            ids = pd.DataFrame({key: _ids(named[key]) for key in ("unit", "survey_strata") if key in named})
            ids["row"] = np.where(ids["unit"] == 0, np.arange(len(ids)), -1)
            units = ids.groupby(list(ids.columns), sort=False).ngroup().to_numpy()
        return cls(units, _weights(named["survey_weight"]) if "survey_weight" in named else None)

    @classmethod
    def carried(cls, rows: pd.DataFrame) -> Self:
        """From rows that were given its `columns`. Their weights average 1, as an estimator expects."""
        units, weights = (rows[name].to_numpy() if name in rows else None for name in (UNIT, SURVEY_WEIGHT))
        return cls(units, None if weights is None else weights / weights.mean())

    def columns(self) -> dict[str, Any]:
        parts = {UNIT: self.units, SURVEY_WEIGHT: self.weights}
        return {name: values for name, values in parts.items() if values is not None}

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(None if part is None else part[rows] for part in (self.units, self.weights)))

    def sizes(self, codes: Ints) -> Floats:
        """How much of the population has each code, in rows of average weight."""
        return np.maximum(np.bincount(codes, self.weights), 1e-12)  # Callers divide by it.

    def firsts(self, *keys: Any) -> Mask:
        """Marks the first of each unit's rows that agree in these keys."""
        if self.units is None:
            return np.ones(len(keys[0]), bool)
        return np.asarray(~pd.DataFrame(dict(enumerate([self.units, *keys]))).duplicated())

    def turns(self, strata: Ints, parts: int, seed: int) -> Ints:
        """Deal the rows into parts, each with its share of every stratum. A unit goes as its first row."""
        first, unit = np.arange(len(strata)), np.arange(len(strata))
        if self.units is not None:
            _, first, unit = np.unique(self.units, return_index=True, return_inverse=True)
        order = np.lexsort((np.random.default_rng(seed).random(len(first)), strata[first]))
        return np.asarray(np.argsort(order) % parts)[unit]

    def effect(self, values: Any) -> float:
        """The design effect of the mean of these values: how many rows are worth one independent row."""
        values = np.asarray(values, dtype=float)
        if not self.columns() or not len(values):
            return 1.0
        weights = np.ones(len(values)) if self.weights is None else self.weights / self.weights.mean()
        units = np.arange(len(values)) if self.units is None else pd.factorize(self.units)[0]
        sizes, off = np.bincount(units, weights), values - np.average(values, weights=weights)
        if len(sizes) < 2 or not np.ptp(values):  # Nothing shows that a unit's rows can differ.
            return float(sizes @ sizes / len(values))
        between = np.square(np.bincount(units, weights * off)).sum() * len(sizes) / (len(sizes) - 1)
        return max(1.0, float(between / (weights @ off**2)))

    def as_population(self) -> Ints | slice:
        """The rows, each as often as its weight says, for a method that takes no weights."""
        if self.weights is None:
            return slice(None)
        order = np.random.default_rng(0).permutation(len(self.weights))
        reached = self.weights[order].cumsum() / self.weights.mean()
        return np.sort(order[np.searchsorted(reached, np.arange(len(order)) + 0.5)])


INDEPENDENT = Sampling()


def with_sampling(frame: pd.DataFrame, design: Design) -> pd.DataFrame:
    """The rows, carrying their design for the steps and screens that will read them."""
    return frame.assign(**Sampling.read(frame, design).columns())


def _ids(values: "pd.Series[Any]") -> Ints:
    mixed = values.dtype == object
    return unit_ids(pa.chunked_array([pa.array(values.astype("str") if mixed else values)]).combine_chunks())


def _weights(values: "pd.Series[Any]") -> Floats:
    weights = pd.to_numeric(as_feature(values), errors="coerce").to_numpy(dtype=float)
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise DataError(
            f"`survey_weight` names {values.name!r}, which has blank, negative or infinite values, or only "
            "zeros. Give every row a weight of 0 or more."
        )
    return weights
