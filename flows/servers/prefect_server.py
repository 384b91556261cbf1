"""Prefect's whole server on the workspace's database. Run it as a module, with a listener's descriptor."""

import asyncio
import socket
import sys

import uvicorn
from prefect.server.api.server import create_app
from starlette.middleware.trustedhost import TrustedHostMiddleware

from fairpipe.flows.servers.prefect_database import open_database


async def _serve(listener: socket.socket) -> None:
    await open_database()
    # A web page can point a name of its own at the loopback address, and would then count as the same origin.
    app = TrustedHostMiddleware(create_app(final=True), [listener.getsockname()[0], "localhost"])
    settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
    await uvicorn.Server(settings).serve([listener])


if __name__ == "__main__":
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
