"""Keeping a deployed LLM audit's recording current.

`check_recording` and the audit ask for a re-recording by an event. `rerecord` never does, so it cannot loop.
"""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from fairpipe.fairness.client.live import CacheMissError
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import recorded_report
from fairpipe.fairness.core.errors import RecordingIncomplete
from fairpipe.fairness.core.policy import Metrics, Thresholds
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.workspace import workspace
from fairpipe.fairness.monitoring.history import (
    last_run,
    note_request,
    oldest_allowed,
    pending_request,
    read_report,
    remember,
)
from fairpipe.fairness.monitoring.staleness import drop_unsaved_before
from fairpipe.fairness.monitoring.watch import RENEWED, Watch
from fairpipe.fairness.report.model import Report
from fairpipe.flows.llm_audits import llm_publication, recording_need, run_llm_stages, run_recording_stages
from fairpipe.flows.llm_request import LLMRequest, check_llm_request
from fairpipe.flows.publishing import conclude, destination
from fairpipe.tasks.monitoring import alert, ask_for_recording
from fairpipe.tasks.stage import caching


def check_recording(config: Path, watch: Watch) -> Report:
    """Ask for a re-recording if the model or the prompts have changed, or the recording is too old.

    Args:
        config: The LLM audit's YAML file.
        watch: The audit's name, and its age limit.
    """
    with caching():
        if need := recording_need(check_llm_request(config), oldest_allowed(watch)):
            ask_for_recording(need, watch.name, need.reason)
    return Report(title="Recording", warnings=(need.notice(),) if need else ())


def rerecord(
    config: Path,
    watch: Watch,
    refresh: bool = False,
    asked_at: datetime | None = None,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
    min_group_size: int = 5,
    allow_small_samples: bool = False,
    ci_level: float = 0.95,
    resamples: int = 2000,
    random_state: int = 42,
    output_dir: Path | None = None,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
) -> Report:
    """Record what an LLM audit's recording lacks, audit it again, and report what moved.

    Args:
        config: The audit's YAML file.
        watch: The audit's name, its age limit and its alerts.
        refresh: Ask every prompt again, however young the recording is.
        asked_at: Ask every prompt again, unless that was done since this time.
        metric: The evaluator that `threshold` bounds. By default, each.
        threshold: The most that it may be. It takes the place of the config's policy.
        min_group_size: Groups with fewer scored replies are reported, but not compared.
        allow_small_samples: Compare them anyway, with a caveat.
        ci_level: The level of every interval.
        resamples: The number of permutations.
        random_state: The seed of the permutations.
        output_dir: A folder for the report, the config and the evidence.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
    """
    request = check_llm_request(
        config,
        metric,
        threshold,
        min_group_size=min_group_size,
        allow_small_samples=allow_small_samples,
        ci_level=ci_level,
        resamples=resamples,
        random_state=random_state,
    )
    to = destination(config, "llm-eval", output_dir, mlflow_experiment, mlflow_run_name)
    with caching():
        # The need is judged under the lock, so that events which queued up pay for one recording.
        with _one_at_a_time(request):
            if refresh or asked_at:
                note_request(watch, asked_at if asked_at and not refresh else datetime.now(UTC))
            recorded = _renewed(request, watch)
            pending_request(watch.name).unlink(missing_ok=True)
        last = last_run(watch.name)
        digest = Recording(request.config.endpoint()).digest
        if not recorded and last.exists() and read_report(last).provenance.get("data_digest") == digest:
            current = Notice(code="up_to_date", message="The recording is up to date, and was audited.")
            return Report(title="Recording", warnings=(current,))
        audit = run_llm_stages(request, may_record=False)
        report = audit.report.extended(sections=recorded.sections if recorded else ())
        return conclude(report, llm_publication(request, audit, to), watch)


def _one_at_a_time(request: LLMRequest) -> FileLock:
    folder = Recording(request.config.endpoint()).folder.resolve()
    return FileLock(workspace() / "locks" / f"{hashlib.sha256(bytes(folder)).hexdigest()[:16]}.lock")


def _renewed(request: LLMRequest, watch: Watch) -> Report | None:
    oldest = oldest_allowed(watch)
    if (need := recording_need(request, oldest)) is None:
        return None
    if need.refresh and not need.missing and not last_run(watch.name).exists():
        with suppress(CacheMissError):  # The judge's recording may be the one that lacks something.
            remember(watch.name, run_llm_stages(request, may_record=False).report)
    if oldest:
        drop_unsaved_before(request.config.endpoint(), oldest)
    done = run_recording_stages(request, need.refresh and not need.of_judge, need.refresh)
    if failed := sum(one.failed for _, one in done):
        raise RecordingIncomplete(
            f"{failed:,} calls failed, so the audit was not run again. The old replies are kept, and "
            "the next re-recording repeats only the failed calls."
        )
    alert.labelled("renewed")(RENEWED, watch.model_copy(update={"notify": []}), {"message": need.message})
    return recorded_report(done)
