"""The end of an audit: where it is published, and for a watched one the drift test and the alerts."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic_core import to_jsonable_python

from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import Settings
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.flows.audit import Audit
from fairpipe.flows.options import Publishing

if TYPE_CHECKING:
    from fairpipe.fairness.storage.store import Artifact

PublishingT = TypeVar("PublishingT", bound=Publishing)
_STOCK_NAMES = {"audit", "config", "eval", "fairpipe", "pipeline"}
_TRIAL = Notice(
    code="trial",
    message="This is a trial, run with other parameters than the audit's own. It sends no alert, is not in "
    "the audit's history, and leaves the audit's output folder as it was.",
)


class PublishedAudit(Audit[PublishingT]):
    """An audit whose report goes to MLflow, to Prefect and to an output folder."""

    def conclude(
        self,
        report: Report,
        config: Settings,
        *,
        options: Mapping[str, Any] | None = None,
        evidence: Mapping[str, "Artifact"] | None = None,
        trials: Mapping[str, Report] | None = None,
        model: "Artifact | None" = None,
    ) -> Report:
        """Publish the gated report, and return it as published. `Publication` describes the keywords."""
        from fairpipe.fairness.storage.evidence import Publication
        from fairpipe.tasks.verdict import publish

        asked, file = self.options, getattr(self.options, "config", None)
        name = named_after(file, getattr(asked, "profile", None)) or self.name.replace("_", "-")
        folder = expand_home(file).parent if isinstance(file, Path) else Path()
        to = Publication(
            name,
            config=as_written(config),
            config_folder=folder,
            options=dict(options or {}),
            output_dir=asked.output_dir and expand_home(asked.output_dir),
            mlflow_experiment=None if self.scratch else asked.mlflow_experiment or name,
            mlflow_run_name=asked.mlflow_run_name,
            evidence=evidence or {},
            trials=trials or {},
            history=asked.watch.name if asked.watch and not asked.watch.trial else None,
        )
        return publish(_watched(report, asked.watch) if asked.watch else report, to, model)


def named_after(config: object, profile: str | None) -> str | None:
    """The name of a config file's audit. Many folders have an `eval.yml`, so that takes its folder's too."""
    if not isinstance(config, Path):
        return None
    path = Path(os.path.normpath(config.absolute()))
    folder = path.parent.name if path.stem.lower() in _STOCK_NAMES else None
    return "-".join(filter(None, [folder, path.stem, profile]))


def as_written(config: Settings) -> dict[str, Any]:
    """The config as JSON that its loader reads back."""
    written: dict[str, Any] = to_jsonable_python(
        config.model_dump(exclude_defaults=True),
        fallback=lambda value: value.tolist() if hasattr(value, "tolist") else repr(value),
    )
    return written


def _watched(report: Report, watch: Watch) -> Report:
    from fairpipe.fairness.monitoring.history.store import History
    from fairpipe.tasks.monitoring import alert, check_drift

    named = {"audit_name": watch.name, "audit_date": datetime.now(UTC).date().isoformat()}
    report, moved = check_drift(report.extended(provenance=named), watch)
    if watch.trial:
        return report.extended(warnings=[_TRIAL], provenance={"trial": True})
    warnings = alert(report, watch, moved)
    History(watch.name).remember(report)
    return report.extended(warnings=warnings)
