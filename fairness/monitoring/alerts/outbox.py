"""What people were told of an audit, and the alerts that a target has yet to get."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

from pydantic import BaseModel

from fairpipe.fairness.core.errors import DataError, FairpipeError
from fairpipe.fairness.monitoring.alerts.conditions import Condition
from fairpipe.fairness.monitoring.alerts.feed import Rhythm
from fairpipe.fairness.monitoring.alerts.labels import Progress
from fairpipe.fairness.monitoring.alerts.message import Alert, Occasion, compose
from fairpipe.fairness.monitoring.alerts.news import News, news_of
from fairpipe.fairness.monitoring.declarations import is_url
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.monitoring.watch import Watch

NOTE = "alerts"
_SLACK = timedelta(hours=1)
"""A weekly run ends a little before or after the week is up. It carries the reminder either way."""
Send = Callable[[str, Alert], None]


class AlertError(FairpipeError):
    """An alert that did not arrive."""


class Told(BaseModel):
    """The note that the history keeps. A change of state and its alert are written in one step."""

    troubles: dict[str, Condition] = {}
    at: datetime | None = None
    """When the last alert was made."""
    last: Occasion = Occasion()
    rhythm: Rhythm = Rhythm()
    labels: Progress = Progress()
    turns: dict[str, date] = {}
    """For each of a monitor's alarms, the window of the start or the end that was told last."""
    waiting: dict[str, list[Alert]] = {}
    """For each known target, what it has yet to get, the oldest first."""


class Outbox:
    """One audit's alerts, for the process whose turn it is."""

    def __init__(self, watch: Watch, told: Told, now: datetime) -> None:
        self.watch, self.told, self.now = watch, told, now
        self.targets = {_stored_as(target): target for target in watch.notify}

    def note(
        self, seen: Iterable[Condition], about: Occasion, moved: Sequence[dict[str, Any]] = ()
    ) -> Alert | None:
        """Take in what a run shows, and queue its one alert if that is news."""
        told, news = self.told, news_of(self.told.troubles, seen, self.now)
        told.troubles = {key: one for key, one in news.troubles.items() if one.kind != "missed"}
        told.last, alert = about, None
        if news.begun or news.ended:
            alert, told.at = compose(self.watch.name, news, about, self.now, moved), self.now
            told.waiting = {key: [*told.waiting.get(key, ()), alert] for key in self.targets}
        else:
            self.remind(after_a_run=True)
        self._save()
        return alert

    def remind(self, after_a_run: bool = False) -> None:
        """Queue what stands for every target if that is due, and for a new target at once."""
        told, interval = self.told, timedelta(days=self.watch.remind_days)
        slack = min(_SLACK, interval / 20) * (-1 if after_a_run else 1)
        due = bool(interval and told.at and self.now >= told.at + interval + slack)
        # A target that is behind will learn of it from what it has yet to get.
        who = [key for key in self.targets if key not in told.waiting or (due and not told.waiting[key])]
        if who and any(one.kind != "drift" and not one.doubted for one in told.troubles.values()):
            news = News(standing=tuple(told.troubles.values()))
            reminder = compose(self.watch.name, news, told.last, self.now)
            told.waiting |= {key: [reminder] for key in who}
            told.at = self.now if due else told.at
            self._save()

    def deliver(self, send: Send) -> list[str]:
        """Give each target what it lacks, in order, and say why any did not get it."""
        failures = []
        for key, target in self.targets.items():
            try:
                while queue := self.told.waiting.get(key):
                    send(target, queue[0])
                    del queue[0]
                    self._save()
            except AlertError as error:
                failures.append(f"{error} It is kept, and sent again later.")
        return failures

    def _save(self) -> None:
        History(self.watch.name).keep(NOTE, self.told)


@contextmanager
def outbox(watch: Watch, now: datetime | None = None) -> Iterator[Outbox]:
    history, told = History(watch.name), None
    with history.turn():
        with suppress(DataError):  # To tell of a standing trouble again is better than to fall silent.
            told = history.note(NOTE, Told)
        yield Outbox(watch, told or Told(), now or datetime.now(UTC))


def _stored_as(target: str) -> str:
    """A URL is a secret."""
    return hashlib.sha256(target.encode(errors="replace")).hexdigest() if is_url(target) else target
