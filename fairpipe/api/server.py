"""Listening, and stopping cleanly."""

import signal
import socket
import sys
import warnings
from ipaddress import ip_address

import uvicorn

from fairpipe.api.routes import JOBS, create_app
from fairpipe.fairness.core.environment import switch_off_telemetry, take_secret
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.workspace import workspace
from fairpipe.fairness.service.limits import Limits
from fairpipe.fairness.service.workers import warm_up

TOKEN = "FAIRPIPE_API_TOKEN"


def serve(host: str, port: int, limits: Limits) -> None:
    """Answer requests until Ctrl-C or SIGTERM."""
    token = take_secret(TOKEN).strip() or None
    with _listen(host, port, token) as listener:
        workspace()  # One that cannot be written stops the service now, and not each request.
        switch_off_telemetry()
        warm_up(JOBS, "great_expectations", "skops.io")
        # OpenAPI has no use for a result's read-only defaults, and pydantic would say so in the log.
        warnings.filterwarnings("ignore", "Default value .* is not JSON serializable")
        config = uvicorn.Config(
            create_app(limits, token),
            ws="none",
            lifespan="off",
            limit_concurrency=256,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(config)
        # Once stopped, uvicorn raises the signal again for the handler it found, which by default kills.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        name = f"[{host}]" if ":" in host else host
        print(f"Serving on http://{name}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        server.run([listener])


def _listen(host: str, port: int, token: str | None) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        if token is None and not ip_address(address[0]).is_loopback:
            raise ConfigError(f"--host {host} is open to other machines. Set {TOKEN} to a long secret.")
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise ConfigError(
            f"{host}, port {port}, cannot be listened on ({cause}). Choose another --port or --host."
        ) from None
