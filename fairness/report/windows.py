"""What a monitor adds to a report: its windows and its alarms."""

from datetime import date

from fairpipe.fairness.core.results import Interval, MetricResult, Record


class Window(Record):
    """A day, week, month, quarter or year of rows."""

    start: date
    n: int
    labelled: int
    """The rows whose true outcome is in."""
    metrics: tuple[MetricResult, ...] = ()


class Alarm(Record):
    """Evidence, over one window or several, that a rule is broken."""

    window: date
    """The start of the window that raised it."""
    metric: str
    attribute: str | None
    since: date
    """The start of the first window of that evidence."""
    ended: date | None = None
    """The start of the window that showed the rule met again."""
    groups: tuple[str, ...] = ()
    value: float | None = None
    ci: Interval | None = None
    bound: float | None = None
