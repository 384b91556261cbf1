"""Record what an LLM audit's recording lacks, audit it again, and report what moved.

`check_recording` and the audit ask for a re-recording by an event. This never does, so it cannot loop.
"""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from filelock import FileLock

from fairpipe.fairness.client.live import CacheMissError
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import recorded_report
from fairpipe.fairness.core.errors import RecordingIncomplete
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.workspace import workspace
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.monitoring.recording.requests import close_request, note_request, oldest_allowed
from fairpipe.fairness.monitoring.recording.staleness import drop_unsaved_before
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.flows.audit import Audit
from fairpipe.flows.audits.llm_eval import LLMEval, LLMOptions
from fairpipe.flows.options import Internal, Refreshing
from fairpipe.tasks.monitoring import announce_recording


class RerecordOptions(Refreshing, LLMOptions):
    watch: Annotated[Watch, Internal("The audit's name, its age limit and its alerts.")]
    asked_at: Annotated[
        datetime | None, Internal("Ask every prompt again, unless that was done since this time.")
    ] = None


class RenewRecording(Audit[RerecordOptions]):
    def check(self) -> None:
        self.audit = LLMEval(self.options)
        self.endpoint = self.audit.config.endpoint()

    def run(self) -> Report:
        asked, watch = self.options, self.options.watch
        # The need is judged under the lock, so that events which queued up pay for one recording.
        with self._one_at_a_time():
            if since := datetime.now(UTC) if asked.refresh else asked.asked_at:
                note_request(watch, since)
            recorded = self._renewed(watch)
            if not watch.trial:
                close_request(watch)
        last, digest = History(watch.name).last_run(), Recording(self.endpoint).digest
        if not recorded and last and last.about.data_digest == digest:
            current = Notice(code="up_to_date", message="The recording is up to date, and was audited.")
            return Report(title="Recording", warnings=(current,))
        return self.audit.publish(self.audit.measure(may_record=False), recorded.sections if recorded else ())

    def _one_at_a_time(self) -> FileLock:
        folder = Recording(self.endpoint).folder.resolve()
        return FileLock(workspace() / "locks" / f"{hashlib.sha256(bytes(folder)).hexdigest()[:16]}.lock")

    def _renewed(self, watch: Watch) -> Report | None:
        oldest = oldest_allowed(watch)
        if (need := self.audit.stages.recording_need(oldest)) is None:
            return None
        if need.refresh and not need.missing and not watch.trial and not History(watch.name).last_run():
            with suppress(CacheMissError):  # The judge's recording may be the one that lacks something.
                History(watch.name).remember(self.audit.measure(may_record=False).report)
        if oldest:
            drop_unsaved_before(self.endpoint, oldest)
        done = self.audit.stages.record(need.refresh and not need.of_judge, need.refresh)
        if failed := sum(one.failed for _, one in done):
            raise RecordingIncomplete(
                f"{failed:,} calls failed, so the audit was not run again. The old replies are kept, and "
                "the next re-recording repeats only the failed calls."
            )
        announce_recording(need, watch.name)
        return recorded_report(done)
