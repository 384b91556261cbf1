"""Counting for a monitor: by window, and no more than its policy needs."""

from fairpipe.fairness.core.config import Grouping, Predictions, Windowing
from fairpipe.fairness.core.metric_registry import METRICS
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.settings import Names
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.scan import Scanner, scan_whole
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.quantities import DECISION_RATES


def count_by_window(
    table: Table,
    predictions: Predictions,
    grouping: Grouping,
    windowing: Windowing,
    policy: Policy,
    positive_label: Names | None = None,
    *,
    lower_is_better: bool = False,
    scanner: Scanner = scan_whole,
) -> Counts:
    """Scores multiply each window's cells by hundreds, so they are kept only for a rule that needs them."""
    decided = predictions.y_pred or predictions.selects
    unused = decided and all(of_decisions(rule.metric) for rule in policy.rules)
    if unused and predictions.y_pred:
        predictions = predictions.model_copy(update={"score": None})
    return count(
        table,
        predictions,
        grouping,
        positive_label,
        lower_is_better=lower_is_better,
        scores_are="unused" if unused else None,
        windowing=windowing,
        scanner=scanner,
    )


def of_decisions(metric: str) -> bool:
    return METRICS[metric].quantities[0] in DECISION_RATES
