"""A metric's scored rows, as columns that can be resampled."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.stats.estimates import Floats

Row = dict[str, Any]


class Items:
    """Rows of plain JSON. Four keys have a meaning, and a metric adds its own:

    `value`: what the default statistic averages. `unscored`: a reason code, which leaves the row out and has
    it counted. `category`: for `by_category`. `cluster`: rows that share it are resampled together.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows, self._columns = rows, dict[str, Any]()

    @classmethod
    def scored(cls, rows: Sequence[Row]) -> Self:
        return cls([row for row in rows if not row.get("unscored")])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, key: str) -> Any:
        if key not in self._columns:
            self._columns[key] = np.array([row[key] for row in self.rows])
        return self._columns[key]

    def mean(self, key: str, weights: Floats | None = None) -> float:
        return float(np.average(self[key], weights=weights)) if weights is None or weights.any() else np.nan

    def by(self, key: str) -> dict[str, "Items"]:
        parts: dict[str, list[Row]] = {}
        for row in self.rows:
            if row.get(key) is not None:
                parts.setdefault(str(row[key]), []).append(row)
        return {name: Items(parts[name]) for name in sorted(parts)}

    def parts(self, key: str, wording: str) -> dict[str, "Items"]:
        """The same, by how a message names each part."""
        return {wording.format(listed([name])): own for name, own in self.by(key).items()}

    @cached_property
    def unit(self) -> Any:
        """Each row's cluster, from 0."""
        places: dict[Any, int] = {}
        keys = ((n,) if row.get("cluster") is None else row["cluster"] for n, row in enumerate(self.rows))
        return np.array([places.setdefault(key, len(places)) for key in keys], dtype=int)

    @property
    def units(self) -> int:
        return int(self.unit.max(initial=-1)) + 1
