"""Putting the declared deployments on a Prefect server, and settling what happened since the last time.

A pool's only worker runs it as a module, with POOL, before it starts.
"""

import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import Any, TypeVar
from uuid import UUID

from prefect import get_client
from prefect.blocks.webhook import Webhook
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.client.schemas.sorting import DeploymentSort, FlowRunSort
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.exceptions import ObjectNotFound
from prefect.server.schemas import schedules
from prefect.states import Crashed, Scheduled
from prefect.types.entrypoint import EntrypointType
from prefect.utilities.asyncutils import run_coro_as_sync
from pydantic import SecretStr

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.monitoring.declarations import audits_file
from fairpipe.fairness.monitoring.watch import MADE_UP, Watch
from fairpipe.flows.alerts.runs import check_ending
from fairpipe.flows.alerts.sending import send_waiting
from fairpipe.flows.deployments import Declared, Deployment, declare
from fairpipe.flows.servers.connection import connected, named_server

T = TypeVar("T")


def deploy(declared: Declared, pool: str, idle: bool = False) -> list[str]:
    """Register the deployments for a work pool's workers, and return their names."""
    if not named_server():
        raise ConfigError("no Prefect server is named. Set PREFECT_API_URL, or run `fairpipe up` instead.")
    with connected(), get_client(sync_client=True) as client:
        try:
            client.read_work_pool(pool)
        except ObjectNotFound:
            raise ConfigError(
                f"there is no work pool {pool!r}. "
                "Create it with: prefect work-pool create --type process NAME"
            ) from None
        names = register(declared, lambda one: one.apply(work_pool_name=pool), pool=pool, idle=idle)
        if idle:
            send_waiting(watches_of(declared))
        return names


def watches_of(declared: Declared) -> list[Watch]:
    given = {one.name: one.parameters["watch"] for one in declared.deployments if one.parameters}
    return [Watch.model_validate(watch) for watch in given.values()]


def register(
    declared: Declared,
    apply: Callable[[RunnerDeployment], Any],
    *,
    idle: bool,
    pool: str | None = None,
    own_server: bool = False,
    pauses_are_meant: bool = True,
) -> list[str]:
    """Leave the server with what the file says and no more, and return the deployments' names.

    `apply` registers one and returns its id. `idle` says that nothing is running them at present.
    """
    for name, url in declared.webhooks.items():
        Webhook(url=SecretStr(url)).save(name, overwrite=True, _sync=True)  # type: ignore[call-arg]
    wanted = {f"{one.flow.name}/{one.name}": one for one in declared.deployments}
    with get_client(sync_client=True) as client:
        earlier = _earlier(client, declared.tag, own_server)
        if not pauses_are_meant:
            earlier = {name: old.model_copy(update={"paused": False}) for name, old in earlier.items()}
        if idle:
            _close_abandoned(client, [old for old in earlier.values() if old.work_pool_name == pool])
        for name in earlier.keys() - wanted.keys():
            client.delete_resource_owned_automations(f"prefect.deployment.{earlier[name].id}")
            client.delete_deployment(earlier[name].id)
        for name, one in wanted.items():
            ready = _runnable(one, declared.tag, earlier.get(name))
            missed = _unschedule(client, earlier[name]) if name in earlier else None
            identifier: UUID = apply(ready)
            if missed and not ready.paused and any(entry.active for entry in ready.schedules or ()):
                state: Any = Scheduled(scheduled_time=missed)
                client.create_flow_run_from_deployment(identifier, state=state, tags=[MADE_UP])
    _delete_unused_urls(earlier.values(), declared)
    return list(wanted)


def _delete_unused_urls(earlier: Iterable[DeploymentResponse], declared: Declared) -> None:
    """A URL that has left the file is still a secret."""
    targets = (target for old in earlier for target in (old.parameters.get("watch") or {}).get("notify", ()))
    saved = {
        found[1] for target in targets if (found := re.fullmatch(r"webhook/(fairpipe-[0-9a-f]{8})", target))
    }
    for name in saved - declared.webhooks.keys():
        with suppress(ValueError):  # It is gone already.
            Webhook.delete(name, _sync=True)  # type: ignore[call-arg]


