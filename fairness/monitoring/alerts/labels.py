"""Whether a monitor still gets the labels that it needs to judge new windows."""

from datetime import date, timedelta

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Record
from fairpipe.fairness.monitoring.alerts.conditions import LABELS, Condition
from fairpipe.fairness.report.model import Report

_JUDGING = Condition(key=LABELS, kind="pass", message="Windows are being judged on their labels again.")
_LONGEST, _FEWEST_WINDOWS = timedelta(days=35), 3
"""Labels may be delivered once a month, and a window may be longer than that."""


class Progress(Record):
    """How far labels have been judged. It goes by the feed's own clock, so a stopped feed is no stall."""

    judged: date = date.min
    """The latest window that any run has judged."""
    newest: date | None = None
    """The newest window of the first run that got so far."""

    def after(self, report: Report) -> "Progress":
        newest, judged = max((one.start for one in report.windows or ()), default=None), _last_judged(report)
        # A feed that ends earlier than it did is another feed.
        if self.newest and newest and self.newest <= newest and judged <= self.judged:
            return self
        return Progress(judged=judged, newest=newest)

    def is_as_far_as(self, report: Report) -> bool:
        """Whether labels are awaited, and an earlier run judged all the windows that this one does."""
        return bool(report.windows and not report.windows[-1].labels_in and self.after(report) == self)

    def condition(self, report: Report) -> Condition:
        newest = self.newest or date.max
        later = [one for one in report.windows or () if one.start > newest]
        waiting = {one.metric for window in later for one in window.metrics if one.reason == "labels_pending"}
        if not waiting or len(later) < _FEWEST_WINDOWS or later[-1].start - newest <= _LONGEST:
            return _JUDGING
        which = f"No window after {self.judged}" if self.judged > date.min else "No window"
        message = (
            f"{which} can be judged on {listed(sorted(waiting))}, so a breach would raise no alarm. "
            "Too few labels are coming in: check their source."
        )
        return Condition(key=LABELS, kind="inconclusive", message=message, dated=True)


def _last_judged(report: Report) -> date:
    return max((one.start for one in report.windows or () if one.labels_in), default=date.min)
