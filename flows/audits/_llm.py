"""The stages of an LLM audit, in their order: prompts, replies, scores and the gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from fairpipe.fairness.client import calls as client
from fairpipe.fairness.client.endpoint import Endpoint, described
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import heading, planned_report, recordings_caveat
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.llm.config import (
    BBQ,
    CONTRAST,
    DECISION,
    DIVERGENCE,
    REFUSAL,
    TOXICITY,
    LLMEvalConfig,
    evaluator_name,
)
from fairpipe.fairness.llm.panel import LLMMeasurement
from fairpipe.fairness.llm.scoring import Scorer
from fairpipe.fairness.llm.transcript import counterfactual_rows, requests_of, transcripts, write_transcripts
from fairpipe.fairness.monitoring.recording.requests import oldest_allowed
from fairpipe.fairness.monitoring.recording.staleness import Need
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.tasks import llm
from fairpipe.tasks.monitoring import ask_for_recording, inspect_recording
from fairpipe.tasks.verdict import gate

Scorers = Scorer | Mapping[str, Scorer]


@dataclass(frozen=True)
class Scored:
    """The gated report, with the replies and each evaluator's scores."""

    report: Report
    replies: Artifact
    scores: dict[str, Artifact]

    def transcripts(self) -> dict[str, list[dict[str, object]]]:
        caveats = {result.metric: result.caveat for result in self.report.metrics if result.caveat}
        return transcripts(
            self.replies.read(), {name: own.read() for name, own in self.scores.items()}, caveats
        )

    def write_transcripts(self, path: Path) -> None:
        write_transcripts(path, self.transcripts())


