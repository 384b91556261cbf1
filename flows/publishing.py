"""The end of every audit: where it is published, and for a watched one the drift test and the alerts."""

import os
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.core.settings import Settings
from fairpipe.fairness.monitoring.history import remember
from fairpipe.fairness.monitoring.watch import DRIFTED, NOT_PASSED, Watch
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.overwrites import check_outputs
from fairpipe.fairness.storage.store import Artifact
from fairpipe.tasks.verdict import Publication, publish

_STOCK_NAMES = {"audit", "config", "eval", "fairpipe", "pipeline"}


def destination(
    config: Path | Settings,
    default: str,
    output_dir: Path | None,
    experiment: str | None,
    run_name: str | None,
    *,
    profile: str | None = None,
    model: Path | None = None,
) -> Publication:
    """Where an audit goes, checked before its work. Its name is its config file's, or else `default`."""
    if output_dir is not None:
        check_outputs([config, model], {}, output_dir := expand_home(Path(output_dir)))
    name = default if isinstance(config, Settings) else _audit_name(config, profile)
    return Publication(
        name,
        config_folder=Path() if isinstance(config, Settings) else expand_home(Path(config)).parent,
        output_dir=output_dir,
        mlflow_experiment=experiment or name,
        mlflow_run_name=run_name,
    )


def _audit_name(config: Path, profile: str | None) -> str:
    """Many folders have an `eval.yml`, so such a name takes its folder's too."""
    path = Path(os.path.normpath(Path(config).absolute()))
    folder = path.parent.name if path.stem.lower() in _STOCK_NAMES else None
    return "-".join(filter(None, [folder, path.stem, profile]))


def as_written(config: Settings) -> dict[str, Any]:
    """The config as JSON that its loader reads back."""
    written: dict[str, Any] = to_jsonable_python(
        config.model_dump(exclude_defaults=True),
        fallback=lambda value: value.tolist() if hasattr(value, "tolist") else repr(value),
    )
    return {"data" if key == "data_url" else key: value for key, value in written.items()}


def conclude(report: Report, to: Publication, watch: Watch | None, model: Artifact | None = None) -> Report:
    if watch is None:
        return publish(report, to, model)
    from fairpipe.tasks.monitoring import alert, check_drift

    report, moved = check_drift(report, watch)
    verdict = {"status": report.gate and report.gate.status}
    if report.gate and not report.gate.passed:
        payload = {**verdict, "message": report.gate.message}
        report = report.extended(warnings=alert.labelled("gate")(NOT_PASSED, watch, payload))
    undelivered = []
    if moved:
        message = " ".join(notice.message for notice in report.warnings if notice.code == "drift")
        drift = {**verdict, "message": message, "moved": moved}
        undelivered = alert.labelled("drift")(DRIFTED, watch, drift)
    # Drift that somebody was not told of is left for the next run to find.
    if not undelivered:
        remember(watch.name, report)
    return publish(report.extended(warnings=undelivered), to, model)
