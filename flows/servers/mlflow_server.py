"""MLflow's server, behind the password in FAIRPIPE_MLFLOW_PASSWORD. Run it as a module.

With a listener's descriptor it serves the workspace. With HOST PORT DATABASE_URL ARTIFACTS_FOLDER it
serves a PostgreSQL database, and keeps the files that its clients send.
"""

import hmac
import socket
import sys
from base64 import b64encode

import uvicorn
from mlflow.server import constants
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fairpipe.fairness.core.environment import environment, take_secret
from fairpipe.fairness.storage.stack import USER
from fairpipe.fairness.storage.tracking.database import artifact_root, upgrade_postgres, workspace_database

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="fairpipe", charset="UTF-8"'}


def behind(password: str, app: ASGIApp) -> ASGIApp:
    """HTTP's basic authentication, which a browser keeps to one port, unlike a cookie."""
    wanted = b"Basic " + b64encode(f"{USER}:{password}".encode())

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        headers, answer = Headers(scope=scope), app
        if origin := headers.get("origin"):
            origin = origin.partition("://")[2]
        if origin not in (None, headers.get("host")):
            # A browser that has signed in also signs other pages' requests. MLflow trusts any on loopback.
            answer = PlainTextResponse("Requests from other pages are refused.", 403)
        elif (scope.get("method"), scope["path"]) != ("GET", "/health") and not hmac.compare_digest(
            headers.get("authorization", "").encode("latin-1"), wanted
        ):
            answer = PlainTextResponse(f"Sign in as {USER}, with the server's password.", 401, _CHALLENGE)
        await answer(scope, receive, send)

    return serve


def main() -> None:
    if not (password := take_secret("FAIRPIPE_MLFLOW_PASSWORD")):
        sys.exit("FAIRPIPE_MLFLOW_PASSWORD is not set.")
    variables = {}
    if len(sys.argv) == 2:
        listener = socket.socket(fileno=int(sys.argv[1]))
        with workspace_database() as database:
            artifacts = artifact_root()
    else:
        host, port, database, folder = sys.argv[1:]
        upgrade_postgres(database)
        listener = socket.create_server((host, int(port)))
        artifacts = "mlflow-artifacts:/"
        variables[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
        variables[constants.ARTIFACTS_DESTINATION_ENV_VAR] = folder
    # What `mlflow server` does before it starts the app, which has no place for a password.
    variables[constants.BACKEND_STORE_URI_ENV_VAR] = database
    variables[constants.REGISTRY_STORE_URI_ENV_VAR] = database
    variables[constants.ARTIFACT_ROOT_ENV_VAR] = artifacts
    with environment(variables, override=True):
        from mlflow.server.fastapi_app import app
        from mlflow.server.handlers import initialize_backend_stores

        initialize_backend_stores(database, database, artifacts)
        # The app's start-up serves only its assistant and its jobs, and would call on Docker.
        guarded = behind(password, app)
        settings = uvicorn.Config(guarded, lifespan="off", log_level="warning", timeout_graceful_shutdown=3)
        uvicorn.Server(settings).run([listener])


if __name__ == "__main__":
    main()
