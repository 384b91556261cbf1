"""Naming Prefect's runs after their audits and dates, in place of its random words."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext

from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.storage.run_names import dated
from fairpipe.flows.publishing import named_after

_RANDOM = re.compile(r"[a-z]+(-[a-z]+)+|[A-Z][a-z]+-[A-Z][\w -]{1,5}")
"""As the server's `original-turaco`, or the form's `Ergonomic-Pika`. Any other was chosen, and stays."""
_OURS = re.compile(r".*, \d{4}-\d\d-\d\d \d\d:\d\d UTC(: .*)?")


def starting_run_name() -> str:
    """For the flow run that is about to start. One that is retried loses the date and verdict that it had."""
    context: Any = FlowRunContext.get()
    if not (_RANDOM.fullmatch(name := context.flow_run.name) or _OURS.fullmatch(name)):
        return str(name)
    return _name(context.flow.name, context.parameters or {})


def name_upcoming(client: SyncPrefectClient, tag: str) -> None:
    """Name the runs that the schedules of the deployments with this tag have lined up."""
    wanted = FlowRunFilter.model_validate(
        {"tags": {"all_": [tag, "auto-scheduled"]}, "state": {"name": {"any_": ["Scheduled"]}}}
    )
    seen = 0
    while page := client.read_flow_runs(flow_run_filter=wanted, offset=seen):
        seen += len(page)
        for run in page:
            if _RANDOM.fullmatch(run.name):
                client.set_flow_run_name(run.id, _name("audit", run.parameters, run.expected_start_time))


def _name(flow: str, parameters: Mapping[str, Any], when: datetime | None = None) -> str:
    if watch := parameters.get("watch"):
        return dated(Watch.model_validate(watch).name, when)
    config = Path(given) if isinstance(given := parameters.get("config"), str) else given
    return dated(named_after(config, parameters.get("profile")) or flow, when)
