"""What the overview knows of the audits' schedules: the audits file, and Prefect where it answers."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from contextvars import copy_context
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.server.schemas.schedules import SCHEDULE_TYPES
from prefect.settings import get_current_settings, temporary_settings
from pydantic import TypeAdapter
from pydantic_core import to_json

from fairpipe.fairness.core.errors import DataError, FairpipeError
from fairpipe.fairness.core.results import Record
from fairpipe.fairness.monitoring.declarations import ON_DEMAND, DeployedAudit, audits_file, load_audits
from fairpipe.fairness.monitoring.history.setup import Setup
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.monitoring.overview.plans import Plan, Plans, Schedule
from fairpipe.fairness.monitoring.overview.site import Apps
from fairpipe.fairness.storage.tracking.client import mlflow_app
from fairpipe.flows.deployments import schedules_of, tag_of
from fairpipe.flows.servers.connection import ServerError, connected, named_server, workspace_server
from fairpipe.flows.servers.registering import all_pages

log = logging.getLogger("fairpipe")
_SCHEDULE: TypeAdapter[SCHEDULE_TYPES] = TypeAdapter(SCHEDULE_TYPES)
_HELPERS = ("fairpipe.flows.check_recording", "fairpipe.flows.rerecord")
"""Their deployments bear an audit's name, and are not the audit."""
_SILENT = "Prefect does not answer, so audits may not be running, and none can be started from here."
_TIMEOUT_SECONDS = 10


class PausedAudits(Record):
    """Those that Prefect last showed as paused, for when it cannot be asked."""

    names: frozenset[str] = frozenset()


def declared_plans(file: Path | None) -> Plans:
    """What is known with no server running."""
    paused = _last_paused().names
    audits = _read(file, file.stat().st_mtime_ns if file and file.exists() else None)
    return Plans([_of_declared(name, audit, name in paused) for name, audit in audits.items()])


def snapshot(file: Path | None) -> tuple[Plans, Apps]:
    """The plans and the other apps' addresses, from Prefect if it is running. No server is started."""
    declared = declared_plans(file)
    if workspace_server() or named_server():
        with suppress(ServerError), connected():
            return Scheduler(file).plans(), apps()
    return declared, Apps(mlflow=mlflow_app())


def apps() -> Apps:
    return Apps(get_current_settings().ui_url, mlflow_app())


class Scheduler:
    """The Prefect server that the environment names, and the audits that `file` deployed to it."""

    def __init__(self, file: Path | None) -> None:
        self.file = file
        self._asker, self._lock = ThreadPoolExecutor(1), Lock()
        self._asked: Future[Plans] | None = None
        self._known: Plans | None = None
        self._took = 0.0

    def plans(self, patience: float | None = None) -> Plans:
        """The plans now, or Prefect's last answer if it takes, or last took, over `patience` seconds."""
        if self._known and patience is not None and self._took > patience:
            return self._known
        with self._lock:
            if self._asked is None or self._asked.done():
                self._asked = self._submit()
            asked = self._asked
        wait([asked], patience)
        return asked.result() if asked.done() or self._known is None else self._known

    def run_now(self, plan: Plan, once: str) -> None:
        """Start the audit as its schedule would. Asked twice with the same `once`, it runs once."""
        try:
            with _impatient(), _client() as client:
                client.create_flow_run_from_deployment(UUID(plan.deployment), idempotency_key=once)
        except Exception as error:
            raise ServerError(f"Prefect did not take the run ({type(error).__name__}). Try again.") from None
        # An answer that was already on its way would not show the run.
        self._submit().result()

    def _submit(self) -> Future[Plans]:
        # Prefect's settings are held in the caller's context.
        return self._asker.submit(copy_context().run, self._ask)

    def _ask(self) -> Plans:
        start = time.monotonic()
        self._known = self._gather()
        self._took = time.monotonic() - start
        return self._known

    def _gather(self) -> Plans:
        declared, problems = [], []
        try:
            declared = [*declared_plans(audits_file(self.file)).audits]
        except FairpipeError as error:
            problems.append(f"Audits may be missing from this list: {error}")
        try:
            deployed = self._deployed({plan.name for plan in declared})
        except Exception:
            log.debug("Prefect did not answer.", exc_info=True)
            return Plans(declared, [*problems, _SILENT])
        plans = {plan.name: replace(plan, deployed=False, paused=False) for plan in declared} | deployed
        paused = PausedAudits(names=frozenset(name for name, plan in plans.items() if plan.paused))
        if paused != _last_paused():
            History(ON_DEMAND).keep("paused", paused)
        return Plans([*plans.values()], problems)

    def _deployed(self, declared: set[str]) -> dict[str, Plan]:
        # The workspace's own server holds one file's audits, however that file's path is spelled here.
        tag = "fairpipe" if workspace_server() else tag_of(audits_file(self.file))
        ours = DeploymentFilter.model_validate({"tags": {"all_": ["fairpipe"]}})
        states = {"type": {"any_": ["SCHEDULED", "PENDING", "RUNNING"]}}
        due = FlowRunFilter.model_validate(
            {"state": states, "expected_start_time": {"before_": datetime.now(UTC)}}
        )
        with _impatient(), _client() as client:
            deployments = all_pages(partial(client.read_deployments, deployment_filter=ours))
            runs = all_pages(partial(client.read_flow_runs, deployment_filter=ours, flow_run_filter=due))
        return {
            one.name: _of_deployment(one, [run for run in runs if run.deployment_id == one.id])
            for one in deployments
            if _is_an_audit(one) and (tag in one.tags or (one.name in declared and _of_no_file(one)))
        }


