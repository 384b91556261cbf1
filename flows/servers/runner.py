"""Serve the deployments at PREFECT_API_URL. Run it as a module, with READY_FILE and any AUDITS_FILE."""

import asyncio
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from httpx import HTTPError
from prefect import get_client
from prefect.exceptions import PrefectException
from prefect.runner import Runner

from fairpipe.fairness.core.workspace import workspace_folder
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.storage.stack import running
from fairpipe.flows.alerts.sending import send_waiting
from fairpipe.flows.deployments import declare
from fairpipe.flows.names import name_upcoming
from fairpipe.flows.servers.registering import register, watches_of

POLL_SECONDS = 2
RESEND_SECONDS = 30
NAMING_SECONDS = 20


def main() -> None:
    ready, *file = map(Path, sys.argv[1:])
    runner = Runner(
        "fairpipe", query_seconds=POLL_SECONDS, prefetch_seconds=POLL_SECONDS, pause_on_shutdown=False
    )
    own_server = bool((stack := running()) and stack.prefect_api)
    declared = declare(file[0] if file else None)
    # The `up` of fairpipe 1.0 paused every deployment as it stopped. Those pauses are nobody's wish.
    mark = workspace_folder("prefect") / "pauses-are-meant"
    register(
        declared, runner.add_deployment, idle=True, own_server=own_server, pauses_are_meant=mark.exists()
    )
    mark.touch()
    threading.Thread(target=_keep_sending, args=[watches_of(declared)], daemon=True).start()
    threading.Thread(target=_keep_naming, args=[declared.tag], daemon=True).start()
    ready.touch()
    asyncio.run(runner.start())


def _keep_sending(watches: list[Watch]) -> None:
    while True:
        send_waiting(watches)
        time.sleep(RESEND_SECONDS)


def _keep_naming(tag: str) -> None:
    while True:
        # A run that is missed here is named as it starts.
        with suppress(HTTPError, PrefectException), get_client(sync_client=True) as client:
            name_upcoming(client, tag)
        time.sleep(NAMING_SECONDS)


if __name__ == "__main__":
    main()
