"""The search for the most accurate decisions within a `Goal`.

A model is told each cell's gain from being selected: +1 or −1 by its label (at a cut-off of 0.5), shifted by
the price of each bound that the cell bears on. Real fits are dear, so the prices are found on a stand-in,
which takes a model to select the rows whose expected gain is positive. Each real fit then corrects its rates.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog, minimize
from scipy.special import expit

from fairpipe.fairness.core.metric_registry import CONDITIONS
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.training.mitigation.goal import Goal

_SMOOTHING = 0.01
_SOFTNESS = 1e-3
"""Makes a bound's price finite even when no model can meet it."""
_AIM_INSIDE = 0.04
"""As a share of a bound's room, so that a near miss still meets it."""
_WORTH_A_FIT = 0.001
"""In accuracy."""


@dataclass(frozen=True, eq=False)
class Trial:
    gains: Floats
    selected: Floats
    worth: float
    excess: float
    """How far it is beyond its worst bound, margin included, as a share of that bound's room."""
    useful: bool


class GoalSearch:
    """`decide` fits a model to the cells' gains and returns its decisions on the training rows.

    `membership` has, for a sample of those rows, the chance of each cell as far as a model can tell.
    """

    def __init__(
        self, goal: Goal, decide: Callable[[Floats], Any], membership: Callable[[], Floats], margin: float
    ) -> None:
        self.goal, self._decide = goal, decide
        decisions = decide(goal.gains)
        baseline, effect = goal.selected(decisions), goal.sampling.effect(decisions)
        self.bounds, self._baseline = goal.bounds(baseline, margin, effect), baseline
        self.trials = [self._judged(goal.gains, baseline)]
        if self.trials[0].excess > 0:
            self._chances = membership()
            self._prices = np.zeros(len(self.bounds.limits))
            self._run()

    @property
    def chosen(self) -> Trial:
        """The most accurate useful model within the bounds, or else the nearest."""
        useful = [trial for trial in self.trials if trial.useful] or self.trials[:1]
        nearest = min(useful, key=lambda trial: (max(trial.excess, 0), -trial.worth))
        if any(self.goal.holds(trial.selected) for trial in useful):
            return nearest
        # No accuracy is given up for being nearer by less than the noise, when the policy is missed anyway.
        slack = nearest.excess + self.bounds.noise if nearest.excess > 0 else 0
        near = [trial for trial in useful if trial.excess <= slack]
        return max(near, key=lambda trial: trial.worth)

    def _run(self) -> None:
        target = self.bounds.limits - _AIM_INSIDE * self.bounds.room
        start = np.maximum(self.bounds.rows @ self.trials[0].selected, target)
        # Going by steps keeps the stand-in's correction fresh, and traces the frontier.
        for part in (0.4, 0.8, 1.0):
            self._try(self._priced(self.trials[-1], start + part * (target - start)))
        for turn in range(min(40, 12 + 2 * len(self.goal.n))):
            if not self._refined(target, turn):
                return

    def _refined(self, target: Floats, turn: int) -> bool:
        """Fit one more model, unless no better one is in sight."""
        gains, worth = self._blend(target)
        if self.chosen.excess <= 0 and worth - self.chosen.worth < _WORTH_A_FIT:
            return False
        nearest = sorted(self.trials, key=lambda trial: trial.excess)
        moves: list[Callable[[], bool]] = [
            lambda: gains is not None and self._try(gains),
            lambda: self._try(self._priced(nearest[0], target)),
            lambda: self._try(self._priced(self.trials[-1], target)),
            lambda: self._try((nearest[0].gains + self.trials[-1].gains) / 2),
        ]
        # Each move has its turn to go first. One that leads to a model already tried passes.
        return any(move() for move in moves[turn % 4 :] + moves[: turn % 4])

    def _try(self, gains: Floats) -> bool:
        if any(np.allclose(gains, trial.gains, rtol=1e-4, atol=1e-4) for trial in self.trials):
            return False
        self.trials.append(self._judged(gains, self.goal.selected(self._decide(gains))))
        return True

    def _judged(self, gains: Floats, selected: Floats) -> Trial:
        excess = (self.bounds.rows @ selected - self.bounds.limits) / self.bounds.room
        useful = self.goal.useful(selected, self._baseline)
        return Trial(gains, selected, self.goal.worth(selected), float(excess.max()), useful)

    def _expected(self, gains: Floats) -> tuple[float, Floats]:
        """The stand-in's mean gain, and its cells' selection rates."""
        scores = self._chances @ gains / _SMOOTHING
        rates = expit(scores) @ self._chances / len(scores) / self.goal.share
        return float(np.logaddexp(0, scores).mean() * _SMOOTHING), rates

    def _priced(self, known: Trial, limits: Floats) -> Floats:
        """The gains at which the stand-in, corrected by a real fit, just meets the limits."""
        rows, goal = self.bounds.rows, self.goal
        limits = limits - rows @ (known.selected - self._expected(known.gains)[1])

        def dual(prices: Floats) -> tuple[float, Floats]:
            gain, rates = self._expected(goal.gains - rows.T @ prices / goal.share)
            slope = limits - rows @ rates + _SOFTNESS * prices
            return gain + float(prices @ (limits + _SOFTNESS * prices / 2)), slope

        positive = [(0, None)] * len(limits)
        options = {"maxiter": 200, "ftol": 1e-10, "gtol": 1e-4}
        self._prices = minimize(dual, self._prices, jac=True, bounds=positive, options=options).x
        return np.asarray(goal.gains - rows.T @ self._prices / goal.share)

    def _blend(self, limits: Floats) -> tuple[Floats | None, float]:
        """The best mix of the models so far that meets the limits: its gains, and its worth."""
        rates = np.array([trial.selected for trial in self.trials]).T
        loss = [-trial.worth for trial in self.trials]
        mix = linprog(loss, sparse.csr_array(self.bounds.rows @ rates), limits, [np.ones(len(loss))], [1])
        if not mix.success:
            return None, -np.inf
        return mix.x @ np.array([trial.gains for trial in self.trials]), -mix.fun

    def findings(self) -> Report:
        """The frontier, and what the reader must know of the choice."""
        goal, chosen, rule = self.goal, self.chosen, self.goal.families[0].rule
        rows = tuple(
            {
                "model": f"trial {number}" if number else "unweighted",
                "gap": goal.gap(trial.selected),
                "accuracy": goal.accuracy(trial.selected),
                "selected": float(goal.share @ trial.selected),
                "meets_policy": trial.useful and goal.holds(trial.selected),
                "chosen": trial is chosen,
            }
            for number, trial in enumerate(self.trials)
            if trial in self._shown()
        )
        note = (
            f"Each model is measured on the training rows, and its gap is {rule.metric}. The choice is the "
            "most accurate model that meets the policy with a margin for sampling error, or else the "
            "nearest."
        )
        bound = rule.min if rule.max is None else rule.max
        return Report(
            sections=(Section(key="frontier", title="Accuracy and fairness", note=note, rows=rows),),
            warnings=tuple(self._notices()),
            provenance={"tuning": {"metric": rule.metric, "bound": bound, "fits": len(self.trials)}},
        )

    def _shown(self) -> list[Trial]:
        """The baseline, the choice, the three nearest, and every model that no other beats on both counts."""
        nearest = sorted(self.trials, key=lambda trial: trial.excess)
        unbeaten = [t for i, t in enumerate(nearest) if all(t.worth > other.worth for other in nearest[:i])]
        return [self.trials[0], self.chosen, *nearest[:3], *unbeaten]

    def _notices(self) -> list[Notice]:
        goal, chosen, notices = self.goal, self.chosen, []
        if not (chosen.useful and goal.holds(chosen.selected)):
            message = (
                f"None of the {len(self.trials)} models tried meets the policy on the training rows while "
                "still telling the outcomes apart. The nearest was kept: its "
                f"{goal.families[0].rule.metric} is {goal.gap(chosen.selected):.3f}, at an accuracy of "
                f"{goal.accuracy(chosen.selected):.3f}. Other features, another estimator or coarser groups "
                "may do better."
            )
            notices.append(Notice(code="policy_not_met", message=message))
        elif chosen.excess > 0 or self.bounds.short_of_margin:
            message = (
                "The model meets the policy on the training rows, but with less margin than sampling error "
                "calls for, so the held-out rows may fail it by chance. More rows of the smaller groups "
                "would help."
            )
            notices.append(Notice(code="thin_margin", message=message))
        aimed_at = {*CONDITIONS, "accuracy", "balanced_accuracy"}
        if others := {rule.metric for rule in goal.aim.policy.rules} - aimed_at:
            message = f"The search did not aim at {', '.join(sorted(others))}. The gate still judges that."
            notices.append(Notice(code="rules_not_tuned", message=message))
        return notices