def _is_an_audit(deployment: DeploymentResponse) -> bool:
    """A copy that was made in Prefect writes to its original's history, and is no further audit."""
    watch = deployment.parameters.get("watch") or {}
    return watch.get("name") == deployment.name and deployment.entrypoint not in _HELPERS


def _of_no_file(deployment: DeploymentResponse) -> bool:
    """What `prefect deploy` registers lacks the tag of an audits file."""
    return not any(tag.startswith("fairpipe-") for tag in deployment.tags)


def _impatient() -> AbstractContextManager[object]:
    settings: dict[Any, Any] = {"client.max_retries": 0, "client.server_version_check_enabled": False}
    return temporary_settings(settings)


def _client() -> SyncPrefectClient:
    return get_client({"timeout": _TIMEOUT_SECONDS}, sync_client=True)


def _last_paused() -> PausedAudits:
    # No audit can have this name, so its notes are free for what concerns them all.
    with suppress(DataError):
        return History(ON_DEMAND).note("paused", PausedAudits) or PausedAudits()
    return PausedAudits()


def _of_deployment(deployment: DeploymentResponse, runs: list[FlowRun]) -> Plan:
    entries = deployment.schedules
    active = [entry.schedule.model_dump() for entry in entries if entry.active]
    zone = next((entry.schedule.model_dump().get("timezone") for entry in entries), None)
    running = any(run.state and run.state.is_running() for run in runs)
    return Plan(
        deployment.name,
        _schedules(active),
        ZoneInfo(zone or "UTC"),
        paused=deployment.paused or bool(entries and not active),
        deployed=True,
        deployment=str(deployment.id),
        activity="running" if running else "waiting" if runs else None,
        setup=Setup.of(deployment.parameters),
    )


def _of_declared(name: str, audit: DeployedAudit, paused: bool) -> Plan:
    return Plan(
        name,
        _schedules({"cron": cron, "timezone": audit.timezone} for cron in audit.schedule),
        ZoneInfo(audit.timezone or "UTC"),
        paused,
        setup=Setup.of({**audit.options, "config": str(audit.config)}),
    )


@lru_cache(1)
def _read(file: Path | None, _changed: int | None) -> dict[str, DeployedAudit]:
    audits = load_audits(file)
    for audit in audits.values():
        schedules_of(audit.schedule, audit.timezone)  # It refuses what is no schedule.
    return audits


def _schedules(described: Iterable[dict[str, Any]]) -> list[Schedule]:
    """Prefect's own reading of each, so that the overview expects a run exactly when Prefect starts one."""
    return [partial(_due_after, to_json(one)) for one in described]


@lru_cache(4096)
def _due_after(described: bytes, moment: datetime) -> datetime | None:
    schedule = _SCHEDULE.validate_json(described)
    return next(schedule._get_dates_generator(1, moment + timedelta(seconds=1)), None)
