"""How a model's gaps change with its cut-off, from the counts of its scores."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.core.metric_registry import METRICS
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.predictions.compared_groups import ComparedGroups
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.tally import NO_VALUE
from fairpipe.fairness.predictions.metrics import compute
from fairpipe.fairness.report.model import Section

_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def is_cut(counts: Counts) -> bool:
    """Whether the decisions are one cut of scores that allow others. Group thresholds are not."""
    if counts.layout.classes or (counts.rank == NO_VALUE).any() or np.ptp(counts.rank // 2) == 0:
        return False
    selected, others = counts.rank[counts.p == 1], counts.rank[counts.p != 1]
    return not (len(selected) and len(others)) or bool(selected.min() >= others.max())


def cut_at(counts: Counts, share: float) -> tuple[Counts, float]:
    """The counts if this share were selected, as nearly as ties allow, and the last score selected."""
    place = np.unique(counts.rank, return_inverse=True)[1]
    above = 1 - np.bincount(place, counts.mass).cumsum()[:-1] / counts.mass.sum()
    last = int(np.argmin(np.abs(above - share))) + 1
    cut = counts.folded((place >= last).astype(np.int64), np.ones(len(place), bool))
    cut = cut.noting(scored=False, doubts=(), baseline_rate=None)
    return cut, float(counts.total[place == last].sum() / counts.n[place == last].sum())


def gaps(counts: Counts, metrics: Sequence[str], settings: Measurement) -> Iterator[MetricResult]:
    """Those of the metrics that have a value, for each attribute and their intersection."""
    for partition in counts.partitions():
        groups = ComparedGroups(counts, partition, settings.model_copy(update={"p_values": False}))
        results = (compute(METRICS[name], groups) for name in metrics)
        yield from (result for result in results if result.status == "ready")


def curve(models: Mapping[str, Counts], metrics: Sequence[str], settings: Measurement) -> Section | None:
    """Each gap at each of several cut-offs, for the models that have one."""
    rows, estimates = [], settings.model_copy(update={"resamples": 1})
    for model, counts in models.items():
        in_use = counts.selection_rate
        shares = [*_SHARES, *[in_use] * (0 < in_use < 1)] if is_cut(counts) else []
        cuts = {cut.selection_rate: (cut, score) for cut, score in (cut_at(counts, s) for s in shares)}
        for selected, (cut, score) in sorted(cuts.items()):
            rows += [
                {
                    **result.model_dump(include={"metric", "attribute"}),
                    "model": model or None,
                    "selected": selected,
                    # Rounded, or it would be one person's score.
                    "cutoff": float(f"{1 - score if settings.lower_is_better else score:.3g}"),
                    "gap": result.value,
                    "in_use": abs(selected - in_use) < 1e-12,
                }
                for result in gaps(cut, metrics, estimates)
            ]
    if not rows:
        return None
    note = "Any gap shrinks as more people get the same decision, so a verdict holds only at its cut-off."
    rows.sort(key=lambda row: (row["metric"], row["attribute"]))
    return Section(key="cutoffs", title="The gap at other cut-offs", note=note, rows=tuple(rows))
