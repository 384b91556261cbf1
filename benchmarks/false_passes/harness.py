"""What a spoiling is. Each module beside this one lists its own as `SPOILINGS`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairpipe.fairness.core.errors import FairpipeError

MOST_FALSE_PASSES = 0.05
LEAST_FAIR_PASSES = 0.90


@dataclass(frozen=True)
class Spoiling:
    """One way for evidence to be poor."""

    name: str
    """What is wrong with the evidence, in a few plain words."""
    metric: str
    """The metric that is meant to see the planted gap."""
    verdict: Callable[[np.random.Generator, bool], str]
    """The default gate's status for a simulated system. The flag plants a gap of three times the bound."""
    harmless: bool = False
    """Whether the data is ample and only untidy, so that a fair system must still pass."""
    cost: int = 1
    """A slow spoiling is simulated this many times less often."""

    def pass_rate(self, unfair: bool, simulations: int) -> float:
        """The share of seeded simulations that pass. A refusal of the input is no pass."""
        passed = 0
        for seed in range(simulations):
            try:
                passed += self.verdict(np.random.default_rng([seed, unfair]), unfair) == "pass"
            except FairpipeError:
                if self.harmless:
                    raise
        return passed / simulations
