"""The overview's server, behind the password in FAIRPIPE_OVERVIEW_PASSWORD. Run it as a module.

It takes a listener's descriptor or HOST:PORT, and then any AUDITS_FILE.
"""

import hmac
import logging
import os
import secrets
import socket
import sys
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI, Form, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp

from fairpipe.fairness.core.environment import take_secret
from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.monitoring.history.runs import overview_url
from fairpipe.fairness.monitoring.overview.metrics import render_metrics
from fairpipe.fairness.monitoring.overview.plans import Plan, Plans
from fairpipe.fairness.monitoring.overview.site import Apps, Site, small_charts
from fairpipe.fairness.monitoring.overview.standing import standings
from fairpipe.flows.servers.access import behind
from fairpipe.flows.servers.scheduler import Scheduler, apps

PATIENCE_SECONDS = 0.3
"""How long a page waits for Prefect, before it makes do with Prefect's last answer."""
POLL_SECONDS = 10
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(scheduler: Scheduler, password: str, others: Apps) -> ASGIApp:
    app = FastAPI(openapi_url=None)

    def signed(once: str) -> str:
        return f"{once}.{hmac.new(password.encode(), once.encode(), 'sha256').hexdigest()}"

    def site() -> Site:
        return Site(datetime.now(UTC), others, token=signed(secrets.token_hex(8)))

    def page(html: str | None) -> Response:
        if html is None:
            raise HTTPException(404)
        return HTMLResponse(html, headers=_HEADERS)

    def plan_of(name: str) -> Plan:
        for plan in scheduler.plans(PATIENCE_SECONDS).audits:
            if plan.name == name:
                return plan
        raise HTTPException(404)

    @app.get("/health")
    def health() -> Response:
        return PlainTextResponse("OK")

    @app.get("/metrics")
    def metrics() -> Response:
        found = standings(scheduler.plans(PATIENCE_SECONDS).audits, datetime.now(UTC))
        return Response(render_metrics(found), media_type=CONTENT_TYPE_LATEST)

    @app.get("/")
    def overview() -> Response:
        return page(site().overview(scheduler.plans(PATIENCE_SECONDS)))

    @app.get("/audits/{name}/")
    def audit(name: str) -> Response:
        return page(site().audit(plan_of(name)))

    @app.get("/audits/{name}/page-{number:int}.html")
    def older_runs(name: str, number: int) -> Response:
        return page(site().audit(plan_of(name), number))

    @app.get("/audits/{name}/runs/{key}.html")
    def run(name: str, key: str) -> Response:
        # An alert's link outlives its audit's place in the file.
        known = (plan for plan in scheduler.plans(0).audits if plan.name == name)
        return page(site().run(next(known, Plan(name)), key))

    @app.post("/audits/{name}/run")
    def run_now(name: str, token: Annotated[str, Form()] = "") -> Response:
        once = token.partition(".")[0]
        if not hmac.compare_digest(token.encode(), signed(once).encode()):
            raise HTTPException(403, "Nothing was started. Open the audit's page again, and use its button.")
        if not (plan := plan_of(name)).deployment:
            raise HTTPException(503, "Nothing was started: Prefect does not answer, or lacks this audit.")
        scheduler.run_now(plan, once)
        return RedirectResponse("./", 303)

    @app.exception_handler(HTTPException)
    @app.exception_handler(FairpipeError)
    def refuse(request: Request, error: Exception) -> Response:
        status, said = (error.status_code, error.detail) if isinstance(error, HTTPException) else (503, error)
        said = "There is no such audit or run here." if status == 404 else said
        return HTMLResponse(site().problem(str(said), request.url.path.count("/") - 1), status, _HEADERS)

    # A web page can point a name of its own at the loopback address, and would then count as the same origin.
    named = [
        urlsplit(overview_url() or "").hostname,
        *os.environ.get("FAIRPIPE_OVERVIEW_HOSTS", "").split(","),
    ]
    hosts = ["127.0.0.1", "localhost", *(host.strip() for host in named if host)]
    return TrustedHostMiddleware(behind(password, app, any_user=True), hosts, www_redirect=False)


def _keep_current(scheduler: Scheduler) -> None:
    """So that Prefect's last answer is a recent one, and the last reports have been read and drawn."""
    Site(datetime.now(UTC), Apps()).overview(Plans([]))  # This compiles the templates.
    while True:
        try:
            small_charts(standings(scheduler.plans().audits, datetime.now(UTC)))
        except Exception as error:  # If this thread ended, a slow Prefect's last answer would stand for ever.
            logging.getLogger("fairpipe").warning("%s", error)
        time.sleep(POLL_SECONDS)


def main() -> None:
    if not (password := take_secret("FAIRPIPE_OVERVIEW_PASSWORD")):
        sys.exit("FAIRPIPE_OVERVIEW_PASSWORD is not set.")
    place, *file = sys.argv[1:]
    host, _, number = place.rpartition(":")
    listener = socket.create_server((host, int(number))) if host else socket.socket(fileno=int(number))
    scheduler = Scheduler(Path(file[0]) if file else None)
    threading.Thread(target=_keep_current, args=[scheduler], daemon=True).start()
    app = create_app(scheduler, password, apps())
    settings = uvicorn.Config(app, lifespan="off", log_level="warning", timeout_graceful_shutdown=3)
    uvicorn.Server(settings).run([listener])


if __name__ == "__main__":
    main()
