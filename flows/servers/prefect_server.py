"""Prefect's whole server on the workspace's database. Run it as a module, with HOST and PORT."""

import asyncio
import os
import random
import sys
from pathlib import Path

import uvicorn
from prefect.server.api.server import create_app
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairpipe.flows.servers.temporary import migrate

ATTEMPTS = 20


def retrying(app: ASGIApp) -> ASGIApp:
    """Repeat a request that met a busy SQLite file. Prefect's client would, but its UI loses the click."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        received: list[Message] = []
        for number in range(1, ATTEMPTS + 1):
            if await attempt(scope, received, receive, send, number == ATTEMPTS):
                return None
            # At random, or requests that met each other would meet again.
            await asyncio.sleep(random.uniform(0, 0.05 * number))

    async def attempt(
        scope: Scope, received: list[Message], receive: Receive, send: Send, last: bool
    ) -> bool:
        again, busy = list(received), False

        async def replayed() -> Message:
            if again:
                return again.pop(0)
            received.append(message := await receive())
            return message

        async def unless_busy(message: Message) -> None:
            nonlocal busy
            busy |= message.get("status") == 503 and not last
            if not busy:
                await send(message)

        try:
            await app(dict(scope), replayed, unless_busy)
        except Exception:
            # Starlette raises an error again after its handler has answered it.
            if not busy:
                raise
        return not busy

    return serve


async def _serve(host: str, port: int) -> None:
    await migrate(Path(os.environ["PREFECT_HOME"]) / "prefect.db")
    # A web page can point a name of its own at the loopback address, and would then count as the same origin.
    app = TrustedHostMiddleware(retrying(create_app(final=True)), allowed_hosts=[host, "localhost"])
    settings = uvicorn.Config(app, host, port, log_level="warning", timeout_graceful_shutdown=3)
    await uvicorn.Server(settings).serve()


if __name__ == "__main__":
    asyncio.run(_serve(sys.argv[1], int(sys.argv[2])))
