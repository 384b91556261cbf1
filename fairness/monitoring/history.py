"""What a watched audit keeps between runs: its last report, and a request to record again."""

import math
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.output import write_text
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.core.workspace import workspace_folder
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.judged import final_results, is_evidence, judged
from fairpipe.fairness.report.model import Report


def last_run(name: str) -> Path:
    return workspace_folder("history") / f"{name}.json"


def remember(name: str, report: Report) -> None:
    """Make it the last run, unless it lacks gated evidence that the last run has: that would hide a jump."""
    with suppress(DataError):
        last = read_report(last_run(name))
        lacking = (result for _, result in judged(report) if not is_evidence(result))
        if any((old := counterpart(result, report, last)) and is_evidence(old) for result in lacking):
            return
    write_text(last_run(name), report.to_json())


def counterpart(result: MetricResult, report: Report, earlier: Report) -> MetricResult | None:
    """The earlier report's result for the same model or, where each report has one model, for that."""
    own, others = alike(result, report), alike(result, earlier)
    if len(own) == len(others) == 1:
        return others[0]
    return next((other for other in others if other.model == result.model), None)


def alike(result: MetricResult, report: Report) -> list[MetricResult]:
    """The same measurement of each of the report's models."""
    return [r for r in final_results(report) if (r.metric, r.attribute) == (result.metric, result.attribute)]


def pending_request(name: str) -> Path:
    """Holds the time of a request until it is met, so that one which fails is not forgotten."""
    return last_run(name).with_suffix(".requested")


def note_request(watch: Watch, asked_at: datetime) -> None:
    # A reply's time is kept to the second, so the request counts from the next whole one.
    due = math.ceil(min(asked_at.timestamp(), time.time()))
    time.sleep(max(0, due - time.time()))
    write_text(pending_request(watch.name), str(max(due, _requested(watch.name))))


def oldest_allowed(watch: Watch) -> datetime | None:
    """Replies from before this time are to be replaced."""
    aged = time.time() - watch.max_age_days * 86_400 if watch.max_age_days else 0
    return datetime.fromtimestamp(limit, UTC) if (limit := max(aged, _requested(watch.name))) else None


def _requested(name: str) -> int:
    try:
        return int(pending_request(name).read_text())
    except (FileNotFoundError, ValueError):
        return 0


def read_report(path: Path) -> Report:
    """A saved report: a JSON file, or an output folder."""
    path = path / "report.json" if path.is_dir() else path
    try:
        report = Report.model_validate_json(path.read_bytes())
        if "schema_version" in report.model_fields_set:
            return report
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}). Name an audit's output folder.") from None
    except ValueError:
        pass
    raise DataError(f"{path} is not a fairpipe report. Name an audit's output folder or its report.json.")