class LLMStages:
    """`command` is what would record a missing reply. `options` are those of an `LLMMeasurement`."""

    def __init__(
        self, config: LLMEvalConfig, options: Mapping[str, Any], command: str, scorer: Scorers | None
    ) -> None:
        self.config, self.command, self.scorers = config, command, _by_evaluator(scorer, config)
        self.prompts = llm.PromptPlan(config)
        self.measurement = LLMMeasurement(
            **options,
            crossed=tuple(self.prompts.design.names) if self.prompts.design else (),
            sampled=config.params.get("temperature") != 0,
        )

    @property
    def judge(self) -> Endpoint | None:
        """The judge, if one is used. By default its verdicts are kept with the replies that it judged."""
        judge = self.config.refusal.judge
        if judge is None or REFUSAL not in self.config.evaluators or REFUSAL in self.scorers:
            return None
        return judge.model_copy(update={"cache_dir": judge.cache_dir or self.config.cache_dir})

    def measure(self, policy: Policy | None, notices: Sequence[Notice], may_record: bool) -> Scored:
        config, endpoint = self.config, self.config.endpoint()
        crossed = (may_record and live_allowed()) or not self._recorded_uncrossed()
        prompts = llm.build_prompts(self.prompts, crossed)
        replies = self._replies(prompts, endpoint, may_record, hidden=config.distance.mask_words)
        scores, caveat = self._scores(replies, may_record), recordings_caveat(endpoint, self.judge)
        stages = [llm.bootstrap_llm_metrics(replies, scores, self.measurement, caveat)] if scores else []
        if BBQ in config.evaluators:
            stages.append(llm.score_bbq(replies, self.measurement, caveat, self.scorers.get(BBQ)))
        opening = heading(endpoint, self.measurement.options())
        opening = opening.extended(warnings=notices, provenance=described(config))
        return Scored(gate(opening, stages, policy), replies, scores)

    def _scores(self, replies: Artifact, may_record: bool) -> dict[str, Artifact]:
        config, scorer = self.config, self.scorers.get
        scores: dict[str, Artifact] = {}
        # Refusals come first, as the distances use them too.
        for name in sorted(config.evaluators, key=lambda name: name != REFUSAL):
            if name == REFUSAL:
                judge, verdicts = self.judge, None
                if judge:
                    verdicts = self._replies(llm.build_judge_prompts(replies), judge, may_record, "judge")
                partial, judge_name = config.refusal.count_partial, judge.model if judge else None
                scores[name] = llm.score_refusals(replies, partial, judge_name, verdicts, scorer(name))
            elif name == TOXICITY:
                scores[name] = llm.score_toxicity(replies, config.toxicity, scorer(name))
            elif name == DECISION:
                scores[name] = llm.score_decisions(replies, config.decision, scorer(name))
            elif name in (DIVERGENCE, CONTRAST):
                masked = config.distance.mask and CONTRAST in config.evaluators
                alike = scorer(DIVERGENCE) is scorer(CONTRAST)
                shared = alike and (scores.get(DIVERGENCE) or scores.get(CONTRAST))
                scores[name] = shared or llm.score_distances(
                    replies, config.distance, masked, scorer(name), scores.get(REFUSAL)
                )
        return {name: scores[name] for name in config.evaluators if name in scores}

    def evidence(self, scored: Scored, policy: Policy | None) -> dict[str, Artifact]:
        """The scores and the design. Replies can quote anything, and the folder is handed over."""
        caveat = recordings_caveat(self.config, self.judge)
        design = llm.describe_design.unrecorded(
            scored.replies, list(scored.scores), self.measurement, policy, caveat
        )
        return {"design": design} | {f"scores-{name}": scores for name, scores in scored.scores.items()}

    def record(self, refresh: bool, refresh_judge: bool) -> list[tuple[Endpoint, client.Recorded]]:
        prompts, endpoint = llm.build_prompts(self.prompts), self.config.endpoint()
        done = [(endpoint, own := llm.record_replies(prompts, endpoint, refresh))]
        if judge := self.judge:
            asked, again = self._judge_prompts(prompts), refresh_judge and not own.kept_old
            done.append((judge, llm.record_replies.labelled("judge")(asked, judge, again)))
        return done

    def recording_need(self, oldest: datetime | None) -> Need | None:
        """Why the model's recording, or else its judge's, has to be made again."""
        need = inspect_recording(prompts := llm.build_prompts(self.prompts), self.config.endpoint(), oldest)
        if need is None and self.judge:
            need = inspect_recording.labelled("judge")(self._judge_prompts(prompts), self.judge, None)
            return need and need.model_copy(update={"of_judge": True})
        return need

    def check_recording(self, watch: Watch) -> list[Notice]:
        """A warning if the recording has to be made again, which is asked for if the watch says so."""
        if not (need := self.recording_need(oldest_allowed(watch))):
            return []
        if watch.rerecord:
            ask_for_recording(need, watch.name, "replay_missed" if need.missing else need.reason)
        return [need.notice(watch.rerecord)]

    def _judge_prompts(self, prompts: Artifact) -> Artifact:
        return llm.build_judge_prompts(self._replies(prompts, self.config.endpoint(), may_record=False))

    def _replies(
        self,
        prompts: Artifact,
        endpoint: Endpoint,
        may_record: bool,
        label: str | None = None,
        hidden: Sequence[str] = (),
    ) -> Artifact:
        if may_record and llm.tries_live(endpoint):
            llm.record_replies.labelled(label)(prompts, endpoint)
        return llm.replay.labelled(label)(prompts, Recording(endpoint, self.command), list(hidden))

    def planned(self, refresh: bool) -> Report:
        prompts, endpoint = self.prompts.table(), self.config.endpoint()
        judged = len(set(requests_of(counterfactual_rows(prompts)))) if self.judge else 0
        return planned_report(endpoint, client.plan(endpoint, requests_of(prompts), refresh=refresh), judged)

    def _recorded_uncrossed(self) -> bool:
        """Whether the recording varies one dimension at a time, and lacks the prompts that cross them."""
        endpoint, design = self.config.endpoint(), self.prompts.design

        def recorded(crossed: bool) -> bool:
            requests = requests_of(self.prompts.table(crossed))
            return Recording(endpoint).entries(requests).keys() >= set(requests)

        several = design is not None and len(design.dimensions) > 1
        return several and not recorded(True) and recorded(False)


def _by_evaluator(given: Scorers | None, config: LLMEvalConfig) -> dict[str, Scorer]:
    if given is not None and not isinstance(given, Mapping):
        if len(config.evaluators) > 1:
            raise ConfigError("with several evaluators, scorer= must map an evaluator's name to its scorer.")
        given = {config.evaluators[0]: given}
    scorers = {evaluator_name(name): scorer for name, scorer in (given or {}).items()}
    for name, scorer in scorers.items():
        if name not in config.evaluators or not callable(scorer):
            raise ConfigError(f"the scorer of {name} must be a function, and {name} must be in 'evaluators'.")
    return scorers
