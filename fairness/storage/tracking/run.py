"""Logging an audit as an MLflow run."""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any

from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.evidence import Publication
from fairpipe.fairness.storage.folder import CONFIG, report_files
from fairpipe.fairness.storage.links import mlflow_route, mlflow_run_url
from fairpipe.fairness.storage.tracking.client import (
    ThroughClient,
    mlflow_app,
    named_tracking_uri,
    tracking_client,
)
from fairpipe.fairness.storage.tracking.entries import MetricPoint, RunEntry, SavedModel, Tracker
from fairpipe.fairness.storage.tracking.keys import labels, report_metrics, slug, trial_metrics, window_points
from fairpipe.fairness.storage.tracking.tables import workspace_tables
from fairpipe.fairness.storage.tracking.views import (
    GROUPS,
    audited_data,
    group_table,
    report_tags,
    trial_tags,
    verdict_markdown,
)

log = logging.getLogger("fairpipe")
_HTML = "report.html"
_MAX_PARAM_LENGTH, _MAX_TAG_LENGTH = 6000, 8000
# MLflow's earlier UIs open on runs by this tag. The present one goes by its browser: see mlflow_app.js.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


def log_run(
    report: Report,
    to: Publication,
    tags: Mapping[str, str | None],
    model: SavedModel | None,
    link: Callable[[str, str], None],
) -> str:
    """Log the audit as a run of its own, whatever run is active, and return the run's id.

    If a server shows it, `link` is given the addresses of the run and of its report.
    Each trial is a nested run.
    """
    files = report_files(report, to.config, to.config_folder)
    files["labels.json"] = json.dumps(labels(report)).encode()
    files |= {GROUPS: group_table(report)} if report.groups else {}
    run = RunEntry(
        name=to.mlflow_run_name or to.name,
        tags=_given(report_tags(report) | {f"fairpipe.{key}": text for key, text in tags.items()}),
        metrics=[*_points(report_metrics(report)), *window_points(report)],
        params={key: text[:_MAX_PARAM_LENGTH] for key, text in _flat(json.loads(files[CONFIG]) | to.options)},
        files=files,
        data=audited_data(report),
        model=model,
    )
    with _tracker() as tracker:
        experiment_id = _experiment_id(tracker, str(to.mlflow_experiment))
        run_id = tracker.add_run(experiment_id, run)
        # With no server in it, the link holds wherever the database is served.
        opening = f"**[Open the report]({mlflow_route(run_id, experiment_id, _HTML)})**"
        tracker.set_tag(run_id, "mlflow.note.content", f"{opening}\n\n{verdict_markdown(report)}")
        for name, trial in to.trials.items():
            nested = RunEntry(name, _given(trial_tags(run_id, name, trial)), _points(trial_metrics(trial)))
            tracker.add_run(experiment_id, nested)
    if app := mlflow_app():
        link(*(mlflow_run_url(app, run_id, experiment_id, file) for file in ("", _HTML)))
    return run_id


@contextmanager
def _tracker() -> Iterator[Tracker]:
    if not named_tracking_uri():
        with workspace_tables() as tables:
            if tables:
                yield tables
                return
    with tracking_client() as (client, root):
        yield ThroughClient(client, root)


def _experiment_id(tracker: Tracker, wanted: str) -> str:
    # A deleted experiment keeps its name. Restoring it would bring back runs that somebody removed.
    name, numbers = wanted, count(2)
    while (experiment := tracker.experiment(name)) and experiment.deleted:
        name = f"{wanted}-{next(numbers)}"
    if experiment:
        return experiment.id
    if name != wanted:
        log.warning("The MLflow experiment %r was deleted, so its runs now go to %r.", wanted, name)
    return tracker.add_experiment(name, _EXPERIMENT_TAGS)


def _points(values: Mapping[str, float]) -> list[MetricPoint]:
    now = int(time.time() * 1000)
    return [MetricPoint(key, value, now) for key, value in values.items()]


def _given(tags: Mapping[str, str | None]) -> dict[str, str]:
    return {key: text[:_MAX_TAG_LENGTH] for key, text in tags.items() if text}


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Sections one level deep as dotted keys; anything deeper as JSON."""
    for name, value in values.items():
        if isinstance(value, Mapping) and value and not prefix:
            yield from _flat(value, f"{slug(name)}.")
        elif value is not None:
            yield prefix + slug(name), value if isinstance(value, str) else json.dumps(value)
