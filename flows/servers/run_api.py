"""Prefect's API for one audit: its own routes and recorders, without the rest until something asks for it.

Its whole app, with its background workers, takes half as long again to start.
"""

import asyncio
import hmac
import logging
import re
import sys
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from fastapi import FastAPI
from prefect.server.api import admin, artifacts, events, flow_runs, flows, logs
from prefect.server.events.services import event_persister
from prefect.server.services import task_run_recorder
from prefect.server.utilities.messaging import Message, StopConsumer
from prefect.server.utilities.messaging.memory import Consumer, MemoryMessage
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

_SERVER = "prefect.server.api.server"
_ID = "[0-9a-f-]{36}"
_OF_A_RUN = re.compile(
    rf"POST /api/(flows/|flow_runs/|flow_runs/{_ID}/set_state|logs/|artifacts/)"
    rf"|GET /api/(admin/storage|flows/{_ID}|flow_runs/{_ID})|PATCH /api/flow_runs/{_ID}"
)
_EVENTS, _BATCH, _LAST = "/api/events/in", 500, MemoryMessage(b"", {})


class _ServerModule(ModuleType):
    """Stands in for the module that imports every route, until it is used.

    Each change of a run's state imports it for one function, which is called only after an error.
    """

    def is_client_retryable_exception(self, error: Exception) -> bool:
        return bool(self.__getattr__("is_client_retryable_exception")(error))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            logging.getLogger("fairpipe").warning("Loading the whole API, for %s.", name)
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


class RunAPI:
    """An ASGI app."""

    def __init__(self, login: str) -> None:
        routers = (admin.router, flows.router, flow_runs.router, logs.router, artifacts.router, events.router)
        self.own = FastAPI()
        self.own.mount("/api", FastAPI(routes=[route for router in routers for route in router.routes]))
        self.authorization = b"Basic " + b64encode(login.encode())
        self.server = sys.modules.setdefault(_SERVER, _ServerModule(_SERVER))
        self.whole: asyncio.Task[ASGIApp] | None = None
        self.workers = AsyncExitStack()
        self.calls: set[asyncio.Future[None]] = set()
        """The requests and sockets that are being served."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.calls.add(call := asyncio.get_running_loop().create_future())
        try:
            app = self.own if self._is_of_a_run(scope) else await self._whole()
            await app(scope, receive, send)
        finally:
            self.calls.remove(call)
            call.set_result(None)

    def _is_of_a_run(self, scope: Scope) -> bool:
        if scope["type"] == "websocket":  # That route asks for the password itself.
            return bool(scope["path"] == _EVENTS)
        given = Headers(scope=scope).get("authorization", "").encode("latin-1")
        wanted = _OF_A_RUN.fullmatch(f"{scope['method']} {scope['path']}")
        return bool(wanted) and hmac.compare_digest(given, self.authorization)

    async def _whole(self) -> ASGIApp:
        async def start() -> ASGIApp:
            app: FastAPI = self.server.create_app(ephemeral=True, webserver_only=True)
            await self.workers.enter_async_context(app.router.lifespan_context(app))
            return app

        self.whole = self.whole or asyncio.create_task(start())
        return await self.whole


@asynccontextmanager
async def recording() -> AsyncIterator[None]:
    """Store events and the task runs that they tell of. Leaving the block stores all that have come.

    Prefect's services do the same, but drop what is in their queue when they stop.
    """
    async with (
        task_run_recorder.consumer(write_batch_size=_BATCH, flush_every=1) as record_task_run,
        event_persister.create_handler(batch_size=_BATCH) as record_event,
    ):

        async def record(message: Message) -> None:
            if message is _LAST:
                raise StopConsumer(ack=True)
            await record_task_run(message)
            await record_event(message)

        consumer = Consumer("events", concurrency=1)
        consuming = asyncio.create_task(consumer.run(record))
        yield
        await consumer.subscription.deliver(_LAST)
        await consuming
