"""When the audits are to run, and what their scheduler is doing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from fairpipe.fairness.monitoring.history.setup import Setup

Schedule = Callable[[datetime], datetime | None]
"""Gives the first time that it is due after a moment."""
_LEAST_GRACE, _MOST_GRACE = timedelta(minutes=2), timedelta(hours=1)
_WHILE_RUNNING = timedelta(hours=6)


@dataclass(frozen=True)
class Plan:
    """One declared audit."""

    name: str
    schedules: Sequence[Schedule] = ()
    zone: ZoneInfo = ZoneInfo("UTC")  # noqa: RUF009
    paused: bool = False
    deployed: bool | None = None
    """None if the scheduler could not be asked."""
    deployment: str | None = None
    """Its id in Prefect."""
    activity: Literal["waiting", "running"] | None = None
    setup: Setup | None = None
    """What its next run would be asked to do."""

    def due_after(self, moment: datetime) -> datetime | None:
        return min(filter(None, (schedule(moment) for schedule in self.schedules)), default=None)

    def missed(self, last: datetime, now: datetime) -> datetime | None:
        """The first time since the last run that should have given a result by now, and has not."""
        if not (due := self.due_after(last)) or due > now:
            return None
        interval = following - due if (following := self.due_after(due)) else _MOST_GRACE
        grace = (
            _WHILE_RUNNING if self.activity == "running" else min(max(interval, _LEAST_GRACE), _MOST_GRACE)
        )
        return due if now > due + grace else None


@dataclass(frozen=True)
class Plans:
    audits: Sequence[Plan]
    problems: Sequence[str] = ()
    """What keeps the list from being known to be whole and current."""
