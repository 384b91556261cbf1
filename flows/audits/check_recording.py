"""Ask for a re-recording if the model or the prompts have changed, or the recording is too old."""

from pathlib import Path
from typing import Annotated

from fairpipe.fairness.monitoring.recording.requests import oldest_allowed
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.flows.audit import Audit
from fairpipe.flows.audits.llm_eval import LLMEval, LLMOptions
from fairpipe.flows.options import CONFIG, Internal, Options
from fairpipe.tasks.monitoring import ask_for_recording


class CheckRecordingOptions(Options):
    config: Annotated[Path, CONFIG]
    watch: Annotated[Watch, Internal("The audit's name, and its age limit.")]


class CheckRecording(Audit[CheckRecordingOptions]):
    def check(self) -> None:
        self.audit = LLMEval(LLMOptions(config=self.options.config))

    def run(self) -> Report:
        watch = self.options.watch
        if need := self.audit.stages.recording_need(oldest_allowed(watch)):
            ask_for_recording(need, watch.name, need.reason)
        return Report(title="Recording", warnings=(need.notice(),) if need else ())