def _runnable(one: Deployment, tag: str, old: DeploymentResponse | None) -> RunnerDeployment:
    """What was paused stays so. Where every schedule was, so is one that has been rewritten since."""
    active = {getattr(entry.schedule, "cron", None): entry.active for entry in (old.schedules if old else ())}
    others = any(active.values()) or not active
    return RunnerDeployment.from_flow(
        one.flow,
        one.name,
        schedules=[
            DeploymentScheduleCreate(schedule=CronSchedule(**when), active=active.get(when["cron"], others))
            for when in one.schedules
        ],
        triggers=[DeploymentEventTrigger(**trigger) for trigger in one.triggers],
        parameters=one.parameters,
        concurrency_limit=one.concurrency_limit,
        tags=["fairpipe", tag],
        paused=bool(old and old.paused),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _earlier(client: SyncPrefectClient, tag: str, own_server: bool) -> dict[str, DeploymentResponse]:
    """What this file deployed, by name. On the workspace's server, also what any other file served."""
    ours = DeploymentFilter.model_validate({"tags": {"all_": ["fairpipe" if own_server else tag]}})
    found = all_pages(
        partial(client.read_deployments, deployment_filter=ours, sort=DeploymentSort.CREATED_DESC)
    )
    flow = cache(client.read_flow)
    return {
        f"{flow(old.flow_id).name}/{old.name}": old
        for old in found
        if tag in old.tags or not old.work_pool_name
    }


def _close_abandoned(client: SyncPrefectClient, deployments: list[DeploymentResponse]) -> None:
    """End the runs that a power cut left running. Each would hold its audit's turn for ever."""
    if not deployments:
        return
    for run in all_pages(_runs(client, deployments, {"any_": ["PENDING", "RUNNING", "CANCELLING"]})):
        state: Any = Crashed(message="Whatever ran it was killed, or its machine stopped.")
        client.set_flow_run_state(run.id, state, force=True)
        check_ending(None, run, state)
    for old in deployments:
        if (limit := old.global_concurrency_limit) and limit.active_slots:
            client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))


def _unschedule(client: SyncPrefectClient, old: DeploymentResponse) -> datetime | None:
    """Remove its schedules and the runs that wait on them. Return the first time that was missed."""
    if not old.schedules:
        return None
    now = datetime.now(UTC)
    missed: list[datetime] = []
    begun = _runs(client, [old], {"not_any_": ["SCHEDULED"]})(limit=1)
    waiting = all_pages(_runs(client, [old], {"any_": ["SCHEDULED"]}))
    # A pause removes the runs that were lined up, so none has lasted beyond the making of the oldest.
    made = [run.created for run in waiting if run.auto_scheduled and run.created]
    resumed = min((time for time in made if time < (old.last_polled or now)), default=None)
    for entry in old.schedules:
        if entry.active and isinstance(entry.schedule, CronSchedule):
            # The schedule is made anew each time, so what was missed before it is already settled.
            since = max(filter(None, [entry.created, resumed, *(run.expected_start_time for run in begun)]))
            cron = schedules.CronSchedule.model_validate(entry.schedule.model_dump())
            missed += run_coro_as_sync(cron.get_dates(1, since + timedelta(seconds=1), now)) or []
    for run in all_pages(_runs(client, [old], {"any_": ["CANCELLED"]})):
        # Stopping `up` cancels what it is running.
        due = run.expected_start_time
        last = _scheduled(run) and due == begun[0].expected_start_time
        if last and due and run.state and run.state.timestamp > (old.schedules[0].created or now):
            missed.append(due)
    for run in waiting:
        due = run.expected_start_time
        if due and due <= now and _scheduled(run):
            missed.append(due)
            client.delete_flow_run(run.id)
    for entry in old.schedules:
        client.delete_deployment_schedule(old.id, entry.id)
    return min(missed, default=None)


def _scheduled(run: FlowRun) -> bool:
    return run.auto_scheduled or MADE_UP in run.tags


def _runs(
    client: SyncPrefectClient, deployments: list[DeploymentResponse], states: dict[str, list[str]]
) -> Callable[..., list[FlowRun]]:
    """A reader of their runs, last first."""
    wanted = {"deployment_id": {"any_": [one.id for one in deployments]}, "state": {"type": states}}
    return partial(
        client.read_flow_runs,
        flow_run_filter=FlowRunFilter.model_validate(wanted),
        sort=FlowRunSort.EXPECTED_START_TIME_DESC,
    )


def all_pages(read: Callable[..., list[T]]) -> list[T]:
    """A server answers with at most 200 items, or whatever it was set to."""
    found: list[T] = []
    while page := read(offset=len(found)):
        found += page
    return found


if __name__ == "__main__":
    deploy(declare(audits_file(None)), sys.argv[1], idle=True)
