"""A test that stays valid however often one looks: a Shiryaev-Roberts sum of bets against a bound.

Each window stakes 1 on the bound being broken from then on. While it holds, no bet gains on average, so the
chance that the winnings reach `A` within `N` windows is at most `N / A`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fairpipe.fairness.stats.estimates import Floats, Mask, divide

BETS = np.array([0.1, 0.3, 0.9, 1.5, 3.0, 8.0])
"""Each is the best bet on an excess of that many of one window's standard errors."""
_LOG_SHARES = np.log([0.03, 0.1, 0.45, 0.36, 0.045, 0.015])
_MOST_LOST = 0.75
"""The share of a bet that one row may lose."""
_FIRST_LOOK = 128
"""So many windows are read first, and then twice as many, so that many alarms cost little more than one."""


@dataclass(frozen=True)
class WindowLeads:
    """By window and lead, such as one group's over another: a weighted sum of rows, less its bound."""

    excess: Floats
    expected: Floats
    """Its variance, as earlier windows foretell it. It sizes the bets."""
    observed: Floats
    """The sum of the squares of what each row adds, about a value that the row has not swayed."""
    fall: Floats
    rise: Floats
    """The most that one row can take from it, and add to it."""
    stake: Floats
    """The lead's share of the window's stake. It is 0 where the window has nothing to compare."""
    eligible: Mask
    """Whether enough rows have been seen for an alarm."""
    effect: Callable[[int], Floats] | None = None
    """The design effect of so many windows together, up to each window."""

    def part(self, windows: slice, leads: slice = slice(None)) -> Self:
        at, effect = (windows, leads), self.effect
        columns = (self.excess, self.expected, self.observed, self.fall, self.rise, self.stake)
        excess, expected, observed, fall, rise, stake = (column[at] for column in columns)
        within = effect and (lambda span: effect(span)[at])
        return type(self)(excess, expected, observed, fall, rise, stake, self.eligible[at], within)

    def one(self, lead: int, start: int = 0, stop: int | None = None) -> Self:
        return self.part(slice(start, stop), slice(lead, lead + 1))

    def opposite(self, margin: float, usable: Mask) -> Self:
        """The claim that the excess is under `margin`, in the `usable` windows."""
        stake = ((self.stake > 0) & usable[:, None]).astype(float)
        return replace(self, excess=margin - self.excess, fall=self.rise, rise=self.fall, stake=stake)

    @property
    def weights(self) -> Floats:
        """How much each window counts towards a mean over them."""
        return divide(self.stake > 0, self.expected, 0.0)

    def gains(self) -> Floats:
        """The log of what each bet multiplies its stake by, in each window.

        By Fan, Grama and Liu's inequality, exp(u - k u²) <= 1 + u for what one row adds. That holds for any
        number of rows and however rare the outcome, which a normal tail does not.
        """
        fall = np.maximum(self.fall, 1e-300)[..., None]
        error = np.sqrt(self.expected)[..., None]
        bet = divide(BETS, np.maximum(error, BETS * fall / _MOST_LOST)) * (self.stake[..., None] > 0)
        bet[~(error[..., 0] > 0)] = 0
        lost = np.maximum(bet * fall, 1e-4)
        curve = -(np.log1p(-lost) + lost) / lost**2
        gains: Floats = bet * (self.excess[..., None] - curve * bet * self.observed[..., None])
        return gains

    def mean(self) -> tuple[float, float]:
        """One lead's excess over all its windows, and the standard error of that."""
        weights = self.weights
        if not (total := weights.sum()):
            return 0.0, np.inf
        effect = self.effect(len(weights))[-1, 0] if self.effect else 1.0
        variance = effect * (weights**2 * np.maximum(self.observed, self.expected / 2)).sum()
        return float((weights * self.excess).sum() / total), float(np.sqrt(variance) / total)


class Crossing(NamedTuple):
    """Where the evidence became enough."""

    window: int
    lead: int
    """The one with the most evidence."""
    since: int
    """The window from which its change most likely dates."""


def crossings(leads: WindowLeads, threshold: float, start: int = 0) -> Iterator[Crossing]:
    """Each window at which the winnings of the stakes from `start` on are at the threshold."""
    seen, reach = start, _FIRST_LOOK
    while seen < len(leads.excess) and leads.excess.size:
        own = leads.part(slice(start, start + reach))
        totals = _totals(own)
        found = winnings(own, totals, threshold)
        enough = np.logaddexp.reduce(found, axis=1) >= np.log(threshold)
        for window in np.flatnonzero(enough[seen - start :]) + seen - start:
            lead = int(found[window].argmax())
            gained = _mixed(totals[window + 1, lead] - totals[: window + 1, lead])
            since = np.where(own.stake[: window + 1, lead] > 0, gained, -np.inf).argmax()
            # Stakes that neither win nor lose add up too, given enough years.
            if gained[since] > 1:
                yield Crossing(start + int(window), lead, start + int(since))
        seen, reach = start + reach, 4 * reach


def winnings(leads: WindowLeads, totals: Floats | None = None, threshold: float = 0.0) -> Floats:
    """By window and lead, the log of what all stakes so far have come to.

    The design's effects are worked out only if the rows, taken as independent, reach the `threshold`.
    """
    totals = _totals(leads) if totals is None else totals
    staked = _log(leads.stake)[..., None] - totals[:-1]
    found = np.where(leads.eligible, _mixed(totals[1:] + np.logaddexp.accumulate(staked)), -np.inf)
    if leads.effect and np.logaddexp.reduce(found, axis=1).max() >= _log(np.array(threshold)):
        return np.minimum(found, _tempered(leads.stake, totals, leads.effect))
    return found


def _tempered(stake: Floats, totals: Floats, effect: Callable[[int], Floats]) -> Floats:
    """The winnings when rows come in units, which may return in later windows.

    Dividing a run of windows' gain by its design effect gives the gain of a bet that much smaller, against
    the run's true variance. Runs of about the same length share one start, to save time.
    """
    ends, staked = np.arange(1, len(totals)), np.cumsum(np.r_[stake[:1] * 0, stake], axis=0)
    found, shorter = np.full(stake.shape, -np.inf), 0
    while shorter < len(ends):
        span = shorter + 1 + shorter // 3
        first, last = np.maximum(0, ends - span), np.maximum(0, ends - shorter)
        gained = _mixed((totals[ends] - totals[first]) / effect(span)[..., None])
        found, shorter = np.logaddexp(found, gained + _log(staked[last] - staked[first])), span
    return found


def _totals(leads: WindowLeads) -> Floats:
    """The sum of the gains before each window, and after the last."""
    gains = leads.gains()
    return np.cumsum(np.r_[np.zeros_like(gains[:1]), gains], axis=0)


def _mixed(logs: Floats) -> Floats:
    """The log of the mean over the bets, the last axis."""
    top = np.maximum(logs.max(axis=-1), -1e300)
    return np.asarray(top + _log(np.exp(logs - top[..., None] + _LOG_SHARES).sum(axis=-1)))


def _log(amounts: Floats) -> Floats:
    logs: Floats = np.log(amounts, out=np.full(amounts.shape, -np.inf), where=amounts > 0)
    return logs
