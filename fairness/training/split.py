"""Choosing the rows that a model does not learn from."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.stats.estimates import Ints, Mask


def hold_out(
    y: NDArray[np.int8], groups: Iterable[NDArray[Any]], units: Ints | None, train_size: float, seed: int
) -> Mask:
    """Mark the held-out rows, stratified by label and groups. A unit's rows stay on one side.

    Every unit has the same chance of being held out, so the held-out rows are a fair sample, in which
    survey weights keep their meaning.
    """
    codes = [pd.factorize(names)[0] for names in groups]
    if units is None:
        held_out = _at_even_steps([*codes, y], 1 - train_size, seed)
    else:
        _, first, unit, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
        # Units are told apart by whether their outcomes are mostly 0, mixed or mostly 1, and by size.
        ones, labelled = np.bincount(unit, y == 1), np.bincount(unit, y >= 0)
        outcome = np.where(labelled > 0, np.rint(2 * ones / np.maximum(labelled, 1)), -1)
        keys = [np.rint(np.log2(sizes)), outcome, *(own[first] for own in codes)]
        held_out = _at_even_steps(keys, 1 - train_size, seed)[unit]
    if any(len(np.unique(y[part & (y >= 0)])) < 2 for part in (held_out, ~held_out)):
        rarer = y == np.bincount(y[y >= 0]).argmin()
        count, what = (rarer.sum(), "rows") if units is None else (len(np.unique(units[rarer])), "units")
        raise DataError(
            f"the rarer outcome has {count:,} {what}, too few to be among both the training and the held-out "
            f"rows at a `train_size` of {train_size}. Give more {what}, or a size nearer 0.5."
        )
    return held_out


def _at_even_steps(keys: list[NDArray[Any]], share: float, seed: int) -> Mask:
    """Shuffle within strata and take a share. Unlike scikit-learn's splitter, it copes with a lone row."""
    rng, size = np.random.default_rng(seed), len(keys[0])
    order = np.lexsort([rng.random(size), *keys])
    taken = np.empty(size, dtype=bool)
    taken[order] = np.diff(np.floor(np.arange(size + 1) * share + rng.uniform(0.01, 0.99))) > 0
    return taken
