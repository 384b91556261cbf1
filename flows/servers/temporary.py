"""A temporary Prefect server on the workspace's database, run as a module.

It prints its address once it is ready, and lives for as long as its standard input is open, so it ends
with the audit that started it however that dies. Each line of its input is the id of a flow run.
"""

import asyncio
import gc
import os
import socket
import sys
import threading
from collections.abc import Callable
from uuid import UUID

SHUTDOWN_LIMIT_SECONDS = 20


async def _close_abandoned(flow_run_id: str) -> None:
    """Mark what a killed audit left running as crashed. Nothing else ever would."""
    from prefect.server.database import provide_database_interface
    from prefect.server.models import flow_runs, task_runs
    from prefect.server.schemas import filters, states

    run_id = UUID(flow_run_id)
    async with provide_database_interface().session_context(begin_transaction=True) as session:
        run = await flow_runs.read_flow_run(session, run_id)  # type: ignore[attr-defined]
        if run is None or run.state_type in states.TERMINAL_STATES:
            return
        crashed: states.State = states.Crashed(message="The audit's process was killed.")
        await flow_runs.set_flow_run_state(session, run_id, crashed, force=True)
        its_own = filters.FlowRunFilter(id=filters.FlowRunFilterId(any_=[run_id]))
        tasks = await task_runs.read_task_runs(session, flow_run_filter=its_own)  # type: ignore[attr-defined]
        for task in tasks:
            if task.state_type not in states.TERMINAL_STATES:
                crashed = crashed.fresh_copy()
                await task_runs.set_task_run_state(session, task.id, crashed, force=True)


async def _serve(flow_run_ids: list[str], on_end_of_input: list[Callable[[], None]]) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    from fairpipe.flows.servers.prefect_database import open_database

    await open_database()
    listener = socket.create_server(("127.0.0.1", 0))
    app = create_app(ephemeral=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=2))
    serving = asyncio.create_task(server.serve([listener]))
    while not (server.started or serving.done()):
        await asyncio.sleep(0.01)
    if server.started:
        gc.freeze()
        gc.enable()
        on_end_of_input[0] = lambda: setattr(server, "should_exit", True)
        os.write(1, f"http://127.0.0.1:{listener.getsockname()[1]}/api\n".encode())
    await serving
    for flow_run_id in flow_run_ids:
        await _close_abandoned(flow_run_id)
    # Everything is saved, and the audit is waiting: skip the interpreter's slow teardown.
    os._exit(0)


def main() -> None:
    flow_run_ids: list[str] = []
    on_end_of_input: list[Callable[[], None]] = [lambda: os._exit(0)]

    def watch() -> None:
        flow_run_ids.extend(sys.stdin.read().split())
        on_end_of_input[0]()
        threading.Event().wait(SHUTDOWN_LIMIT_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    gc.disable()  # Collecting during Prefect's imports frees nothing and slows them.
    asyncio.run(_serve(flow_run_ids, on_end_of_input))


if __name__ == "__main__":
    main()
