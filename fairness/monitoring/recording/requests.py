"""Requests to record an LLM audit's replies again."""

import math
import time
from datetime import UTC, datetime

from fairpipe.fairness.monitoring.history.store import REQUEST, History, RecordingRequest
from fairpipe.fairness.monitoring.watch import Watch


def note_request(watch: Watch, asked_at: datetime) -> None:
    # A reply's time is kept to the second, so the request counts from the next whole one.
    due = math.ceil(min(asked_at.timestamp(), time.time()))
    time.sleep(max(0, due - time.time()))
    History(watch.name).keep(REQUEST, RecordingRequest(due=max(due, _requested(watch))))


def close_request(watch: Watch) -> None:
    History(watch.name).keep(REQUEST, None)


def oldest_allowed(watch: Watch) -> datetime | None:
    """Replies from before this time are to be replaced."""
    aged = time.time() - watch.max_age_days * 86_400 if watch.max_age_days else 0
    return datetime.fromtimestamp(limit, UTC) if (limit := max(aged, _requested(watch))) else None


def _requested(watch: Watch) -> int:
    request = History(watch.name).note(REQUEST, RecordingRequest)
    return request.due if request else 0
