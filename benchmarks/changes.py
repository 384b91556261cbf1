"""Coverage of the paired intervals of before-and-after changes: `python -m benchmarks.changes`.

Give a number of runs, and then metrics, to measure those more closely.

Counts are drawn from known chances and run through the code that reports use. True values come from the
chances, by the metrics' definitions.
"""

import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.core.metric_registry import METRICS
from fairpipe.fairness.predictions.changes import changes
from fairpipe.fairness.predictions.counting.counts import Counts, Layout, Pairs
from fairpipe.fairness.predictions.counting.tally import NO_VALUE
from fairpipe.fairness.stats.estimates import Floats

GAP = "demographic_parity_difference"


@dataclass(frozen=True)
class Design:
    """Each model's selection rate runs evenly over the groups, from its first number to its second."""

    sizes: tuple[int, ...]
    baseline: tuple[float, float]
    mitigated: tuple[float, float]
    independent: float = 0.2
    """The share of rows on which the two models decide independently. On the rest they rank alike."""
    strata: int = 1

    def chances(self) -> Floats:
        """By group, stratum, label, baseline decision and mitigated decision."""
        # Positives are selected three times as often as negatives, and later strata more than earlier.
        lift = (1 + 0.1 * (np.arange(self.strata) - (self.strata - 1) / 2))[:, None] * [0.5, 1.5]
        a, b = (
            np.linspace(*ends, len(self.sizes))[:, None, None] * lift
            for ends in (self.baseline, self.mitigated)
        )
        both = self.independent * a * b + (1 - self.independent) * np.minimum(a, b)
        cells = np.stack([1 - a - b + both, b - both, a - both, both], axis=-1).clip(0)
        chances: Floats = cells.reshape(*a.shape, 2, 2) / (2 * self.strata)
        return chances


DESIGNS = {
    "2 × 500, gap 0.2 to 0": Design((500,) * 2, (0.3, 0.5), (0.4, 0.4)),
    "2 × 500, gap 0.2 to 0.1": Design((500,) * 2, (0.3, 0.5), (0.35, 0.45)),
    "2 × 500, no gap in either": Design((500,) * 2, (0.4, 0.4), (0.4, 0.4)),
    "2 × 500, nearly identical models": Design((500,) * 2, (0.3, 0.5), (0.3, 0.492), 0.0),
    "2000 and 40, gap 0.2 to 0": Design((2000, 40), (0.5, 0.3), (0.45, 0.45)),
    "2 × 300, rare, gap 0.04 to 0": Design((300,) * 2, (0.02, 0.06), (0.04, 0.04)),
    "3 × 300 in 4 strata, gap 0.2 to 0": Design((300,) * 3, (0.3, 0.5), (0.4, 0.4), strata=4),
    "6 × 200, gap 0.2 to 0": Design((200,) * 6, (0.3, 0.5), (0.4, 0.4)),
    "6 from 3696 to 30, nearly identical models": Design(
        (3696, 2454, 637, 377, 60, 30), (0.5, 0.3), (0.495, 0.3), 0.01
    ),
    "12 × 100, gap 0.3 to 0": Design((100,) * 12, (0.25, 0.55), (0.4, 0.4)),
    "40 × 100, gap 0.3 to 0 (unpaired)": Design((100,) * 40, (0.25, 0.55), (0.4, 0.4)),
}


def true_values(cells: Floats, sizes: tuple[int, ...]) -> dict[str, float]:
    """One model's metrics, from its chances by group, stratum, label and decision."""
    (tn, fp), (fn, tp) = np.moveaxis(cells, (2, 3), (0, 1))
    selected, right = (tp + fp).sum(axis=1), (tp + tn).sum(axis=1)
    tpr, fpr = (tp / (tp + fn)).mean(axis=1), (fp / (fp + tn)).mean(axis=1)
    return {
        GAP: np.ptp(selected),
        "demographic_parity_ratio": selected.min() / selected.max(),
        "equalized_odds_difference": max(np.ptp(tpr), np.ptp(fpr)),
        "equal_opportunity_difference": np.ptp(tpr),
        "false_positive_rate_difference": np.ptp(fpr),
        "predictive_parity_difference": np.ptp((tp / (tp + fp)).mean(axis=1)),
        "accuracy_parity_difference": np.ptp(right),
        "accuracy": np.average(right, weights=sizes),
        "balanced_accuracy": np.average((tpr + 1 - fpr) / 2, weights=sizes),
    }


def draw(design: Design, rng: np.random.Generator) -> Pairs:
    chances = design.chances()
    n = rng.multinomial(design.sizes, chances.reshape(len(chances), -1)).reshape(chances.shape)
    group, stratum, y, first, second = cells = np.nonzero(n)
    layout = Layout(
        attributes={"group": tuple(map(str, range(len(n))))},
        control="stratum" if design.strata > 1 else None,
        strata=design.strata,
        labelled=True,
        decided=True,
        scored=False,
    )
    blank = np.full(len(y), NO_VALUE)
    counts = Counts(layout, (group,), stratum, y, first, blank, n[cells].astype(float), np.zeros(len(y)))
    return Pairs(counts, replace(counts, p=second))


def simulate(design: Design, runs: int, metrics: Collection[str] = METRICS) -> tuple[dict[str, float], float]:
    """Each metric's coverage, and the mean width for the parity gap."""
    chances, rng = design.chances(), np.random.default_rng(0)
    before, after = (true_values(chances.sum(axis=other), design.sizes) for other in (4, 3))
    held, widths = defaultdict(list), []
    for run in range(runs):
        for row in changes(draw(design, rng), Measurement(resamples=1000, random_state=run), metrics).rows:
            if isinstance(interval := row["change_ci"], tuple):
                metric = str(row["metric"])
                held[metric].append(
                    interval[0] - 1e-12 <= after[metric] - before[metric] <= interval[1] + 1e-12
                )
                widths += [interval[1] - interval[0]] if metric == GAP else []
    return {metric: float(np.mean(hits)) for metric, hits in held.items()}, float(np.mean(widths or np.nan))


def main(runs: str = "200", *metrics: str) -> None:
    for name, design in DESIGNS.items():
        # Many groups cost more, and their intervals are further from the edge.
        coverage, width = simulate(
            design, int(runs) // (1 if len(design.sizes) < 6 else 4), metrics or METRICS
        )
        figures = ", ".join(f"{metric} {share:.3f}" for metric, share in coverage.items())
        print(f"{name}: {figures}; parity gap's width {width:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
