"""The order of the stages that record and audit an LLM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from fairpipe.fairness.client.calls import Recorded
from fairpipe.fairness.client.endpoint import Endpoint, described
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import heading, recorded_report, recordings_caveat
from fairpipe.fairness.core.policy import Metrics, Thresholds
from fairpipe.fairness.llm.config import BBQ, CONTRAST, DECISION, DIVERGENCE, REFUSAL, TOXICITY, LLMEvalConfig
from fairpipe.fairness.llm.transcript import transcripts, write_transcripts
from fairpipe.fairness.monitoring.history import oldest_allowed
from fairpipe.fairness.monitoring.staleness import Need
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.flows.llm_request import LLMRequest, check_llm_request
from fairpipe.flows.publishing import as_written, conclude, destination
from fairpipe.tasks import llm
from fairpipe.tasks.monitoring import ask_for_recording, inspect_recording
from fairpipe.tasks.stage import caching
from fairpipe.tasks.verdict import Publication, gate


def llm_eval(
    config: Path | LLMEvalConfig,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
    min_group_size: int = 5,
    allow_small_samples: bool = False,
    ci_level: float = 0.95,
    resamples: int = 2000,
    random_state: int = 42,
    output_dir: Path | None = None,
    transcripts_out: Path | None = None,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    watch: Watch | None = None,
) -> Report:
    """Replay an LLM's recorded replies, measure how they differ by group, and gate that.

    Args:
        config: The audit's YAML file.
        metric: The evaluator that `threshold` bounds, or a list of them. By default, each.
        threshold: The most that it may be, such as 0.05 or 5%, or one for each. It replaces the policy.
        min_group_size: Groups with fewer scored replies are reported, but not compared.
        allow_small_samples: Compare them anyway, with a caveat.
        ci_level: The level of every interval.
        resamples: The number of permutations.
        random_state: The seed of the permutations.
        output_dir: A folder for the report, the config and the evidence.
        transcripts_out: A JSON file for the prompts, the replies and their scores.
        mlflow_experiment: The MLflow experiment. By default, it is named after the config.
        mlflow_run_name: The name of the MLflow run.
        watch: Test for drift and send alerts. A watched audit calls no model: it asks for a re-recording.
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
        if watch and (need := recording_need(request, oldest_allowed(watch))):
            if watch.rerecord:
                ask_for_recording(need, watch.name, "replay_missed" if need.missing else need.reason)
            request = replace(request, notices=(*request.notices, need.notice(watch.rerecord)))
        audit = run_llm_stages(request, may_record=watch is None)
        if transcripts_out:
            write_transcripts(transcripts_out, audit.transcripts())
        return conclude(audit.report, llm_publication(request, audit, to), watch)


def llm_publication(request: LLMRequest, audit: "LLMAudit", to: Publication) -> Publication:
    return replace(
        to,
        config=as_written(request.config),
        options=request.measurement.options(),
        data_digest=audit.report.provenance["data_digest"],
        evidence=_evidence(request, audit) if to.output_dir else {},
    )


def _evidence(request: LLMRequest, audit: "LLMAudit") -> dict[str, Artifact]:
    """The scores and the design. Replies can quote anything, and the folder is made to be handed over."""
    caveat = recordings_caveat(request.config, request.judge)
    design = llm.describe_design.unrecorded(
        audit.replies, list(audit.scores), request.measurement, request.policy, caveat
    )
    return {"design": design, **{f"scores-{name}": scores for name, scores in audit.scores.items()}}


def recording_need(request: LLMRequest, oldest: datetime | None) -> Need | None:
    """Why the model's recording, or else its judge's, has to be made again."""
    prompts, endpoint = llm.build_prompts(*request.prompts), request.config.endpoint()
    need = inspect_recording(prompts, endpoint, oldest)
    if need is None and request.judge:
        asked = llm.build_judge_prompts(llm.replay(prompts, Recording(endpoint, request.command)))
        need = inspect_recording.labelled("judge")(asked, request.judge, None)
        return need and need.model_copy(update={"of_judge": True})
    return need


