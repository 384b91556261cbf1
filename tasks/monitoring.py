"""The tasks of a watched audit: the drift test, the state of its recording, and its events and alerts."""

from datetime import datetime
from pathlib import Path
from typing import Any

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.llm.transcript import requests_of
from fairpipe.fairness.monitoring.history import last_run, read_report
from fairpipe.fairness.monitoring.staleness import Need, need_of
from fairpipe.fairness.monitoring.watch import STALE, Watch
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.tasks.stage import Done, orchestrator, step

Moved = list[dict[str, Any]]


@step
def check_drift(report: Report, watch: Watch) -> Done[tuple[Report, Moved]]:
    """Test each gated result against the last run's and the reference's."""
    from fairpipe.fairness.monitoring.drift import drift_notice, drift_section, movements

    earlier: dict[str, Path] = {"last_run": last} if (last := last_run(watch.name)).exists() else {}
    earlier |= {"reference": watch.reference} if watch.reference else {}
    moved: Moved = []
    for key, path in earlier.items():
        against = f"the {key.replace('_', ' ')}"
        try:
            found = movements(read_report(path), report, watch.drift_alpha)
        except FairpipeError as error:
            # The report travels, and must not name this machine's folders.
            message = f"Drift from {against} was not tested: {str(error).replace(str(path), path.name)}"
            report = report.extended(warnings=[Notice(code="drift_not_tested", message=message)])
            continue
        notices = filter(None, [drift_notice(found, against)])
        report = report.extended(sections=[drift_section(found, f"drift_{key}", against)], warnings=notices)
        moved += [{"against": key, **one.model_dump(mode="json")} for one in found if one.moved]
    if moved:
        return Done((report, moved), f"{len(moved)} results have moved.", "Drifted")
    return Done((report, moved), "No result is shown to have moved." if earlier else "This is the first run.")


@step
def alert(event: str, watch: Watch, payload: dict[str, Any]) -> Done[list[Notice]]:
    """Emit an event, and send it to each target. One that is down costs a warning, not the audit."""
    if (flow_run := orchestrator.get()) is None:
        return Done([], "Without Prefect there are no events.")
    flow_run.emit(event, watch.name, payload)
    failures = []
    for target in watch.notify:
        try:
            flow_run.notify(target, {"event": event, "audit": watch.name, **payload})
        except FairpipeError as error:
            failures.append(Notice(code="notification_failed", message=str(error)))
    sent = (
        f"Emitted {event}, and notified {len(watch.notify) - len(failures)} of {len(watch.notify)} targets."
    )
    message = " ".join([sent, *(failure.message for failure in failures)])
    return Done(failures, message, "NotDelivered" if failures else "Completed")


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
