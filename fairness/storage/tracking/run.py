"""Logging an audit as an MLflow run. MLflow is imported only on use."""

import json
import logging
import platform
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.evidence import Publication
from fairpipe.fairness.storage.folder import CONFIG, MODEL, report_files
from fairpipe.fairness.storage.links import mlflow_run_url
from fairpipe.fairness.storage.tracking.client import mlflow_app, tracking_client
from fairpipe.fairness.storage.tracking.keys import labels, report_metrics, slug, trial_metrics
from fairpipe.fairness.storage.tracking.views import (
    GROUPS,
    dataset_input,
    group_table,
    report_tags,
    trial_tags,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger("fairpipe")
_MAX_PARAM_LENGTH = 6000
_MODEL_LIBRARIES = ("fairpipe-flows", "numpy", "pandas", "scikit-learn", "scipy", "skops")


@dataclass(frozen=True)
class SavedModel:
    """A model as skops wrote it, with the types that loading it has to trust."""

    content: bytes
    trusted_types: Sequence[str]


def log_run(
    report: Report,
    to: Publication,
    tags: Mapping[str, str | None],
    model: SavedModel | None,
    link: Callable[[str], None],
) -> str:
    """Log the audit as a run of its own, whatever run is active, and return the run's id.

    `link` is given the address of the run's page, if a server has one. Each trial is a nested run.
    """
    files = report_files(report, to.config, to.config_folder)
    files["labels.json"] = json.dumps(labels(report)).encode()
    files |= {GROUPS: group_table(report)} if report.groups else {}
    texts = {key: text[:_MAX_PARAM_LENGTH] for key, text in _flat(json.loads(files[CONFIG]) | to.options)}
    with tracking_client() as (client, root), tempfile.TemporaryDirectory() as scratch:
        from mlflow.entities import Metric, Param

        experiment_id = _experiment_id(client, str(to.mlflow_experiment), root)

        @contextmanager
        def run(name: str | None, tags: Mapping[str, str | None], values: dict[str, float]) -> Iterator[str]:
            given, now = {key: text for key, text in tags.items() if text}, int(time.time() * 1000)
            run_id = client.create_run(experiment_id, tags=given, run_name=name).info.run_id
            try:
                client.log_batch(run_id, [Metric(*item, now, 0) for item in values.items()], synchronous=True)
                yield run_id
            except BaseException:
                with suppress(Exception):
                    client.set_terminated(run_id, "FAILED")
                raise
            client.set_terminated(run_id)

        own_tags = {f"fairpipe.{key}": text for key, text in tags.items()}
        with run(to.mlflow_run_name, report_tags(report) | own_tags, report_metrics(report)) as run_id:
            client.log_batch(run_id, params=[Param(*item) for item in texts.items()], synchronous=True)
            if dataset := dataset_input(report):
                client.log_inputs(run_id, [dataset])
            client.log_artifacts(run_id, _written(Path(scratch) / "run", files))
            if model:
                _log_model(client, experiment_id, run_id, model, Path(scratch) / "model")
            for name, trial in to.trials.items():
                with run(name, trial_tags(run_id, name, trial), trial_metrics(trial)):
                    pass
    if app := mlflow_app():
        link(mlflow_run_url(app, run_id, experiment_id))
    return run_id


def _experiment_id(client: "MlflowClient", wanted: str, root: str | None) -> str:
    from mlflow.exceptions import MlflowException

    # A deleted experiment keeps its name. Restoring it would bring back runs that somebody removed.
    name, numbers = wanted, count(2)
    while (experiment := client.get_experiment_by_name(name)) and experiment.lifecycle_stage != "active":
        name = f"{wanted}-{next(numbers)}"
    if experiment is None:
        if name != wanted:
            log.warning("The MLflow experiment %r was deleted, so its runs now go to %r.", wanted, name)
        try:
            # Without the tag, MLflow's UI opens on traces, of which there are none, and not on runs.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(name, root and f"{root}/{slug(name)}", kind)
        except MlflowException:
            # Another audit may have just created it.
            if (experiment := client.get_experiment_by_name(name)) is None:
                raise
    return str(experiment.experiment_id)


def _log_model(
    client: "MlflowClient", experiment_id: str, run_id: str, model: SavedModel, folder: Path
) -> None:
    """Log the saved bytes in MLflow's scikit-learn flavour.

    `mlflow.sklearn.log_model` wants a live estimator, and loading one would triple a cached run's imports.
    """
    from mlflow.entities import LoggedModelOutput
    from mlflow.models import Model

    versions = {name: metadata.version(name) for name in _MODEL_LIBRARIES}
    logged = client.create_logged_model(experiment_id, name="model", source_run_id=run_id)
    description = Model(artifact_path="model", run_id=run_id, model_id=logged.model_id)
    description.add_flavor(
        "python_function",
        loader_module="mlflow.sklearn",
        model_path=MODEL,
        predict_fn="predict",
        python_version=platform.python_version(),
        env={"virtualenv": "python_env.yaml"},
    )
    description.add_flavor(
        "sklearn",
        pickled_model=MODEL,
        serialization_format="skops",
        sklearn_version=versions["scikit-learn"],
        skops_trusted_types=list(model.trusted_types),
    )
    environment = {"python": platform.python_version(), "dependencies": ["-r requirements.txt"]}
    files = {
        MODEL: model.content,
        "MLmodel": description.to_yaml().encode(),
        "requirements.txt": "".join(f"{name}=={version}\n" for name, version in versions.items()).encode(),
        "python_env.yaml": json.dumps(environment).encode(),
    }
    client.log_model_artifacts(logged.model_id, _written(folder, files))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])


def _written(folder: Path, files: Mapping[str, bytes]) -> str:
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return str(folder)


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Sections one level deep as dotted keys; anything deeper as JSON."""
    for name, value in values.items():
        if isinstance(value, Mapping) and value and not prefix:
            yield from _flat(value, f"{slug(name)}.")
        elif value is not None:
            yield prefix + slug(name), value if isinstance(value, str) else json.dumps(value)
