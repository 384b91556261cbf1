"""Reaching MLflow: the server that the user named, or else the workspace's database."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fairpipe.fairness.core.environment import environment, switch_off_telemetry
from fairpipe.fairness.storage.stack import running, same_server
from fairpipe.fairness.storage.tracking.database import artifact_root, workspace_database

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger("fairpipe")
_SETTINGS = {
    # By default a server that is down holds the verdict back for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    # Standard output is the report's.
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def preload() -> None:
    """Do MLflow's slow imports now, for a caller that would otherwise sit waiting."""
    switch_off_telemetry()
    with suppress(Exception):  # Logging the run meets the same error, and reports it.
        import mlflow.store.tracking.sqlalchemy_store  # noqa: F401


@contextmanager
def tracking_client() -> Iterator[tuple["MlflowClient", str | None]]:
    """A client, and for the workspace's own database the place for its artifacts.

    The server of `fairpipe up` only shows that database, so its password never has to be sent.
    """
    switch_off_telemetry()
    from mlflow import MlflowClient

    uri, logger = os.environ.get("MLFLOW_TRACKING_URI"), logging.getLogger("mlflow")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with environment(_SETTINGS):
            if uri and not ((stack := running()) and same_server(uri, stack.mlflow)):
                yield MlflowClient(uri), None
                return
            with workspace_database() as database:
                yield MlflowClient(database), artifact_root()
    finally:
        logger.setLevel(level)


def mlflow_app() -> str | None:
    """Where a browser reaches MLflow, if a server shows it."""
    server = os.environ.get("MLFLOW_TRACKING_URI") or (stack.mlflow if (stack := running()) else None)
    if not (server and server.lower().startswith(("http://", "https://"))):
        return None
    try:
        base = urlsplit(os.environ.get("FAIRPIPE_MLFLOW_UI_URL") or server)
    except ValueError:
        base = urlsplit("")
    if base.scheme not in ("http", "https"):
        log.warning("There is no link to the MLflow run: FAIRPIPE_MLFLOW_UI_URL is not an http(s) address.")
        return None
    return base.geturl()
