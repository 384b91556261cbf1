"""The workspace: the folder that holds cached artifacts, MLflow's database and Prefect's home."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from fairpipe.fairness.errors import StorageError
from fairpipe.fairness.yaml_files import expand_home

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def switch_off_telemetry() -> None:
    """Call before importing Prefect, MLflow or Great Expectations. A switch that the user set stays."""
    for name, value in TELEMETRY_OFF.items():
        os.environ.setdefault(name, value)


def workspace() -> Path:
    """`FAIRPIPE_HOME`, or else `.fairpipe` in the working directory, created if need be."""
    root = expand_home(Path(os.environ.get("FAIRPIPE_HOME") or ".fairpipe")).absolute()
    try:
        _create(root)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        raise StorageError(
            f"the workspace {root} cannot be written ({error.strerror}). "
            "Set FAIRPIPE_HOME to a writable folder."
        ) from None
    return root


def _create(root: Path) -> None:
    try:
        root.mkdir(mode=0o700, parents=True)
    except OSError:
        return
    try:
        # Artifacts hold rows of the user's data, which must not reach a repository by accident.
        (root / ".gitignore").write_text("*\n")
    except OSError:
        # Otherwise the next run would take the folder as finished.
        (root / ".gitignore").unlink(missing_ok=True)
        root.rmdir()
        raise


@contextmanager
def setting_up(database: Path) -> Iterator[None]:
    """Create or migrate a SQLite database, one process at a time.

    Migrations are not transactional, so a database whose creation was cut short is started afresh.
    """
    from filelock import FileLock

    unfinished = Path(f"{database}.unfinished")
    with FileLock(f"{database}.lock"):
        if unfinished.exists() or not database.exists():
            unfinished.touch()
            for suffix in ("", "-journal", "-wal", "-shm"):
                Path(f"{database}{suffix}").unlink(missing_ok=True)
        yield
        unfinished.unlink(missing_ok=True)


@contextmanager
def environment_defaults(defaults: Mapping[str, str]) -> Iterator[None]:
    """For the length of the block, set those of the variables that the user has not."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