@dataclass(frozen=True)
class LLMAudit:
    report: Report
    replies: Artifact
    scores: dict[str, Artifact]

    def transcripts(self) -> dict[str, list[dict[str, object]]]:
        caveats = {result.metric: result.caveat for result in self.report.metrics if result.caveat}
        return transcripts(
            self.replies.read(), {name: own.read() for name, own in self.scores.items()}, caveats
        )


def run_llm_stages(request: LLMRequest, may_record: bool = True) -> LLMAudit:
    config, judge, scorer = request.config, request.judge, request.scorers.get
    endpoint = config.endpoint()
    crossed = (may_record and live_allowed()) or not request.recorded_uncrossed()
    prompts = llm.build_prompts(*request.prompts, crossed)
    replies = _replies(prompts, endpoint, request.command, may_record, hidden=config.distance.mask_words)
    scores: dict[str, Artifact] = {}
    for name in config.evaluators:
        if name == REFUSAL:
            verdicts = None
            if judge:
                verdicts = _replies(
                    llm.build_judge_prompts(replies), judge, request.command, may_record, "judge"
                )
            partial, judge_name = config.refusal.count_partial, judge.model if judge else None
            scores[name] = llm.score_refusals(replies, partial, judge_name, verdicts, scorer(name))
        elif name == TOXICITY:
            scores[name] = llm.score_toxicity(replies, config.toxicity, scorer(name))
        elif name == DECISION:
            scores[name] = llm.score_decisions(replies, config.decision, scorer(name))
        elif name in (DIVERGENCE, CONTRAST):
            masked = config.distance.mask and CONTRAST in config.evaluators
            shared = scorer(DIVERGENCE) is scorer(CONTRAST) and (
                scores.get(DIVERGENCE) or scores.get(CONTRAST)
            )
            scores[name] = shared or llm.score_distances(replies, config.distance, masked, scorer(name))
    caveat = recordings_caveat(endpoint, judge)
    stages = [llm.bootstrap_llm_metrics(replies, scores, request.measurement, caveat)] if scores else []
    if BBQ in config.evaluators:
        stages.append(llm.score_bbq(replies, request.measurement, caveat, scorer(BBQ)))
    opening = heading(endpoint, request.measurement.options()).extended(
        warnings=request.notices, provenance=described(config)
    )
    return LLMAudit(gate(opening, stages, request.policy), replies, scores)


def tries_live(endpoint: Endpoint) -> bool:
    """With no recording named there is nothing to miss, and the refusal to call is the better message."""
    return live_allowed() or endpoint.cache_dir is None


def _replies(
    prompts: Artifact,
    endpoint: Endpoint,
    command: str,
    may_record: bool,
    label: str | None = None,
    hidden: Sequence[str] = (),
) -> Artifact:
    if may_record and tries_live(endpoint):
        llm.record_replies.labelled(label)(prompts, endpoint)
    return llm.replay.labelled(label)(prompts, Recording(endpoint, command), list(hidden))


def record(config: Path | LLMEvalConfig, refresh: bool = False) -> Report:
    """Record an LLM's replies to a config's prompts, or resume or refresh that recording.

    Args:
        config: The audit's YAML file.
        refresh: Ask every prompt again. The old recording stays until the new one is whole.
    """
    with caching():
        return recorded_report(run_recording_stages(check_llm_request(config), refresh, refresh))


def run_recording_stages(
    request: LLMRequest, refresh: bool, refresh_judge: bool
) -> list[tuple[Endpoint, Recorded]]:
    prompts, endpoint = llm.build_prompts(*request.prompts), request.config.endpoint()
    done = [(endpoint, llm.record_replies(prompts, endpoint, refresh))]
    if judge := request.judge:
        asked = llm.build_judge_prompts(llm.replay(prompts, Recording(endpoint, request.command)))
        done.append(
            (
                judge,
                llm.record_replies.labelled("judge")(asked, judge, refresh_judge and not done[0][1].kept_old),
            )
        )
    return done
