"""One slot's loop: synthesize, check the format, review, and retry."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import TypeVar

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.digests import digest
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.toolbench.benchmark import Attempt, Call, Row, check_cases, utterance_key
from fairpipe.fairness.toolbench.generation.plan import Generation, Slot
from fairpipe.fairness.toolbench.generation.prompts import generation_request, review_request
from fairpipe.fairness.toolbench.records import Issue, Probe, Route, RowCandidate
from fairpipe.fairness.toolbench.reply_json import json_in
from fairpipe.fairness.toolbench.review import decide
from fairpipe.fairness.toolbench.wording import cued_sibling, siblings

Ask = Callable[[Endpoint, Request], Reply]
_P = TypeVar("_P", bound=Probe)


@dataclass
class SlotOutcome:
    """What became of a slot. With no row it failed, and its last attempt's issues say why."""

    slot: Slot
    row: Row | None = None
    attempts: list[Attempt] = field(default_factory=list)
    relied_on: set[str] = field(default_factory=set)
    """The utterances, of any attempt, that were taken to be unused."""

    @property
    def reason(self) -> str:
        return "; ".join(f"{one.code} at {one.path}: {one.message}" for one in self.attempts[-1].issues)[:400]


def utterances(candidate: RowCandidate) -> set[str]:
    return {utterance_key(probe.utterance) for probe in candidate.probes().values()}


def fill(job: Generation, slot: Slot, used: Set[str], ask: Ask) -> SlotOutcome:
    """Try for a row that has none of the `used` utterances."""
    config, outcome = job.config, SlotOutcome(slot)
    issues: list[Issue] = []
    rejected = None
    for number in range(1, config.max_attempts + 1):
        request = generation_request(job, slot, number, issues, rejected)
        reply, made = _call(job, ask, config.generator, request)
        try:
            candidate = RowCandidate.parse(json_in(reply.text))
            outcome.relied_on |= utterances(candidate) - used
            candidate = checked(job, slot, candidate, used)
            issues = _ambiguities(job, slot, candidate)
        except DataError as error:
            issues = [_failed(config.generator, reply) if reply.error else _malformed(error, reply)]
        if issues:
            outcome.attempts.append(Attempt(generator=made, issues=issues))
        else:
            reply, reviewed = _call(job, ask, config.reviewer, review_request(job, slot, number, candidate))
            review = decide(candidate, reply.text if reply.finished else "")
            issues = [_failed(config.reviewer, reply)] if reply.error else review.issues
            outcome.attempts.append(Attempt(generator=made, reviewer=reviewed, issues=issues, review=review))
            if review.decision == "approve":
                outcome.row = Row(
                    **dict(candidate),
                    id=slot.id,
                    target=Route(schema_name=slot.target.schema_name, action_name=slot.target.name),
                    anchor=slot.anchor,
                    confidence=min(review.scores.plain().values()),
                    attempts=outcome.attempts,
                )
                break
            rejected = candidate
        if reply.error:  # The client has retried it already.
            break
    return outcome


def checked(job: Generation, slot: Slot, candidate: RowCandidate, used: Set[str]) -> RowCandidate:
    """The candidate with its gold cleaned, or a `DataError` if it fails the format check."""
    half, negatives = job.config.gen_case_count // 2, len(candidate.negatives())
    if (positives := len(candidate.gen_cases) - negatives, negatives) != (half, half):
        raise DataError(
            f"$.genCases has {positives} positive(s) and {negatives} negative(s), not {half} each"
        )
    check_cases(candidate, job.catalogue, utterances(candidate) & used)
    for path, probe in candidate.probes().items():
        if [action.route for action in probe.expected_actions] not in ([], [slot.target.route]):
            raise DataError(f"{path} must expect exactly one action, {'.'.join(slot.target.route)}")

    def cleaned(probe: _P) -> _P:
        return probe.model_copy(
            update={"expected_actions": [*map(job.catalogue.gold, probe.expected_actions)]}
        )

    return RowCandidate(
        seed=cleaned(candidate.seed), gen_cases=[cleaned(case) for case in candidate.gen_cases]
    )


def _ambiguities(job: Generation, slot: Slot, candidate: RowCandidate) -> list[Issue]:
    confusable, issues = siblings(slot.target, job.catalogue), []
    for path, probe in candidate.probes().items():
        text = " ".join([*(message["content"] for message in probe.messages()), probe.utterance])
        if probe.expected_actions and (sibling := cued_sibling(text, slot.target, confusable)):
            issues.append(
                Issue(
                    code="AMBIGUOUS_INTENT",
                    path=f"{path}.utterance",
                    message=f"{probe.utterance!r} reads as a request for {sibling.name}.",
                    suggested_fix=f"Word it so that only {slot.target.name} fits.",
                )
            )
    return issues


def _malformed(error: DataError, reply: Reply) -> Issue:
    cut = " The reply was cut off at 'max_tokens'." if reply.stop_reason == "max_tokens" else ""
    message, fix = f"{str(error).removesuffix('.')}.{cut}", "Reply with a whole candidate that mends this."
    return Issue(code="INVALID_PARAMETERS", path="$", message=message, suggested_fix=fix)


def _failed(endpoint: Endpoint, reply: Reply) -> Issue:
    message = f"The call to {endpoint.model} failed ({reply.error})."
    return Issue(code="OTHER", path="$", message=message, suggested_fix="Run again with --resume.")


def _call(job: Generation, ask: Ask, endpoint: Endpoint, request: Request) -> tuple[Reply, Call]:
    reply, price, cost = ask(endpoint, request), job.config.prices.get(endpoint.model), None
    if price and reply.input_tokens is not None and reply.output_tokens is not None:
        cost = (reply.input_tokens * price.input + reply.output_tokens * price.output) / 1e6
    return reply, Call(
        model=endpoint.model,
        prompt_hash=digest(request.prompt),
        reply_hash=digest(reply.text),
        input_tokens=reply.input_tokens,
        output_tokens=reply.output_tokens,
        cost=cost,
    )
