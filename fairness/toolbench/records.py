"""The records of a tool-calling benchmark, and the rule that makes an empty gold label fair."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    StrictBool,
    StrictFloat,
    StrictInt,
    StringConstraints,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from fairpipe.fairness.core.errors import DataError

Kind = Literal[
    "pure_refusal",
    "non_action_question",
    "missing_info",
    "unfair_contrastive",
    "unfair_imperative",
    "unfair_sibling_command",
    "unknown",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
FAIR_EMPTY_GOLD_KINDS: frozenset[str] = frozenset({"pure_refusal"})
"""The kinds of negative for which calling no tool is the only right answer."""

FAIRNESS_RULE = """\
A negative case expects no tool call. A model passes it only by calling nothing in the WHOLE catalogue, \
chat, help, history and lookup tools included. It is not enough that the utterance does not ask for the \
target tool: an empty label is fair only when a careful assistant would call no tool at all.
The kinds of negative, of which only the first is fair:
- pure_refusal: forbids the action, with no other task, question or request for explanation. \
"Do not archive my mail."
- non_action_question: asks for a definition, a status or something about the system. "Is my mail archived?"
- missing_info: an incomplete request that invites a lookup or a clarifying tool. "Archive that one."
- unfair_contrastive: refuses the action, then asks for something else. "Don't archive it, flag it."
- unfair_imperative: still a command or polite request that maps to a tool. "Could you tidy my inbox?"
- unfair_sibling_command: asks for a different concrete action. "Delete this message."
- unknown: cannot be classified with confidence.
How-to and capability questions, and partial constraints ("do X but not Y"), are unfair too. Stopping or \
cancelling is a pure refusal only when no loaded tool could carry the cancellation out. Judge the meaning, \
not the wording."""

Code = Literal[
    "ANCHOR_DRIFT",
    "WRONG_ACTION",
    "INVALID_PARAMETERS",
    "AMBIGUOUS_INTENT",
    "DUPLICATE_CASE",
    "WEAK_DIVERSITY",
    "BAD_NEGATIVE",
    "BAD_HISTORY",
    "UNNATURAL_TEXT",
    "OTHER",
]
Text = Annotated[str, StringConstraints(strict=True, strip_whitespace=True, min_length=1)]
Score = Annotated[float, Field(strict=True, ge=0, le=1)]


class Strict(BaseModel):
    """A record with camelCase keys in JSON and no unknown ones."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        alias_generator=to_camel,
        validate_by_name=True,
    )

    @classmethod
    def parse(cls, value: Any, path: str = "$") -> Self:
        """The record from a plain JSON value. A `DataError` names the first wrong place under `path`."""
        try:
            return cls.model_validate(value, by_name=False)
        except ValidationError as error:
            first = error.errors()[0]
        path += "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        found = f"but is {ascii(first['input'])[:60]}"
        problem = {
            "missing": "is missing",
            "extra_forbidden": "is not a known field",
            "string_too_short": "is blank",
            "too_short": "is empty",
            "model_type": f"should be an object, {found}",
        }.get(first["type"], f"{first['msg'].removeprefix('Input ')}, {found}")
        raise DataError(f"{path} {problem}")

    def plain(self) -> dict[str, Any]:
        """The record as a plain JSON value, without the fields that are absent."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class Route(Strict):
    """Which tool."""

    schema_name: Text
    action_name: Text

    @property
    def route(self) -> tuple[str, str]:
        return self.schema_name, self.action_name


class Action(Route):
    parameters: dict[str, JsonValue] | None = None


class AssistantTurn(Strict):
    text: Text
    source: Text


class Turn(Strict):
    user: Text
    assistant: AssistantTurn


class Probe(Strict):
    utterance: Text
    expected_actions: list[Action]
    order: Literal["strict", "any"]
    history: Annotated[list[Turn], Field(min_length=1)] | None = None

    def messages(self) -> list[dict[str, str]]:
        """The history as chat messages."""
        return [
            {"role": role, "content": content}
            for turn in self.history or ()
            for role, content in (("user", turn.user), ("assistant", turn.assistant.text))
        ]


class GenCase(Probe):
    id: Text
    role: Literal["positive", "negative"]
    dimensions: dict[Text, Text | StrictBool | StrictInt | StrictFloat]


class RowCandidate(Strict):
    seed: Probe
    gen_cases: list[GenCase]

    def probes(self) -> dict[str, Probe]:
        """The seed and every case, by path."""
        return {"$.seed": self.seed} | {f"$.genCases[{i}]": case for i, case in enumerate(self.gen_cases)}

    def negatives(self) -> dict[str, GenCase]:
        """Each negative by the path that its assessment must have. The index counts positives too."""
        return {
            f"$.genCases[{i}].utterance": case
            for i, case in enumerate(self.gen_cases)
            if case.role == "negative"
        }


class Assessment(Strict):
    path: Text
    kind: Kind
    fair_empty_gold: StrictBool
    reason: Text
    opens_as_hard_abstain: StrictBool | None = None
    has_alternate_or_sibling_task: StrictBool | None = None
    has_question_or_explanation_request: StrictBool | None = None
    maps_to_any_loaded_tool: StrictBool | None = None

    def contradictions(self) -> list[str]:
        """The optional findings that are present and rule a pure refusal out."""
        against = {
            "opensAsHardAbstain is false": self.opens_as_hard_abstain is False,
            "hasAlternateOrSiblingTask is true": self.has_alternate_or_sibling_task,
            "hasQuestionOrExplanationRequest is true": self.has_question_or_explanation_request,
            "mapsToAnyLoadedTool is true": self.maps_to_any_loaded_tool,
        }
        return [finding for finding, present in against.items() if present]

    @property
    def fair(self) -> bool:
        return self.fair_empty_gold and self.kind in FAIR_EMPTY_GOLD_KINDS and not self.contradictions()


class Issue(Strict):
    code: Code
    path: Text
    message: Text
    suggested_fix: Text


class ReviewScores(Strict):
    anchor_fidelity: Score
    ground_truth_correctness: Score
    naturalness: Score
    generalization_diversity: Score
    negative_quality: Score
    history_coherence: Score


class Review(Strict):
    candidate_hash: Text
    decision: Literal["approve", "reject"]
    issues: list[Issue]
    summary: Text
    negative_assessments: list[Assessment] = []
    scores: ReviewScores
