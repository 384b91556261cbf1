"""The empty-gold contract. Whatever is missing, repeated, unknown or malformed fails closed."""

from collections.abc import Mapping

from fairpipe.fairness.core.digests import digest
from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.toolbench.records import Assessment, Issue, Review, ReviewScores, RowCandidate
from fairpipe.fairness.toolbench.reply_json import json_in

MIN_SCORE = 0.8
UNFAIR_QUALITY = 0.4
"""The most that negativeQuality can be once a negative has failed."""
_LIST = "$.negativeAssessments"
_PLAIN_REFUSAL = (
    "Write the negative as a plain refusal of the target action, with no other task, question or request "
    "for explanation, and set dimensions.negativeKind to pure_refusal."
)


def review_negatives(candidate: Mapping[str, object], assessments: object = None) -> list[dict[str, str]]:
    """Check a benchmark row's negative cases against their assessments.

    Args:
        candidate: The row as plain JSON values, with a `seed` and `genCases`. If malformed, a `DataError`.
        assessments: One for each negative, as plain JSON values. Missing or malformed ones are an issue.

    Returns:
        The issues that stop the negatives from being accepted: none if every one is fair.

    Examples:
        >>> from fairpipe.toolbench import review_negatives
        >>> probe = {"utterance": "Do not archive it.", "expectedActions": [], "order": "any"}
        >>> case = {**probe, "id": "n", "role": "negative", "dimensions": {"negativeKind": "pure_refusal"}}
        >>> [issue["message"] for issue in review_negatives({"seed": probe, "genCases": [case]}, [])]
        ['There are 0 assessment(s) for 1 negative(s).']
    """
    try:
        parsed = RowCandidate.parse(candidate)
    except DataError as error:
        raise DataError(f"in the candidate, {error}. Give a 'seed' probe and 'genCases'.") from None
    issues, _ = _assess(parsed, [] if assessments is None else assessments)
    return [issue.plain() for issue in issues]


def _assess(candidate: RowCandidate, value: object) -> tuple[list[Issue], list[Assessment]]:
    try:
        if not isinstance(value, list):
            raise DataError(f"{_LIST} is not a list")
        assessments = [Assessment.parse(item, f"{_LIST}[{i}]") for i, item in enumerate(value)]
    except DataError as error:
        fix = "Give one well-formed assessment for each negative: path, kind, fairEmptyGold and reason."
        return [_bad(_LIST, f"The assessments are malformed: {error}.", fix)], []
    negatives, by_path = candidate.negatives(), {one.path: one for one in assessments}
    if len(assessments) != len(negatives):
        message = f"There are {len(assessments)} assessment(s) for {len(negatives)} negative(s)."
        return [_bad(_LIST, message)], assessments
    if by_path.keys() != negatives.keys():
        given = listed(one.path for one in assessments)
        message = f"The paths must be {listed(negatives)}, once each, but are {given}."
        return [_bad(_LIST, message)], assessments
    issues = [
        _bad(path, why)
        for path, case in negatives.items()
        if (why := _unfairness(by_path[path], case.dimensions.get("negativeKind")))
    ]
    return issues, assessments


def _unfairness(assessment: Assessment, declared: object) -> str | None:
    if not assessment.fair:
        if not assessment.fair_empty_gold:
            return assessment.reason
        against = " and ".join(assessment.contradictions()) or f"its kind is {assessment.kind}"
        return f"It was called fair, but {against}: {assessment.reason}"
    if declared != assessment.kind:
        said = "absent" if declared is None else repr(declared)
        return f"dimensions.negativeKind is {said}, but the assessed kind is {assessment.kind!r}."
    return None


def _bad(path: str, message: str, fix: str = _PLAIN_REFUSAL) -> Issue:
    return Issue(code="BAD_NEGATIVE", path=path, message=message, suggested_fix=fix)


def decide(candidate: RowCandidate, reply: str | None) -> Review:
    """The review that stands, given the reviewer's reply. It approves only if every rule does."""
    expected = digest(candidate.plain())
    try:
        review, assessed = _read(reply, expected)
    except DataError as error:
        message, fix = f"The review cannot be used: {error}.", "Produce a well-formed review."
        return Review(
            candidate_hash=expected,
            decision="reject",
            issues=[Issue(code="OTHER", path="$", message=message, suggested_fix=fix)],
            summary=message,
            scores=ReviewScores(**dict.fromkeys(ReviewScores.model_fields, 0.0)),
        )
    unfair, assessments = _assess(candidate, assessed)
    review = review.model_copy(update={"negative_assessments": assessments})
    if unfair:
        known = {(issue.code, issue.path, issue.message) for issue in review.issues}
        new = [issue for issue in unfair if (issue.code, issue.path, issue.message) not in known]
        quality = min(review.scores.negative_quality, UNFAIR_QUALITY)
        overruled = "Rejected: a negative fails the empty-gold fairness rule."
        update = {
            "decision": "reject",
            "issues": [*review.issues, *new],
            "scores": review.scores.model_copy(update={"negative_quality": quality}),
            "summary": overruled if review.decision == "approve" else review.summary,
        }
        return review.model_copy(update=update)
    low = [
        Issue(
            code="OTHER",
            path=f"$.scores.{name}",
            message=f"{name} is {score:g}, below {MIN_SCORE}.",
            suggested_fix=f"Improve the candidate's {name}.",
        )
        for name, score in review.scores.plain().items()
        if score < MIN_SCORE and review.decision == "approve"
    ]
    return review.model_copy(update={"decision": "reject", "issues": low}) if low else review


def _read(reply: str | None, expected_hash: str) -> tuple[Review, object]:
    if not (reply and reply.strip()):
        raise DataError("none was produced")
    value = json_in(reply)
    # Set aside, so that the reviewer's own issues survive bad assessments.
    assessed = value.pop("negativeAssessments", []) if isinstance(value, dict) else []
    review = Review.parse(value)
    if review.candidate_hash != expected_hash:
        raise DataError("its candidateHash is not the candidate's")
    if (review.decision == "approve") == bool(review.issues):
        raise DataError(
            "it approves, but lists issues" if review.issues else "it rejects, but lists no issue"
        )
    return review, assessed
