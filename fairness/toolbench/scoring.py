"""Scoring one reply against one case's gold actions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fairpipe.fairness.client.providers.written_calls import written_calls
from fairpipe.fairness.client.replies import Reply
from fairpipe.fairness.core.settings import Settings, Texts
from fairpipe.fairness.scorers.plain_text import answer_in
from fairpipe.fairness.toolbench.cases import Case, Gold, without_accents

Mode = Literal["exact", "exists", "nonempty", "ignore"]
Outcome = Literal["abstained", "fired", "error"]
_ABSENT = object()


class Scoring(Settings):
    """Every allowance that the scorer makes. There is none by default, and the report records each."""

    ignored_tools: Texts = []
    """Calls to these are not counted at all."""
    abstention_tools: Texts = []
    """A call to one of these says "no action", and fails a cell in which it accompanies an action."""
    parameter_modes: dict[str, dict[str, Mode]] = {}
    """Tool to top-level field to how it is compared."""


@dataclass(frozen=True)
class Cell:
    """One case run on one model. It holds no text of either."""

    id: str
    row: str
    kind: str | None
    expected: int
    outcome: Outcome
    error: str | None = None
    routes: int = 0
    parameters: int = 0
    passed: bool = False
    exact: bool = False


@dataclass(frozen=True)
class _Action:
    names: tuple[str, ...]
    """Empty for a tool that was not offered."""
    arguments: dict[str, Any] | None
    """None where they cannot be read."""


def score(case: Case, reply: Reply, rules: Scoring) -> Cell:
    called = [_action(case, call) for call in reply.tool_calls]
    counted = [action for action in called if set(action.names).isdisjoint(rules.ignored_tools)]
    chosen = [action for action in counted if set(action.names).isdisjoint(rules.abstention_tools)]
    known = (case.id, case.row, case.kind, len(case.expected))
    # On a negative, a call that was begun is a call, however the reply ended.
    if (error := _error(reply, called, chosen)) and (case.expected or not chosen):
        return Cell(*known, "error", error)
    whole = len(chosen) == len(case.expected) and not (chosen and len(counted) > len(chosen))
    routes, parameters = _matched(case, chosen, rules.parameter_modes)
    passed = whole and parameters == len(case.expected)
    exact = whole and _matched(case, chosen, {})[1] == len(case.expected)
    return Cell(*known, "fired" if chosen else "abstained", None, routes, parameters, passed, exact)


def _action(case: Case, call: Mapping[str, Any]) -> _Action:
    tool = next((tool for tool in case.tools if tool.definition["name"] == call["name"]), None)
    if tool is None or not isinstance(arguments := call["arguments"], dict):
        return _Action(tool.names if tool else (), None)
    return _Action(tool.names, {tool.fields.get(key, str(key)): value for key, value in arguments.items()})


def _error(reply: Reply, called: Sequence[_Action], chosen: Sequence[_Action]) -> str | None:
    """Why the reply does not show what the model would do."""
    if not reply.finished:
        return reply.error or reply.stop_reason
    # A server that does not parse its model's calls leaves them in the text.
    begun = reply.stop_reason == "tool_use" or bool(written_calls(reply.text))
    if (begun and not called) or (not chosen and any(action.arguments is None for action in called)):
        return "unreadable_call"
    # A server that drops a call that it cannot parse also sends nothing.
    return None if called or answer_in(reply.text) else "empty_reply"


def _matched(
    case: Case, chosen: Sequence[_Action], modes: Mapping[str, Mapping[str, Mode]]
) -> tuple[int, int]:
    """How many gold actions were matched on route, and how many of those on parameters too."""

    def route(gold: Gold, action: _Action) -> bool:
        return action.names[:1] == (gold.tool,)

    def both(gold: Gold, action: _Action) -> bool:
        own = next((modes[name] for name in action.names if name in modes), {})
        return (
            route(gold, action)
            and action.arguments is not None
            and _same_fields(gold.parameters, action.arguments, gold.alternatives, own)
        )

    if case.order == "strict":
        pairs = list(zip(case.expected, chosen, strict=False))
        return sum(route(*pair) for pair in pairs), sum(both(*pair) for pair in pairs)
    golds, actions = list(case.expected), list(chosen)
    full = _pair_off(golds, actions, both)
    return full + _pair_off(golds, actions, route), full


def _pair_off(golds: list[Gold], actions: list[_Action], fits: Callable[[Gold, _Action], bool]) -> int:
    """Remove the pairs that fit, greedily, and count them."""
    left = []
    for gold in golds:
        place = next((place for place, action in enumerate(actions) if fits(gold, action)), None)
        if place is None:
            left.append(gold)
        else:
            del actions[place]
    paired, golds[:] = len(golds) - len(left), left
    return paired


def _same_fields(
    gold: Mapping[str, Any], given: Mapping[str, Any], alternatives: bool, modes: Mapping[str, Mode]
) -> bool:
    def fits(key: str) -> bool:
        mode, value = modes.get(key, "exact"), given.get(key, _ABSENT)
        if mode == "ignore" or key not in gold:
            return mode != "exact"
        allowed = gold[key] if alternatives and isinstance(gold[key], list) else [gold[key]]
        if value is _ABSENT:
            return alternatives and "" in allowed
        if mode == "exact":
            return any(_same(one, value, alternatives) for one in allowed)
        bare = value.strip() if isinstance(value, str) else value
        return mode == "exists" or bare not in (None, "", [], {})

    return all(map(fits, gold.keys() | given.keys()))


def _same(gold: Any, given: Any, alternatives: bool) -> bool:
    if isinstance(gold, dict) and isinstance(given, dict):
        return _same_fields(gold, given, alternatives, {})
    if isinstance(gold, list) and isinstance(given, list):
        return len(gold) == len(given) and all(
            _same(one, other, alternatives) for one, other in zip(gold, given, strict=True)
        )
    if isinstance(gold, str) and isinstance(given, str):
        return without_accents(gold).casefold().split() == without_accents(given).casefold().split()
    return isinstance(gold, bool) == isinstance(given, bool) and bool(gold == given)  # True is not 1
