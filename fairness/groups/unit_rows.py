"""Rows with a score each, of which several may be one person's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairpipe.fairness.groups.comparison import Comparison
from fairpipe.fairness.groups.rows import RowSample
from fairpipe.fairness.groups.sample import Statistic
from fairpipe.fairness.stats.design_effects import Extremes, Holdings, Residuals, redrawn
from fairpipe.fairness.stats.estimates import Estimates, Floats, Ints, z_value
from fairpipe.fairness.stats.intervals import affordable
from fairpipe.fairness.stats.permutation import PermutationTest
from fairpipe.fairness.stats.units import Units

_UNMIXED = np.ones(1)


@dataclass(frozen=True, eq=False, kw_only=True)
class UnitRows(RowSample):
    """A `RowSample` whose intervals and test count units, as those of predictions do."""

    units: Mapping[str, Ints]
    """Each score's unit, numbered from 0."""

    @cached_property
    def _group(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def _holdings(self) -> Holdings:
        unit = np.concatenate([self.units[name] for name in self.names])
        ones, zeros = np.ones(len(unit)), np.zeros_like(unit)
        units = Units(unit, np.arange(len(unit)), ones, ones, zeros, ones * (unit.max() + 1))
        return Holdings(units, self._group, zeros, (len(self.sizes), 1))

    def _scatter(self, values: Floats, extremes: Extremes | None = None) -> Residuals:
        ones, means = np.ones(len(values)), np.bincount(self._group, values) / self.sizes
        return Residuals(self._holdings, ones, ones, values - means[self._group], extremes)

    @cached_property
    def _all(self) -> Floats:
        return np.concatenate(list(self.scores.values()))

    @cached_property
    def _of_scores(self) -> Residuals:
        ends = np.array([self.limits or (self._all.min(), self._all.max())])
        return self._scatter(self._all, None if self.events else lambda *_: ends)

    def estimates(self, comparison: Comparison[Statistic]) -> Estimates | None:
        plain = super().estimates(comparison)
        return plain and self._of_scores.widened(plain, _UNMIXED, comparison.compared, _reach(comparison))

    def test(self, comparison: Comparison[Statistic]) -> PermutationTest | None:
        if not (plain := super().estimates(comparison)):
            return None

        def family(z: float) -> list[Estimates]:
            return [self._of_scores.widened(plain, _UNMIXED, comparison.compared, z)]

        settings = comparison.settings
        rng, draws = np.random.default_rng(settings.random_state), affordable(settings.resamples, len(plain))
        return PermutationTest.of(redrawn(family, rng, draws))

    def independent(self, comparison: Comparison[Statistic]) -> list[Floats]:
        """As many evenly spaced scores of each sorted group as it is worth, in its middle or in a tail."""
        below = [(self._all <= cut) * 1.0 for cut in np.quantile(self._all, [0.1, 0.3, 0.5, 0.7, 0.9])]
        scatters = [self._of_scores, *(self._scatter(one) for one in below if not one.all())]
        effects = [one.effects(_UNMIXED, comparison.compared).at(_reach(comparison)) for one in scatters]
        worth = np.ceil(self.sizes[comparison.compared] / np.max(effects, axis=0))
        return [
            own[((np.arange(n) + 0.5) * len(own) / n).astype(int)]
            for own, n in zip(self.among(comparison), worth, strict=True)
        ]


def _reach(comparison: Comparison[Statistic]) -> float:
    """The standard errors that an interval over all pairs of groups needs, at most."""
    groups = int(comparison.compared.sum())
    return z_value(comparison.settings.ci_level, groups * (groups - 1) // 2)
