"""The events and the one alert of a flow run, however it ends."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from prefect import Flow, get_client
from prefect.client.schemas.objects import FlowRun, State
from prefect.events import emit_event
from prefect.exceptions import ObjectNotFound
from prefect.logging.loggers import flow_run_logger
from prefect.settings import get_current_settings

from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.core.passwords import without_passwords
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.monitoring import watch as events
from fairpipe.fairness.monitoring.alerts.conditions import Condition
from fairpipe.fairness.monitoring.alerts.message import Alert, Occasion, compose
from fairpipe.fairness.monitoring.alerts.news import news_of
from fairpipe.fairness.monitoring.alerts.outbox import AlertError, outbox
from fairpipe.fairness.monitoring.history.runs import NoVerdict
from fairpipe.fairness.monitoring.history.setup import Setup
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.monitoring.watch import MADE_UP, Watch, resource_id
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.links import prefect_run_url
from fairpipe.flows.alerts.sending import send
from fairpipe.flows.trials import tried_against
from fairpipe.tasks.verdict import GATE_STATES

_AUDIT, _PUBLISHING, _CHECK, _RERECORD = "audit", "publishing", "check-recording", "rerecord"
"""The parts of an audit that can fail by themselves. One that works does not clear another's failure."""
_WORKS = {
    _AUDIT: "The audit reaches a verdict again.",
    _PUBLISHING: "The report is published again.",
    _CHECK: "The recording is checked again.",
    _RERECORD: "The re-recording works again.",
}
_OF_CHANGES = (events.ACCURACY_DROPPED, events.FEED_STOPPED, events.RECOVERED)
"""These are emitted with an alert. The other events are emitted by every run that they are true of."""


def emit(event: str, audit: str, payload: dict[str, Any]) -> None:
    resource = {"prefect.resource.id": resource_id(audit), "prefect.resource.name": audit}
    emit_event(event, resource, payload=payload)


def tell_verdict(
    flow: str, run: FlowRun, watch: Watch, report: Report, moved: Sequence[dict[str, Any]]
) -> list[Notice]:
    """Send the run's alert if it has news. The warnings are for its report."""
    from fairpipe.fairness.monitoring.alerts.reading import conditions_of, warnings_of

    verdict = {"status": (status := report.gate.status if report.gate else None)}
    if report.gate and not report.gate.passed:
        emit(events.NOT_PASSED, watch.name, {**verdict, "message": report.gate.message})
    if moved:
        message = " ".join(notice.message for notice in report.warnings if notice.code == "drift")
        emit(events.DRIFTED, watch.name, {**verdict, "message": message, "moved": moved})
    with outbox(watch) as box:
        # The alert links to it, and may be sent by whoever comes after a kill.
        History(watch.name).add(str(run.id), report, prefect_run=str(run.id))
        working = map(_working, {_AUDIT, _part(flow)})
        seen = [*conditions_of(report, moved, box), *working, *_missed(flow, run)]
        seen += _no_longer_needed(watch, report, _part(flow))
        _emit_changes(box.note(seen, _occasion(run, status), moved))
        failures = [Notice(code="notification_failed", message=failure) for failure in box.deliver(send)]
        return [*warnings_of(box.told.troubles.values()), *failures]


