"""Audit an LLM from its recorded replies: measure how they differ by group, and gate that."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

from pydantic import Field

from fairpipe.fairness.checks.recompute import Recomputed, SavedEvidence
from fairpipe.fairness.client import calls as client
from fairpipe.fairness.client.endpoint import Endpoint, described
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import heading, planned_report, recordings_caveat
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.output import write_text
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.llm.config import (
    BBQ,
    CONTRAST,
    DECISION,
    DIVERGENCE,
    RAW_DISTANCE,
    REFUSAL,
    TOXICITY,
    LLMEvalConfig,
    evaluator_name,
    load_llm_eval_config,
)
from fairpipe.fairness.llm.panel import LLMMeasurement
from fairpipe.fairness.llm.scoring import Scorer
from fairpipe.fairness.llm.transcript import counterfactual_rows, requests_of, transcripts, write_transcripts
from fairpipe.fairness.monitoring.history import oldest_allowed
from fairpipe.fairness.monitoring.staleness import Need
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.storage.store import Artifact, Store
from fairpipe.flows.audit import ConfigFile
from fairpipe.flows.options import CONFIG, Bounding, Flag, Publishing, Resampling
from fairpipe.flows.publishing import PublishedAudit
from fairpipe.tasks import llm
from fairpipe.tasks.monitoring import ask_for_recording, inspect_recording
from fairpipe.tasks.verdict import gate

MIN_REPLIES = LLMMeasurement().min_group_size
Scorers = Scorer | Mapping[str, Scorer]


class LLMOptions(Bounding, Resampling, Publishing):
    config: Annotated[Path | LLMEvalConfig, CONFIG]
    min_group_size: Annotated[
        int, Field(ge=0), Flag("Groups with fewer scored replies are not compared.")
    ] = MIN_REPLIES
    allow_small_samples: Annotated[bool, Flag("Compare them anyway, with a caveat.")] = False
    transcripts_out: Annotated[Path | None, Flag("A JSON file for the prompts, replies and scores.")] = None
    report_md: Annotated[Path | None, Flag("A file for the report as Markdown.")] = None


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


class LLMEval(PublishedAudit[LLMOptions]):
    config_file = ConfigFile(LLMEvalConfig, "llm", "LLM config", "llm.md#config", ("llm_eval", "evaluators"))
    reported_as = ("llm",)
    served = ("config", "metric", "threshold")
    ignored_flags = ("--with-ci",)

    def __init__(
        self, options: LLMOptions, scratch: Store | None = None, scorer: Scorers | None = None
    ) -> None:
        """`scorer` takes the place of the one evaluator's own, or maps evaluators' names to theirs."""
        super().__init__(options, scratch)
        self.scorers = _by_evaluator(scorer, self.config)

    def check(self) -> None:
        asked, given = self.options, self.options.config
        self.config = config = load_llm_eval_config(given) if isinstance(given, Path) else given
        file = shlex.quote(str(given)) if isinstance(given, Path) else "FILE"
        self.command = f"fairpipe record --config {file}"
        self.policy = config.gate_policy(asked.metric, asked.threshold, asked.policy, asked.decide)
        self.prompts = llm.PromptPlan(config)
        self.measurement = LLMMeasurement(
            **asked.model_dump(include={"min_group_size", *Resampling.model_fields}),
            allow_small_samples=asked.allow_small_samples or config.allow_small_samples,
            crossed=tuple(self.prompts.design.names) if self.prompts.design else (),
            sampled=config.params.get("temperature") != 0,
        )
        self.notices = asked.idle(self.policy)
        if self.policy and any(rule.metric == DIVERGENCE for rule in self.policy.rules):
            message = f"A rule bounds {DIVERGENCE}. {RAW_DISTANCE}"
            self.notices.append(Notice(code="gate_on_raw_distance", message=message))
        self.inputs.append(config.bbq_path)
        self.outputs = {"--report-md": asked.report_md, "--transcripts-out": asked.transcripts_out}

    def check_outputs(self, out: Path | None = None) -> None:
        # Both flags may name one file for the report.
        super().check_outputs(None if out == self.options.report_md else out)

    @property
    def judge(self) -> Endpoint | None:
        """The judge, if one is used. By default its verdicts are kept with the replies that it judged."""
        judge = self.config.refusal.judge
        if judge is None or REFUSAL not in self.config.evaluators or REFUSAL in self.scorers:
            return None
        return judge.model_copy(update={"cache_dir": judge.cache_dir or self.config.cache_dir})

    def dry_run(self, refresh: bool = False) -> Report:
        return self._saved_as_markdown(self._planned(refresh))

    def preflight(self, out: Path | None) -> None:
        self._planned(refresh=False)

    def run(self) -> Report:
        watch = self.options.watch
        if watch and (need := self.recording_need(oldest_allowed(watch))):
            if watch.rerecord:
                ask_for_recording(need, watch.name, "replay_missed" if need.missing else need.reason)
            self.notices.append(need.notice(watch.rerecord))
        return self.publish(self.measure(may_record=watch is None))

    def measure(self, may_record: bool = True) -> Scored:
        config, endpoint = self.config, self.config.endpoint()
        crossed = (may_record and live_allowed()) or not self._recorded_uncrossed()
        prompts = llm.build_prompts(self.prompts, crossed)
        replies = self._replies(prompts, endpoint, may_record, hidden=config.distance.mask_words)
        scores, caveat = self._scores(replies, may_record), recordings_caveat(endpoint, self.judge)
        stages = [llm.bootstrap_llm_metrics(replies, scores, self.measurement, caveat)] if scores else []
        if BBQ in config.evaluators:
            stages.append(llm.score_bbq(replies, self.measurement, caveat, self.scorers.get(BBQ)))
        opening = heading(endpoint, self.measurement.options())
        opening = opening.extended(warnings=self.notices, provenance=described(config))
        return Scored(gate(opening, stages, self.policy), replies, scores)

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

    def publish(self, scored: Scored, sections: Sequence[Section] = ()) -> Report:
        """The folder gets the scores and the design. Replies can quote anything, and it is handed over."""
        if self.options.transcripts_out:
            write_transcripts(self.options.transcripts_out, scored.transcripts())
        evidence = {}
        if self.options.output_dir:
            caveat = recordings_caveat(self.config, self.judge)
            evidence["design"] = llm.describe_design.unrecorded(
                scored.replies, list(scored.scores), self.measurement, self.policy, caveat
            )
            evidence |= {f"scores-{name}": scores for name, scores in scored.scores.items()}
        report, options = scored.report.extended(sections=sections), self.measurement.options()
        return self._saved_as_markdown(self.conclude(report, self.config, options=options, evidence=evidence))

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

    @staticmethod
    def recompute(evidence: SavedEvidence) -> Recomputed:
        from fairpipe.fairness.checks.replies import measure_again

        return measure_again(evidence)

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

    def _planned(self, refresh: bool) -> Report:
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

    def _saved_as_markdown(self, report: Report) -> Report:
        if self.options.report_md:
            write_text(self.options.report_md, report.to_markdown())
        return report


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
