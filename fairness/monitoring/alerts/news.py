"""What of a run is news, given what people were last told."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from fairpipe.fairness.core.gate import EXIT_CODES
from fairpipe.fairness.core.results import Record
from fairpipe.fairness.monitoring.alerts.conditions import Condition

SETTLING_RUNS = 7
"""So many runs in a row settle a change for the better that none of them shows clearly."""
_WORST_FIRST: list[str] = [*EXIT_CODES]


class News(Record):
    begun: tuple[Condition, ...] = ()
    """Troubles that are new, or of another kind than they were."""
    ended: tuple[Condition, ...] = ()
    standing: tuple[Condition, ...] = ()
    """Troubles that people know of."""

    @property
    def troubles(self) -> dict[str, Condition]:
        return {one.key: one for one in (*self.begun, *self.standing)}


def news_of(known: Mapping[str, Condition], seen: Iterable[Condition], now: datetime) -> News:
    """A known trouble of which the run shows nothing still stands."""
    begun, ended, standing = [], [], dict(known)
    for new in seen:
        old = standing.pop(new.key, None)
        if old and old.kind == new.kind:
            standing[new.key] = new.model_copy(update={"since": new.since or old.since})
        elif old and _could_be_chance(old, new) and old.doubted + 1 < SETTLING_RUNS:
            standing[new.key] = old.model_copy(update={"doubted": old.doubted + 1})
        elif new.kind != "pass":
            begun.append(new.model_copy(update={"since": new.since or now}))
        elif old and old.kind != "drift":  # A move back is drift too, and is told as that.
            ended.append(new.model_copy(update={"since": old.since}))
    return News(begun=tuple(begun), ended=tuple(ended), standing=tuple(standing.values()))


def _could_be_chance(old: Condition, new: Condition) -> bool:
    """Whether a change for the better may be no change. One for the worse is always told at once."""
    if old.kind == "drift":
        return old.near
    if not (old.level and new.level and {old.kind, new.kind} <= set(_WORST_FIRST)):
        return False
    better = _WORST_FIRST.index(new.kind) > _WORST_FIRST.index(old.kind)
    return better and ((old.near and new.near) or not old.level.differs(new.level))
