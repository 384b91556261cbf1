"""Linearised variances: an estimate's error is a sum of one term for each independent unit."""

from typing import NamedTuple

import numpy as np

from fairpipe.fairness.stats.estimates import Floats, Ints, divide
from fairpipe.fairness.stats.units import Units


def runs(*keys: Ints) -> Ints:
    """Where each run of equal keys starts."""
    new = np.ones(len(keys[0]), bool)
    new[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(new)


class ErrorTerms(NamedTuple):
    """What each pattern of units adds to the error of each of some estimates.

    They are sorted by estimate and stratum. The other fields are those of `Units`.
    """

    estimate: Ints
    term: Floats
    pattern: Ints
    times: Floats
    stratum: Ints
    peers: Floats

    @property
    def _factor(self) -> Floats:
        return divide(self.peers, self.peers - 1, 1.0)

    def _strata(self) -> tuple[Ints, Floats, Floats]:
        """For each estimate and stratum: where its terms start, their sum, and what centring takes of it.

        A stratum's only unit is set against the mean of all, which is 0, since nothing else can stand in.
        """
        first = runs(self.estimate, self.stratum)
        sums = np.add.reduceat(self.times * self.term, first)
        return first, sums, divide(1, self.peers[first] - 1, 0.0)

    def variance(self, estimates: int) -> Floats:
        """As if each stratum's units were drawn with replacement. Those with no term count as zeros."""
        first, sums, centring = self._strata()
        squares = np.bincount(self.estimate, self._factor * self.times * self.term**2, estimates)
        centred = squares - np.bincount(self.estimate[first], centring * sums**2, estimates)
        return np.asarray(centred, float).clip(min=0)

    def covariance(self, estimates: int) -> Floats:
        first, sums, centring = self._strata()
        within = _products(self.pattern, self.estimate, self.term, self._factor * self.times, estimates)
        between = _products(self.stratum[first], self.estimate[first], sums, centring, estimates)
        return within - between + np.diag(self.variance(estimates))

    def freedom(self, estimates: int, even: Floats | float = np.inf) -> Floats:
        """The degrees of freedom of each variance: its units less their strata, or fewer if a few dominate.

        That is Satterthwaite's rule, with the variance of the squared terms taken from the terms themselves.
        `even` is how many units of one size each estimate's are worth.
        """
        first, sums, centring = self._strata()
        means = np.repeat(sums * (centring > 0) / self.peers[first], np.diff(first, append=len(self.term)))
        squared = (self.term - means) ** 2
        units, second, fourth = (
            np.bincount(self.estimate, self.times * x, estimates) for x in (1, squared, squared**2)
        )
        free = np.minimum(np.add.reduceat(self.times, first), np.maximum(1, self.peers[first] - 1))
        design = np.minimum(np.bincount(self.estimate[first], free, estimates), units - 1)
        kurtosis = divide(units * fourth, second**2, 3.0)
        freedom: Floats = design * np.minimum(2 / np.maximum(2, kurtosis - 1), divide(even, units, 1.0))
        return np.maximum(1.0, freedom)


def _products(owner: Ints, estimate: Ints, term: Floats, factor: Floats, estimates: int) -> Floats:
    """For each two estimates, the sum of the products of their terms that have one owner."""
    order = np.argsort(owner, kind="stable")
    owner, estimate, term, factor = np.r_[owner[order], -1], estimate[order], term[order], factor[order]
    sums, at, step = np.zeros(estimates**2), np.arange(len(term)), 1
    while len(at := at[owner[at] == owner[at + step]]):
        np.add.at(
            sums, estimate[at] * estimates + estimate[at + step], factor[at] * term[at] * term[at + step]
        )
        step += 1
    table = sums.reshape(estimates, estimates)
    return table + table.T


def covariance(units: Units, influence: Floats) -> tuple[Floats, Floats]:
    """The covariance of some estimates, and each one's degrees of freedom.

    `influence` has a row for each: how far it moves as one more of each cell's mass is added.
    """
    _, first, pattern = np.unique(units.pattern, return_index=True, return_inverse=True)
    order = np.argsort(units.stratum[first], kind="stable")
    sums = np.array([np.bincount(pattern, units.amount * row[units.cell])[order] for row in influence], float)
    estimate, place = np.nonzero(sums)
    own = units[first[order][place]]
    terms = ErrorTerms(estimate, sums[estimate, place], own.pattern, own.times, own.stratum, own.peers)
    return terms.covariance(len(influence)), terms.freedom(len(influence))