def check_if_made_up(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    if watch := _watch_of(flow_run):
        for one in _missed(flow.name, flow_run):
            payload = {"status": "missed", "message": one.message, "run_id": str(flow_run.id)}
            emit(events.MISSED, watch.name, payload)


def note_setup(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Before the run reads its files, so that an edit made while it works is not taken for audited."""
    if flow.name == _CHECK or not flow_run.deployment_id or not (watch := _watch_of(flow_run)):
        return
    # The form spells the same parameters its own way. The run itself tells of a history that cannot be used.
    with suppress(ObjectNotFound, FairpipeError), get_client(sync_client=True) as client:
        setup = Setup.of(client.read_deployment(flow_run.deployment_id).parameters)
        History(watch.name).keep(Setup.note_of(str(flow_run.id)), setup)


def check_ending(flow: Flow[..., Any] | None, flow_run: FlowRun, state: State[Any]) -> None:
    """Tell of a run with no verdict, or that such trouble is over.

    If the run's process was killed, the runner or the worker calls this hook.
    """
    if not (watch := _watch_of(flow_run)):
        return
    name = flow.name if flow else _flow_name(flow_run)
    if state.name in GATE_STATES.values():
        failures = _tell_ended_well(name, flow_run, watch)
    else:
        failures = _tell_no_verdict(name, flow_run, watch, state)
    for failure in failures:
        flow_run_logger(flow_run).warning("%s", failure)


def _tell_ended_well(flow: str, run: FlowRun, watch: Watch) -> list[str]:
    with outbox(watch) as box:
        parts = {_part(flow), _PUBLISHING} if box.told.last.run_id == str(run.id) else {_part(flow)}
        if not (over := parts & box.told.troubles.keys()):
            return []
        _emit_changes(box.note(map(_working, over), box.told.last))
        return box.deliver(send)


def _tell_no_verdict(flow: str, run: FlowRun, watch: Watch, state: State[Any]) -> list[str]:
    status: NoVerdict = "crashed" if state.is_crashed() else "error"
    cause = re.sub(r"^Flow run encountered an exception: (\w+: )?", "", state.message or "")
    cause, key, about = without_passwords(cause), str(run.id), _occasion(run, status)
    failure = Condition(key=_part(flow), kind=status, message=f"The run ended with no verdict: {cause}")
    emit(events.NO_VERDICT, watch.name, {"status": status, "message": failure.message, "run_id": key})
    try:
        with outbox(watch) as box:
            if box.told.last.run_id != key:
                History(watch.name).add_failure(key, status, cause, prefect_run=key)
                box.note([failure, *_missed(flow, run)], about)
            elif status == "error" and box.told.last.status != status:
                History(watch.name).add_failure(key, status, cause, prefect_run=key)
                box.note([failure.model_copy(update={"key": _PUBLISHING})], about)
            # Otherwise it was killed once its alert was made, and that is all there is to send.
            return box.deliver(send)
    except (FairpipeError, OSError):
        # A history that cannot be written may be why the run failed, and must not silence the alert.
        now = datetime.now(UTC)
        return list(_sent_unrecorded(watch, compose(watch.name, news_of({}, [failure], now), about, now)))


def _sent_unrecorded(watch: Watch, alert: Alert) -> Iterator[str]:
    for target in watch.notify:
        try:
            send(target, alert)
        except AlertError as error:
            yield str(error)


def _watch_of(run: FlowRun) -> Watch | None:
    """None for a trial."""
    if not run.parameters.get("watch") or tried_against(run):
        return None
    watch = Watch.model_validate(run.parameters["watch"])
    return None if watch.trial else watch


def _flow_name(run: FlowRun) -> str:
    with get_client(sync_client=True) as client:
        return client.read_flow(run.flow_id).name


def _part(flow: str) -> str:
    return flow if flow in (_CHECK, _RERECORD) else _AUDIT


def _working(part: str) -> Condition:
    return Condition(key=part, kind="pass", message=_WORKS[part])


def _no_longer_needed(watch: Watch, report: Report, ran: str) -> Iterator[Condition]:
    """A part that failed and will not run again cannot tell of its own end."""
    if not watch.rerecord:
        for part in (_CHECK, _RERECORD):
            yield Condition(key=part, kind="pass", message="Re-recording has been switched off.")
    elif ran != _RERECORD and all(one.code != "recording_stale" for one in report.warnings):
        yield Condition(key=_RERECORD, kind="pass", message="The recording is up to date.")


def _missed(flow: str, run: FlowRun) -> Iterator[Condition]:
    """That a recording was not checked meanwhile is no further news."""
    if MADE_UP in run.tags and flow != _CHECK:
        due = f"{run.expected_start_time:%Y-%m-%d %H:%M %Z}"
        message = f"The audit was due at {due} and did not run. This run makes up for it."
        yield Condition(key="missed", kind="missed", message=message, dated=True)


def _occasion(run: FlowRun, status: str | None) -> Occasion:
    app = get_current_settings().ui_url
    return Occasion(run_id=str(run.id), run_url=app and prefect_run_url(app, str(run.id)), status=status)


def _emit_changes(alert: Alert | None) -> None:
    for event in _OF_CHANGES:
        if alert and event in alert.events:
            emit(event, alert.audit, alert.model_dump(include={"status", "message", "run_id"}))
