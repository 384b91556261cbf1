"""MLflow's server, behind the password in FAIRPIPE_MLFLOW_PASSWORD. Run it as a module.

With a listener's descriptor it serves the workspace. With HOST PORT DATABASE_URL ARTIFACTS_FOLDER it
serves a PostgreSQL database, and keeps the files that its clients send.
"""

import socket
import sys
from pathlib import Path

import uvicorn
from mlflow.server import constants

from fairpipe.fairness.core.environment import environment, take_secret
from fairpipe.fairness.storage.tracking.database import artifact_root, upgrade_postgres, workspace_database
from fairpipe.flows.servers.access import behind
from fairpipe.flows.servers.scripts import with_script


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
        index = Path(constants.__file__).parent / "js" / "build" / "index.html"
        guarded = behind(password, with_script(app, "mlflow_app.js", index, "/"))
        settings = uvicorn.Config(guarded, lifespan="off", log_level="warning", timeout_graceful_shutdown=3)
        uvicorn.Server(settings).run([listener])


if __name__ == "__main__":
    main()
