"""Finding an existing model's skops file, on disk or in MLflow. Nothing is loaded here."""

import hashlib
import json
import logging
import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from fairpipe.fairness.core.config import is_model_uri
from fairpipe.fairness.core.errors import DataError, FairpipeError, MissingFileError, listed
from fairpipe.fairness.core.settings import Names
from fairpipe.fairness.core.workspace import environment_defaults, switch_off_telemetry
from fairpipe.fairness.core.yaml_files import read_yaml
from fairpipe.fairness.storage.folder import CONFIG, MANIFEST, MODEL
from fairpipe.fairness.storage.stack import running
from fairpipe.fairness.storage.tracking.run import tracking_client

log = logging.getLogger("fairpipe")
_PICKLES = (".pkl", ".pickle", ".joblib")


@dataclass(frozen=True)
class Origin:
    """What the audit that trained a model recorded of it."""

    data_digest: str
    positive_label: Names | None


@dataclass(frozen=True)
class ModelFile:
    """A skops file. As the input of a stage it is known by its content, since an alias can move."""

    name: str
    content: bytes = field(repr=False)
    signature: dict[str, str] = field(default_factory=dict)
    """The input columns of an MLflow signature, each with its type."""
    origin: Origin | None = None

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def identity(self) -> object:
        return [self.digest, self.signature, repr(self.origin)]


def find_model(given: str) -> ModelFile:
    """The model at a path, in an MLflow model's folder, or at a `runs:/` or `models:/` URI."""
    if is_model_uri(given):
        return _downloaded(given)
    path = Path(given)
    model = _read(path, path.name)
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        manifest, config = (json.loads((path.parent / name).read_bytes()) for name in (MANIFEST, CONFIG))
        if manifest["sha256"][MODEL] == model.digest:
            return replace(model, origin=Origin(manifest["data_digest"], config.get("positive_label")))
    return model


def _read(path: Path, name: str) -> ModelFile:
    if path.suffix.lower() in _PICKLES:
        raise _pickled(name)
    try:
        if path.is_dir():
            return _from_folder(path, name)
        content = path.read_bytes()
    except FairpipeError:
        raise
    except OSError as error:
        raise MissingFileError(
            f"the model {name} cannot be read ({error.strerror}). Check its path."
        ) from None
    if content.startswith(b"\x80"):
        raise _pickled(name)
    if not content.startswith(b"PK"):
        raise DataError(f"the model {name} is not a skops file. Save it with skops.io.dump(model, PATH).")
    return ModelFile(name, content)


def _from_folder(folder: Path, name: str) -> ModelFile:
    """MLflow's own loaders would trust the types, and import the code, that the model itself lists."""
    if not (folder / "MLmodel").is_file():
        raise DataError(f"the model {name} is a folder with no MLmodel file. Name the skops file itself.")
    described = read_yaml(folder / "MLmodel")
    try:
        if (flavor := described["flavors"].get("sklearn")) is None:
            raise DataError(
                f"the model {name} has the flavours {listed(described['flavors'])}, and only 'sklearn' "
                "can be audited. Write its decisions to a column, and name that as predictions.y_pred."
            )
        if flavor.get("serialization_format") != "skops":
            raise _pickled(name)
        inputs = json.loads((described.get("signature") or {}).get("inputs") or "[]")
        signature = {
            str(one["name"]): one["type"] for one in inputs if "name" in one and "tensor-spec" not in one
        }
        file = folder / Path(flavor["pickled_model"]).name
    except (LookupError, TypeError, AttributeError, json.JSONDecodeError):
        raise DataError(f"the MLmodel file of {name} is damaged. Log the model again.") from None
    return replace(_read(file, name), signature=signature)


def _downloaded(uri: str) -> ModelFile:
    switch_off_telemetry()
    from mlflow.artifacts import download_artifacts

    server = os.environ.get("MLFLOW_TRACKING_URI") or (stack.mlflow if (stack := running()) else None)
    try:
        with (
            tracking_client(server) as (client, _),
            # A `models:/` URI is looked up at the process's address, whatever the call is given.
            environment_defaults({"MLFLOW_TRACKING_URI": client.tracking_uri}),
            tempfile.TemporaryDirectory() as scratch,
        ):
            path = Path(download_artifacts(uri, dst_path=scratch, tracking_uri=client.tracking_uri))
            model = _read(path, uri)
            with suppress(Exception):  # The model may have no run, or outlive it.
                run = client.get_run(read_yaml(path / "MLmodel")["run_id"]).data
                origin = Origin(run.tags["fairpipe.data_digest"], run.params.get("positive_label"))
                return replace(model, origin=origin)
            return model
    except FairpipeError:
        raise
    except Exception as error:
        # MLflow's messages can quote the tracking address, password included.
        log.debug("MLflow failed.", exc_info=True)
        raise DataError(
            f"MLflow did not give the model {uri} ({getattr(error, 'error_code', type(error).__name__)}). "
            "Check the URI and MLFLOW_TRACKING_URI; --verbose shows the cause."
        ) from None


def _pickled(name: str) -> DataError:
    return DataError(
        f"the model {name} is a pickle, which can run any code, so it is never loaded. Where you trust it, "
        "save it again with skops.io.dump, or log it to MLflow with serialization_format='skops'."
    )
