"""Whether the table of an audit with no time column is still being fed."""

from datetime import datetime, timedelta
from itertools import pairwise

from fairpipe.fairness.core.results import Record
from fairpipe.fairness.monitoring.alerts.conditions import FEED, Condition

FLOWING = Condition(key=FEED, kind="pass", message="New data is arriving again.")
_KEPT, _LEAST, _PATIENCE = 100, 4, 2.5


class Rhythm(Record):
    """When runs found new data. A table that has never been fed regularly cannot stop."""

    digest: str | None = None
    changes: tuple[datetime, ...] = ()
    idle_runs: int = 0

    def after(self, digest: str, now: datetime) -> "Rhythm":
        if digest == self.digest:
            return self.model_copy(update={"idle_runs": self.idle_runs + 1})
        return Rhythm(digest=digest, changes=(*self.changes, now)[-_KEPT:])

    def condition(self, now: datetime) -> Condition:
        if len(self.changes) < _LEAST or self.idle_runs < 2 or now - self.changes[-1] <= self._longest_wait():
            return FLOWING
        message = f"The feed has stopped: {self.idle_runs + 1} runs in a row have read the same data."
        return Condition(key=FEED, kind="feed", message=message, since=self.changes[-1])

    def _longest_wait(self) -> timedelta:
        # The second longest, so that weekends set the pace and one outage does not.
        return _PATIENCE * sorted(later - earlier for earlier, later in pairwise(self.changes))[-2]
