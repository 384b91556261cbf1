"""What a deployed audit does besides auditing."""

from pathlib import Path

from pydantic import Field

from fairpipe.fairness.core.settings import Settings

AUDIT_NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$"

DRIFTED = "fairpipe.audit.drifted"
NOT_PASSED = "fairpipe.audit.not-passed"
NO_VERDICT = "fairpipe.audit.no-verdict"
MISSED = "fairpipe.audit.missed"
ACCURACY_DROPPED = "fairpipe.audit.accuracy-dropped"
FEED_STOPPED = "fairpipe.audit.feed-stopped"
RECOVERED = "fairpipe.audit.recovered"
TEST = "fairpipe.audit.test"
STALE = "fairpipe.recording.stale"
REQUESTED = "fairpipe.recording.requested"
RENEWED = "fairpipe.recording.renewed"

MADE_UP = "made-up"
"""The tag of a run that stands in for missed ones. It is scheduled for the time of the first."""
TRIAL = "trial"
"""The tag of a trial run."""
REMIND_DAYS = 7.0


def resource_id(audit: str) -> str:
    """What an audit's events are about."""
    return f"fairpipe.audit.{audit}"


class Watch(Settings):
    """Compare each run with earlier ones, and tell someone when the audit's state changes."""

    name: str = Field(pattern=AUDIT_NAME, description="Runs under one name are compared with each other.")
    reference: Path | None = Field(None, description="A pinned output folder or report.json to compare with.")
    drift_alpha: float = Field(0.01, gt=0, le=0.5, description="The chance of a false alarm per comparison.")
    notify: list[str] = Field([], description="Prefect blocks (webhook/NAME), or $VARIABLE for a URL in it.")
    remind_days: float = Field(
        REMIND_DAYS, ge=0, le=36500, description="Days between reminders of a trouble; 0 for none."
    )
    max_age_days: float | None = Field(
        None, gt=0, le=36500, description="An older LLM recording is recorded again."
    )
    rerecord: bool = Field(True, description="Ask for a stale LLM recording to be made again.")
    trial: bool = Field(False, description="Send no alert, and keep nothing for later runs.")
