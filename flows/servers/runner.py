"""Serve the deployments at PREFECT_API_URL. Run it as a module, with READY_FILE and any AUDITS_FILE."""

import asyncio
import sys
from pathlib import Path

from prefect.runner import Runner

from fairpipe.fairness.stack import running
from fairpipe.flows.deployments import declare, prepared

POLL_SECONDS = 2


def main() -> None:
    ready, *file = map(Path, sys.argv[1:])
    runner = Runner("fairpipe", query_seconds=POLL_SECONDS, prefetch_seconds=POLL_SECONDS)
    own_server = bool((stack := running()) and stack.prefect_api)
    for deployment in prepared(declare(file[0] if file else None), own_server):
        runner.add_deployment(deployment)
    ready.touch()
    asyncio.run(runner.start())


if __name__ == "__main__":
    main()
