"""`Units` for a survey in which every row is one. It keeps the moments of the weights, and nobody's own."""

from collections.abc import Iterable

import numpy as np

from fairpipe.fairness.predictions.counting.ledger import Entries
from fairpipe.fairness.predictions.counting.patterns import Cells
from fairpipe.fairness.stats.units import Units

_EVEN = 1e-7
"""Weights that differ by less than this share of their mean differ by rounding."""


def pool(pages: Iterable[Entries], cells: Cells) -> Units:
    """Two weights stand for all those of a stratum's cell, with the same sums of their first four powers.

    They are the nodes of a Gaussian quadrature. A variance needs two of the sums, and its freedom the others.
    """
    entries = Entries.joined(list(pages))
    peers = np.bincount(cells.stratum[entries.cell], entries.rows)
    entries = entries[cells.place[entries.cell] >= 0]
    cell = cells.exact(cells.place[entries.cell], entries.value)
    pools, own = np.unique(cell * len(peers) + cells.stratum[entries.cell], return_inverse=True)
    weight, amount = np.ones(len(entries)) if entries.weight is None else entries.weight, entries.amount

    mass = np.bincount(own, amount)
    mean = np.bincount(own, amount * weight) / mass
    off = weight / mean[own] - 1
    variance, third = np.bincount(own, amount * off**2) / mass, np.bincount(own, amount * off**2 * off) / mass
    uneven = np.flatnonzero(variance > _EVEN**2)
    variance, middle = variance[uneven], third[uneven] / variance[uneven] / 2
    above, below = (middle + side * np.sqrt(variance + middle**2) for side in (1, -1))

    nodes = np.r_[mean, mean[uneven] * (1 + above)]
    nodes[uneven] *= np.maximum(1 + below, _EVEN)
    masses = np.r_[mass, mass[uneven] * below / (below - above)]
    masses[uneven] *= above / (above - below)
    cell, stratum = np.divmod(np.r_[pools, pools[uneven]], len(peers))
    return Units(np.arange(len(cell)), cell, nodes, masses / nodes, stratum, peers[stratum])
