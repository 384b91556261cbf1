"""Partitions as Prefect task runs. prefect-dask has each worker report to the Prefect server itself."""

import asyncio
from collections.abc import Callable
from typing import Any

from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.settings import get_current_settings

from fairpipe.fairness.core.http import is_healthy
from fairpipe.flows.servers.connection import temporary_server, workspace_server


def workers_reach_prefect(client: Any) -> bool:
    """The workspace's servers are for this machine alone, and their passwords stay here."""
    if temporary_server.get() or workspace_server() or not (url := get_current_settings().api.url):
        return False
    return all(answer is True for answer in client.run(_answers, url, on_error="return").values())


async def _answers(url: str) -> bool:
    """In a thread, as a worker runs this on its event loop."""
    return await asyncio.to_thread(is_healthy, f"{url.rstrip('/')}/health", 5, proxy=True)


def submit_task_run(client: Any, work: Callable[[], Any]) -> Any:
    """A future of the task run's state. An error raised to Dask would put Prefect's settings in its log."""

    def count_partition() -> Any:
        return work()

    task = Task(
        count_partition,
        name="count-partition",
        cache_policy=NO_CACHE,
        persist_result=False,
        result_serializer="json",
    )
    # prefect-dask sends the running flow and task along. Ours hold this process's state, so stand-ins go.
    flow_run, task_run = FlowRunContext.get(), TaskRunContext.get()
    assert flow_run
    assert task_run
    named = Flow(_elsewhere, persist_result=False, result_serializer="json")
    with (
        flow_run.model_copy(update={"flow": named, "parameters": {}}),
        task_run.model_copy(update={"task": task, "parameters": {}}),
    ):
        return client.submit(task, parameters={}, return_type="state", pure=False)


def _elsewhere() -> None:
    """The flow runs on the machine that started the audit."""
