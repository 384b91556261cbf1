"""Whether a recording still answers an audit's prompts, and is young enough."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.results import Notice, Record

_UNKNOWN = datetime.min.replace(tzinfo=UTC)


class Need(Record):
    """Why a recording has to be made again."""

    reason: Literal[
        "not_recorded", "model_changed", "prompts_changed", "too_old", "unfinished", "failed_calls"
    ]
    message: str
    missing: int = 0
    """Requests with no reply at all, which stop a replay."""
    refresh: bool = False
    """Whether the replies that it has are to be replaced too."""
    of_judge: bool = False

    def notice(self, asked: bool = True) -> Notice:
        remedy = "A re-recording was asked for." if asked else "Run `fairpipe record`."
        return Notice(code="recording_stale", message=f"{self.message} {remedy}")


def need_of(endpoint: Endpoint, requests: Sequence[Request], oldest_allowed: datetime | None) -> Need | None:
    """A recording is as old as its oldest reply in use, and one with no date is too old for any limit."""
    recording, wanted = Recording(endpoint), set(requests)
    stored = recording.entries(requests)
    used = [stored[request] for request in wanted if request in stored]
    known = recording.provenance
    undated = known.get("recorded_at") if known.get("format") == "text" else None
    oldest = min((_time(entry.recorded_at or undated) for entry in used), default=None)
    old = oldest_allowed is not None and oldest is not None and oldest < oldest_allowed
    if missing := len(wanted) - len(used):
        message = f"The recording lacks {missing:,} of {len(wanted):,} replies from {endpoint.model}."
        if stored:
            return Need(reason="prompts_changed", message=message, missing=missing, refresh=old)
        other = recording.made_with()
        return Need(
            reason="model_changed" if other else "not_recorded", message=message + other, missing=missing
        )
    if old:
        when = "an unknown date" if oldest == _UNKNOWN else f"{oldest:%Y-%m-%d}"
        return Need(
            reason="too_old", message=f"The replies of {endpoint.model} are from {when}.", refresh=True
        )
    # Replies that wait in the journal to replace good ones are a refresh that stopped short.
    waiting = recording.journal().entries.keys() & wanted
    if any(stored[request].error is None for request in waiting):
        message = f"A new recording of {endpoint.model} was begun and not finished."
        return Need(reason="unfinished", message=message, refresh=True)
    if failed := sum(entry.error is not None for entry in used):
        return Need(reason="failed_calls", message=f"{failed:,} recorded calls to {endpoint.model} failed.")
    return None


def drop_unsaved_before(endpoint: Endpoint, oldest_allowed: datetime) -> None:
    """An unfinished refresh may hold replies of the very model that a new one is to replace."""
    recording = Recording(endpoint)
    with recording.locked():
        journal = recording.journal()
        journal.forget(
            {r for r, entry in journal.entries.items() if _time(entry.recorded_at) < oldest_allowed}
        )


def _time(text: str | None) -> datetime:
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return _UNKNOWN
    return time if time.tzinfo else time.replace(tzinfo=UTC)
