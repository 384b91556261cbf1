"""Coverage of the paired intervals under a sampling design: `python -m benchmarks.changes_by_design`.

Give a number of runs, and then metrics, to measure those more closely.

Rows are drawn for people or for a survey's clusters, and run through the code that a model audit uses. The
true values are those of two million rows drawn alike, by the metrics' definitions.
"""

import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from benchmarks.changes import GAP, true_values
from fairpipe.fairness.core.config import NO_UNIT, Grouping, Measurement
from fairpipe.fairness.predictions.changes import changes
from fairpipe.fairness.predictions.columns import ROW, SURVEY_WEIGHT, UNIT, Y_PRED, Y_TRUE
from fairpipe.fairness.training.held_out import count_jointly

METRICS = (GAP, "demographic_parity_ratio", "equalized_odds_difference", "accuracy")


@dataclass(frozen=True)
class Sample:
    """Two groups, of which the baseline favours one, and the mitigated model less so."""

    units: int
    rows: int = 10
    """In the average unit."""
    alike: float = 0.8
    """The share of a score's variance that is its unit's."""
    skewed: bool = False
    surveyed: bool = False
    """Whether units hold both groups, and those with the outcome were sampled three times as often."""

    def draw(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sizes = rng.geometric(1 / self.rows, self.units) if self.skewed else self.rows
        unit = np.repeat(np.arange(self.units), sizes)
        group = rng.integers(0, 2, len(unit)) if self.surveyed else unit % 2
        own, shared = rng.normal(size=(3, len(unit))), rng.normal(size=(3, self.units))[:, unit]
        merit, luck, shift = np.sqrt(self.alike) * shared + np.sqrt(1 - self.alike) * own
        y = merit + luck > 0
        weight = np.where(y, 1, 3) * rng.lognormal(0, 0.5, len(y)) if self.surveyed else np.ones(len(y))
        before, after = merit + 0.6 * group > 0.3, merit + 0.5 * shift + 0.3 * group > 0.15
        return {"unit": unit, "group": group, "y": y, "before": before, "after": after, "weight": weight}

    @cached_property
    def true_changes(self) -> dict[str, float]:
        rows = replace(self, units=2_000_000, rows=1).draw(np.random.default_rng(1))
        found = []
        for model in ("before", "after"):
            cells = np.bincount(4 * rows["group"] + 2 * rows["y"] + rows[model], rows["weight"]).reshape(
                2, 1, 2, 2
            )
            sizes = cells.sum(axis=(1, 2, 3), keepdims=True)
            found.append(true_values(cells / sizes, tuple(sizes.ravel())))
        return {metric: found[1][metric] - value for metric, value in found[0].items()}


SAMPLES = {
    "10 people × 100 rows": Sample(10, 100),
    "40 people, skewed": Sample(40, 25, skewed=True),
    "200 people × 10": Sample(200),
    "200 people, skewed": Sample(200, skewed=True),
    "1,000 people, skewed": Sample(1000, 5, skewed=True),
    "Survey, 6 clusters × 250": Sample(6, 250, 0.05, surveyed=True),
    "Survey, 60 clusters × 50": Sample(60, 50, 0.1, surveyed=True),
    "Survey, 2,000 rows": Sample(2000, 1, surveyed=True),
}


def simulate(
    sample: Sample, runs: int, metrics: Collection[str] = METRICS, *, by_row: bool = False
) -> tuple[dict[str, float], float]:
    """Each metric's coverage, and the mean width for the parity gap. `by_row` ignores the units."""
    true, rng = sample.true_changes, np.random.default_rng(0)
    held, widths = defaultdict(list), []
    grouping = Grouping(sensitive=["group"], unit=NO_UNIT if by_row else "unit")
    for run in range(runs):
        rows = sample.draw(rng)
        columns = {"group": rows["group"], ROW: np.arange(len(rows["y"])), Y_TRUE: rows["y"].astype("i1")}
        columns |= {} if by_row or sample.rows == 1 else {UNIT: rows["unit"]}
        columns |= {SURVEY_WEIGHT: rows["weight"]} if sample.surveyed else {}
        first, second = (pa.table(columns | {Y_PRED: rows[one].astype("i1")}) for one in ("before", "after"))
        settings = Measurement(min_group_size=1, resamples=1000, random_state=run)
        for row in changes(count_jointly(first, second, grouping), settings, metrics).rows:
            if isinstance(interval := row["change_ci"], tuple):
                metric = str(row["metric"])
                held[metric].append(interval[0] <= true[metric] <= interval[1])
                widths += [interval[1] - interval[0]] if metric == GAP else []
    return {metric: float(np.mean(hits)) for metric, hits in held.items()}, float(np.mean(widths))


def main(runs: str = "200", *metrics: str) -> None:
    for name, sample in SAMPLES.items():
        coverage, width = simulate(sample, int(runs), metrics or METRICS)
        figures = ", ".join(f"{metric} {share:.3f}" for metric, share in coverage.items())
        by_row = simulate(sample, int(runs) // 5, [GAP], by_row=True)[0][GAP]
        print(f"{name}: {figures}; parity gap's width {width:.3f}, and by row {by_row:.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
