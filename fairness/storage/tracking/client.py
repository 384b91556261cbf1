"""Reaching MLflow: the server that the user named, or else the workspace's database."""

import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fairpipe.fairness.core.environment import environment
from fairpipe.fairness.storage.stack import running, same_server
from fairpipe.fairness.storage.tracking.database import artifact_root, quiet_mlflow, workspace_database
from fairpipe.fairness.storage.tracking.entries import ExperimentEntry, RunEntry, written
from fairpipe.fairness.storage.tracking.keys import slug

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


def named_tracking_uri() -> str | None:
    """The server of `fairpipe up` only shows the workspace's database, so its password is never sent."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return None if not uri or ((stack := running()) and same_server(uri, stack.mlflow)) else uri


@contextmanager
def tracking_client() -> Iterator[tuple["MlflowClient", str | None]]:
    """A client, and for the workspace's own database the place for its artifacts."""
    with quiet_mlflow(), environment(_SETTINGS):
        from mlflow import MlflowClient

        if uri := named_tracking_uri():
            yield MlflowClient(uri), None
            return
        with workspace_database() as database:
            yield MlflowClient(database), artifact_root()


def prepare_tracking() -> None:
    """Create or migrate the workspace's database now, for a caller that would otherwise sit waiting."""
    if not named_tracking_uri():
        with (
            suppress(Exception),
            workspace_database(),
        ):  # Logging the run meets the same error, and reports it.
            pass


@dataclass(frozen=True)
class ThroughClient:
    """A `Tracker` for whatever MLflow's client can reach."""

    client: "MlflowClient"
    artifact_root: str | None

    def experiment(self, name: str) -> ExperimentEntry | None:
        found = self.client.get_experiment_by_name(name)
        return ExperimentEntry(str(found.experiment_id), found.lifecycle_stage != "active") if found else None

    def add_experiment(self, name: str, tags: Mapping[str, str]) -> str:
        from mlflow.exceptions import MlflowException

        try:
            folder = self.artifact_root and f"{self.artifact_root}/{slug(name)}"
            return self.client.create_experiment(name, folder, dict(tags))
        except MlflowException:
            if (found := self.experiment(name)) is None:
                raise
            return found.id

    def add_run(self, experiment_id: str, run: RunEntry) -> str:
        run_id: str = self.client.create_run(
            experiment_id, tags=dict(run.tags), run_name=run.name
        ).info.run_id
        try:
            with tempfile.TemporaryDirectory() as scratch:
                self._fill(experiment_id, run_id, run, Path(scratch))
        except BaseException:
            with suppress(Exception):
                self.client.set_terminated(run_id, "FAILED")
            raise
        self.client.set_terminated(run_id)
        return run_id

    def set_tag(self, run_id: str, key: str, text: str) -> None:
        self.client.set_tag(run_id, key, text, synchronous=True)

    def _fill(self, experiment_id: str, run_id: str, run: RunEntry, scratch: Path) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag, LoggedModelOutput, Metric, Param

        client, params = self.client, [Param(*item) for item in run.params.items()]
        client.log_batch(run_id, [Metric(*point) for point in run.metrics], params, synchronous=True)
        if data := run.data:
            dataset = Dataset(data.name, data.digest, data.source_type, data.source)
            client.log_inputs(run_id, [DatasetInput(dataset, [InputTag(*data.context)])])
        if run.files:
            client.log_artifacts(run_id, written(scratch / "run", run.files))
        if run.model:
            model_id = client.create_logged_model(experiment_id, name="model", source_run_id=run_id).model_id
            client.log_model_artifacts(
                model_id, written(scratch / "model", run.model.files(run_id, model_id))
            )
            client.finalize_logged_model(model_id, "READY")
            client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])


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
