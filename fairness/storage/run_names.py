"""What a run is called, in Prefect and in MLflow alike."""

from datetime import UTC, datetime

from fairpipe.fairness.report.model import Report


def dated(audit: str, when: datetime | None = None) -> str:
    """The name of a run that has no verdict yet.

    >>> dated("loans", datetime(2026, 3, 2, 6, tzinfo=UTC))
    'loans, 2026-03-02 06:00 UTC'
    """
    return f"{audit}, {(when or datetime.now(UTC)).astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def concluded(name: str, report: Report) -> str:
    """With what a list of runs must show: `loans, 2026-03-02 06:00 UTC: FAIL, drift`."""
    codes = {notice.code for notice in report.warnings}
    news = [report.gate.status.upper()] if report.gate else []
    news += [word for word in ("drift", "trial") if word in codes]
    return f"{name}: {', '.join(news)}" if news else name
