"""A drop in accuracy, whether or not a rule bounds it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np

from fairpipe.fairness.core.metric_registry import METRICS, REGRESSION_METRIC
from fairpipe.fairness.core.policy import Rule
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.monitoring.alarms.checks import RuleCheck
from fairpipe.fairness.monitoring.alarms.episodes import Sentry
from fairpipe.fairness.monitoring.alarms.series import Windowed
from fairpipe.fairness.stats.estimates import Floats, divide

_SURE = 3.0
"""The earlier windows' accuracy is taken to be so many standard errors worse than it looked."""
_SLIGHT, _SLIGHT_ERROR = 0.01, 0.05
"""No drop worth a word: in accuracy, and as a share of a regression's mean error."""
_FEWEST = 100


def accuracy_drop(everyone: Windowed, sentry: Sentry, starts: Sequence[date]) -> Notice | None:
    """The drop that stands. It is a rule's test, with the accuracy of all earlier windows as the bound."""
    regression = everyone.counts.layout.regression
    # Where only the approved get an outcome, accuracy among them can still fall.
    family = everyone.family(METRICS[REGRESSION_METRIC if regression else "accuracy"], filled=False)
    sums, leads = family[0].sums, RuleCheck(Rule(metric="accuracy", min=0), everyone, family, 1).leads
    if regression:
        leads = replace(leads, excess=-leads.excess, fall=leads.rise, rise=leads.fall)
    before = type(sums)(*(np.cumsum(table[:, 0], axis=0) - table[:, 0] for table in sums))
    usual = divide(before.wx, before.w, 0.0)
    error = divide(np.sqrt(before.squares(usual) + divide(before.ww, before.rows, 0.0)), before.w, 0.0)
    slight = _SLIGHT_ERROR * usual if regression else _SLIGHT
    bounds: Floats = (usual if regression else -usual) + _SURE * error + slight
    leads = replace(leads, stake=leads.stake * (before.rows >= _FEWEST))

    start, sentry = 0, sentry.alone()
    while drop := sentry.breach(replace(leads, excess=leads.excess - bounds), start):
        frozen = replace(leads, excess=leads.excess - bounds[drop.since])
        halfway = max(0.0, frozen.one(0, drop.since, drop.window + 1).mean()[0] / 2)
        if not (ended := sentry.recovery(frozen, drop, halfway)):
            now = sums.wx[drop.since : sentry.closed].sum() / sums.w[drop.since : sentry.closed].sum()
            what = "The mean absolute error has risen" if regression else "Accuracy has dropped"
            message = f"{what} from {usual[drop.since, 0]:.3f} to {now:.3f} since {starts[drop.since]}."
            return Notice(code="accuracy_drop", message=message)
        start = ended.window + 1
    return None
