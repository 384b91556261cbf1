"""`Units` for a survey in which every row is one. It keeps the moments of the weights, and nobody's own."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from fairpipe.fairness.data.arrow.batches import Floats
from fairpipe.fairness.predictions.designs.ledger import Entries
from fairpipe.fairness.predictions.designs.patterns import EntryCells
from fairpipe.fairness.stats.units import Units

_EVEN = 1e-7
"""Weights that differ by less than this share of their mean differ by rounding."""


def pool(pages: Iterable[Entries], cells: EntryCells) -> Units:
    """Two weights stand for all those of a stratum's cell, with the same sums of their first four powers.

    They are the nodes of a Gaussian quadrature. A variance needs two of the sums, and its freedom the others.
    """
    peers, parts = np.zeros(cells.stratum.max() + 1), []
    for entries in pages:
        peers += np.bincount(cells.stratum[entries.cell], entries.n, len(peers))
        entries = entries[cells.place[entries.cell] >= 0]
        cell = cells.exact(cells.place[entries.cell], entries.value)
        parts.append(replace(entries, cell=cell * len(peers) + cells.stratum[entries.cell], value=None))
    pools = np.unique(np.concatenate([np.unique(part.cell) for part in parts]))
    for place, part in enumerate(parts):
        parts[place] = replace(part, cell=np.searchsorted(pools, part.cell))

    def moment(power: int, about: Floats) -> Floats:
        """The sum of each pool's weights, each times this power of its distance from a point."""
        sums = np.zeros(len(pools))
        for part in parts:
            weight = 1 if part.weight is None else part.weight
            np.add.at(sums, part.cell, math.prod([weight - about[part.cell]] * power, start=part.amount))
        return sums

    mass = moment(0, zero := np.zeros(len(pools)))
    mean = moment(1, zero) / mass
    variance, third = (moment(power, mean) / mass / mean**power for power in (2, 3))
    uneven = np.flatnonzero(variance > _EVEN**2)
    variance, middle = variance[uneven], third[uneven] / variance[uneven] / 2
    above, below = (middle + side * np.sqrt(variance + middle**2) for side in (1, -1))

    nodes = np.r_[mean, mean[uneven] * (1 + above)]
    nodes[uneven] *= np.maximum(1 + below, _EVEN)
    masses = np.r_[mass, mass[uneven] * below / (below - above)]
    masses[uneven] *= above / (above - below)
    cell, stratum = np.divmod(np.r_[pools, pools[uneven]], len(peers))
    return Units(np.arange(len(cell)), cell, nodes, masses / nodes, stratum, peers[stratum])
