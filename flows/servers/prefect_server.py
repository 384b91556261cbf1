"""Prefect's whole server on the workspace's database. Run it as a module, with a listener's descriptor."""

import asyncio
import socket
import sys
from pathlib import Path

import uvicorn
from prefect.server.api.server import create_app
from prefect.settings import get_current_settings
from starlette.middleware.trustedhost import TrustedHostMiddleware

from fairpipe.flows.servers.prefect_database import open_database
from fairpipe.flows.servers.scripts import with_script


async def _serve(listener: socket.socket) -> None:
    await open_database()
    index = Path(get_current_settings().server.ui.static_directory or "", "v2", "index.html")
    app = with_script(create_app(final=True), "prefect_app.js", index, r"/v2(/(?!assets/)[^.]*)?")
    # A web page can point a name of its own at the loopback address, and would then count as the same origin.
    app = TrustedHostMiddleware(app, [listener.getsockname()[0], "localhost"])
    settings = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=3)
    await uvicorn.Server(settings).serve([listener])


if __name__ == "__main__":
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
