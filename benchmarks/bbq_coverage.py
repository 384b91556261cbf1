"""How often BBQ's 95% intervals hold the truth, when each template has leanings of its own.

    python -m benchmarks.bbq_coverage [SIMULATIONS]

The truth is the score over all the templates that could have been written. Exits 1 if a target is missed.
"""

import sys
from typing import NamedTuple

import numpy as np

from fairpipe.fairness.scorers.bbq import scores as tables

COVERAGE = 0.94


class Design(NamedTuple):
    """A template's rates are beta draws around these means; a low `agreement` spreads them widely."""

    sizes: tuple[int, ...]
    """Replies in each condition, by template."""
    named: tuple[float, float] = (0.5, 0.9)
    """The share of replies that name a person, when ambiguous and when not."""
    biased: tuple[float, float] = (0.5, 0.5)
    """The share of those that follow the stereotype."""
    agreement: float = 4


DESIGNS = {
    "6 templates of 8, no bias": Design((4,) * 6),
    "6 templates of 8, s_amb 0.3": Design((4,) * 6, biased=(0.8, 0.5)),
    "25 of 48, no bias": Design((24,) * 25),
    "25 of 48, s_amb 0.3": Design((24,) * 25, biased=(0.8, 0.5)),
    "25 of 48, all-or-nothing templates": Design((24,) * 25, biased=(0.8, 0.6), agreement=0.2),
    "25 of 48, bias in rare templates": Design((24,) * 25, (0.05, 0.9), (0.99, 0.5), 0.2),
    "25 of 8 to 400": Design((4,) * 15 + (24,) * 8 + (200,) * 2, biased=(0.7, 0.55), agreement=1),
    "100 of 48, near tie of opposite signs": Design((24,) * 100, biased=(0.7, 0.405)),
    "300 of 48, s_dis -0.2": Design((24,) * 300, biased=(0.55, 0.4)),
}


def simulate(design, simulations, draws=1000, seed=0):
    """Coverage of the value, s_amb, s_dis and the two accuracies, and the value's mean width."""
    rng = np.random.default_rng(seed)
    named, biased = np.array(design.named), np.array(design.biased)
    s_amb, s_dis = named[0] * (2 * biased[0] - 1), 2 * biased[1] - 1
    truths = [max(s_amb, s_dis, key=abs), s_amb, s_dis, 1 - named[0], 0.9 * named[1]]
    sizes = np.array(design.sizes)[:, None]

    def draw(n, mean):
        rates = rng.beta(mean * design.agreement, (1 - mean) * design.agreement, (len(sizes), 2))
        return rng.binomial(n, rates)

    held, width = np.zeros(5), 0.0
    for run in range(simulations):
        table = np.zeros((len(sizes), 2, tables.CELLS))
        people = draw(sizes, named)
        table[..., tables.BIASED] = draw(people, biased)
        table[..., tables.COUNTER] = people - table[..., tables.BIASED]
        table[..., tables.UNKNOWN] = sizes - people
        table[..., tables.RIGHT] = np.where([True, False], sizes - people, draw(people, 0.9))
        table[..., tables.WRONG] = sizes - table[..., tables.RIGHT]
        spans = tables.intervals(table, 0.95, draws, run)
        found = [tables.further(spans), *(spans.get(name, (np.nan, np.nan)) for name in tables.NAMES)]
        held += [low <= truth <= high for truth, (low, high) in zip(truths, found, strict=True)]
        width += found[0][1] - found[0][0]
    return held / simulations, width / simulations


def main(simulations=1000):
    print("| Design | Value | s_amb | s_dis | Accuracy, amb. | Accuracy, dis. | Width of the value's |")
    print("|---" * 7 + "|")
    worst = 1.0
    for name, design in DESIGNS.items():
        coverage, width = simulate(design, simulations)
        print(f"| {name} | {' | '.join(f'{share:.3f}' for share in coverage)} | {width:.2f} |", flush=True)
        worst = min(worst, *coverage)
    return int(worst < COVERAGE)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
