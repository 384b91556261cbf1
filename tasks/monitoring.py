"""The tasks of a watched audit: the drift test, the state of its recording, and its events and alerts."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.llm.transcript import requests_of
from fairpipe.fairness.monitoring.history.store import History, read_report
from fairpipe.fairness.monitoring.recording.staleness import Need, need_of
from fairpipe.fairness.monitoring.watch import RENEWED, STALE, Watch
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.tasks.stage import Done, orchestrator, step

Moved = list[dict[str, Any]]


@step
def check_drift(report: Report, watch: Watch) -> Done[tuple[Report, Moved]]:
    """Test each gated result against the last run's and the reference's."""
    from fairpipe.fairness.monitoring.drift import drift_notice, drift_section, movements

    readers: dict[str, Callable[[], Report | None]] = {}
    # Two runs of a monitor share nearly all their rows, and its alarms are the test for a change.
    readers |= {"last_run": History(watch.name).last_run} if report.alarms is None else {}
    readers |= {"reference": partial(read_report, watch.reference)} if watch.reference else {}
    moved: Moved = []
    first = True
    for key, read in readers.items():
        against = f"the {key.replace('_', ' ')}"
        try:
            if (earlier := read()) is None:
                continue
            first, found = False, movements(earlier, report, watch.drift_alpha)
        except FairpipeError as error:
            # The report travels, and must not name this machine's folders.
            cause = str(error).replace(str(path), path.name) if (path := watch.reference) else error
            message = f"Drift from {against} was not tested: {cause}"
            report = report.extended(warnings=[Notice(code="drift_not_tested", message=message)])
            continue
        notices = filter(None, [drift_notice(found, against)])
        report = report.extended(sections=[drift_section(found, f"drift_{key}", against)], warnings=notices)
        moved += [{"against": key, **one.model_dump(mode="json")} for one in found if one.moved]
    if moved:
        return Done((report, moved), f"{len(moved)} results have moved.", "Drifted")
    said = "There is nothing to compare with." if first else "No result is shown to have moved."
    return Done((report, moved), said)


@step
def alert(report: Report, watch: Watch, moved: Moved) -> Done[list[Notice]]:
    """Emit the run's events, and send its alert if it has news. A target that is down costs a warning."""
    if (flow_run := orchestrator.get()) is None:
        return Done([], "Without Prefect there are no events and no alerts.")
    notices = flow_run.tell(watch, report, moved)
    if failures := [notice.message for notice in notices if notice.code == "notification_failed"]:
        return Done(notices, " ".join(failures), "NotDelivered")
    return Done(notices, "Every target is up to date." if watch.notify else "There is nobody to notify.")


@step
def inspect_recording(
    prompts: Artifact, endpoint: Endpoint, oldest_allowed: datetime | None
) -> Done[Need | None]:
    """Say why the recording has to be made again, if it has."""
    need = need_of(endpoint, requests_of(prompts.read()), oldest_allowed)
    return Done(need, need.message if need else "The recording is up to date.")


@step
def ask_for_recording(need: Need, audit: str, reason: str) -> Done[None]:
    """Emit the event that triggers the audit's `rerecord` deployment."""
    if flow_run := orchestrator.get():
        flow_run.emit(STALE, audit, {"reason": reason, "message": need.message})
    return Done(None, f"Emitted {STALE}: {reason}.")


@step
def announce_recording(need: Need, audit: str) -> Done[None]:
    """Emit the event that the recording was made again."""
    if flow_run := orchestrator.get():
        flow_run.emit(RENEWED, audit, {"message": need.message})
    return Done(None, f"Emitted {RENEWED}.")
