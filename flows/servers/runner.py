"""Serve the deployments at PREFECT_API_URL. Run it as a module, with READY_FILE and any AUDITS_FILE."""

import asyncio
import sys
from pathlib import Path

from prefect.runner import Runner

from fairpipe.fairness.storage.stack import running
from fairpipe.flows.deployments import declare
from fairpipe.flows.servers.registering import register

POLL_SECONDS = 2


def main() -> None:
    ready, *file = map(Path, sys.argv[1:])
    runner = Runner("fairpipe", query_seconds=POLL_SECONDS, prefetch_seconds=POLL_SECONDS)
    own_server = bool((stack := running()) and stack.prefect_api)
    register(declare(file[0] if file else None), runner.add_deployment, idle=True, own_server=own_server)
    ready.touch()
    asyncio.run(runner.start())


if __name__ == "__main__":
    main()
