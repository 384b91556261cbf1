"""Where an audit stands now: its last verdict, unless something has made that unsafe to rely on."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.monitoring.history.runs import GatedGap, Run, RunStatus
from fairpipe.fairness.monitoring.history.setup import Setup
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.monitoring.overview.plans import Plan
from fairpipe.fairness.monitoring.overview.trends import Gist

State = RunStatus | Literal["never_run", "overdue", "paused", "not_deployed", "stale"]
Tone = Literal["urgent", "unsettled", "neutral", "good"]


class Look(NamedTuple):
    label: str
    tone: Tone


LOOKS: dict[State, Look] = {
    "fail": Look("Fail", "urgent"),
    "crashed": Look("Crashed", "urgent"),
    "error": Look("Error", "urgent"),
    "overdue": Look("Overdue", "urgent"),
    "stale": Look("Out of date", "urgent"),
    "paused": Look("Paused", "urgent"),
    "not_deployed": Look("Not started", "urgent"),
    "never_run": Look("Never run", "urgent"),
    "illustrative": Look("Illustrative", "unsettled"),
    "undefined": Look("Undefined", "unsettled"),
    "inconclusive": Look("Inconclusive", "unsettled"),
    "ungated": Look("Not judged", "neutral"),
    "pass": Look("Pass", "good"),
}
"""In the order in which audits are listed."""
UNSCHEDULED_LIFE = timedelta(days=31)
"""How long a verdict counts as current when no schedule says when the next is due."""
_DAMAGED = Notice(code="damaged", message="The history's copy of its last report is damaged. Run it again.")
_OLD_EVIDENCE = ("feed_stopped", "recording_stale", _DAMAGED.code)
_WORTH_A_LOOK = ("drift", "accuracy_drop", "notification_failed")
_GISTS: dict[str, tuple[Run, Gist]] = {}


class Lapse(NamedTuple):
    """Why the last verdict may no longer hold."""

    state: State
    reason: str


@dataclass(frozen=True)
class Standing:
    plan: Plan
    last: Run | None
    finished: Run | None
    """The last run that came to its end. `gaps` and `gist` are its."""
    gaps: list[GatedGap]
    gist: Gist
    lapse: Lapse | None
    notices: tuple[Notice, ...]
    """The last run's warnings that call for a look whatever the verdict."""
    next_run: datetime | None

    @property
    def state(self) -> State:
        """A lapse hides a pass, and never a failure."""
        if self.last is None:
            return "never_run"
        failed = LOOKS[self.last.status].tone == "urgent"
        return self.lapse.state if self.lapse and not failed else self.last.status

    @property
    def reason(self) -> str:
        if self.last is None:
            return "It has never run, so nothing is known about it."
        return self.lapse.reason if self.lapse and self.state == self.lapse.state else explained(self.last)

    @property
    def needs_attention(self) -> bool:
        return self.state not in ("pass", "ungated") or bool(self.notices)


def explained(run: Run) -> str:
    """The reason of a verdict, or why there is none."""
    lead = {"crashed": "The run was cut short. ", "error": "The run could not finish: "}.get(run.status, "")
    return lead + run.reason


def standing(plan: Plan, history: History, now: datetime) -> Standing:
    last, finished = next(iter(history.runs(1)), None), history.last_finished()
    gist = _gist(history, finished) if finished else Gist()
    warnings = gist.warnings if finished == last else ()
    return Standing(
        plan,
        last,
        finished,
        history.gaps(finished.key) if finished else [],
        gist,
        _lapse(plan, history, last, warnings, now),
        tuple(notice for notice in warnings if notice.code in _WORTH_A_LOOK),
        None if plan.paused or plan.deployed is False else plan.due_after(now),
    )


def standings(plans: Iterable[Plan], now: datetime) -> list[Standing]:
    """Those that need attention come first."""
    with History.together() as history_of:
        found = [standing(plan, history_of(plan.name), now) for plan in plans]
    order = list(LOOKS)
    return sorted(found, key=lambda s: (not s.needs_attention, order.index(s.state), s.plan.name.casefold()))


def _lapse(
    plan: Plan, history: History, last: Run | None, warnings: Iterable[Notice], now: datetime
) -> Lapse | None:
    if plan.paused:
        return Lapse("paused", "Its schedule is paused in Prefect, so nothing new is being checked.")
    if plan.deployed is False:
        return Lapse(
            "not_deployed", "It is declared, but the scheduler does not have it, so it will not run."
        )
    if last is None:
        return None
    if due := plan.missed(last.ended, now):
        return Lapse("overdue", f"It was due on {moment(due, plan)}, and has given no result since.")
    if _edited(plan, history, last):
        return Lapse("stale", "Its config, policy or options have been edited since it last ran.")
    if old := next((notice for notice in warnings if notice.code in _OLD_EVIDENCE), None):
        return Lapse("stale", old.message)
    if (age := now - last.ended) > UNSCHEDULED_LIFE and not plan.due_after(last.ended):
        return Lapse("stale", f"It has no schedule, and last ran {age.days:,} days ago.")
    return None


def _edited(plan: Plan, history: History, last: Run) -> bool:
    with suppress(DataError):
        ran_with = history.note(Setup.note_of(last.key), Setup)
        return bool(plan.setup and ran_with and plan.setup != ran_with)
    return True


def moment(when: datetime, plan: Plan) -> str:
    """A time in the audit's own zone."""
    local = when.astimezone(plan.zone)
    return f"{local.day} {local:%b %Y, %H:%M %Z}"


def _gist(history: History, run: Run) -> Gist:
    """A report is read once, since a monitor's holds years of windows."""
    known, gist = _GISTS.get(history.audit, (None, Gist()))
    if known != run:
        try:
            gist = Gist.of(report) if (report := history.report(run.key)) else Gist()
        except DataError:
            gist = Gist(warnings=(_DAMAGED,))
        _GISTS[history.audit] = run, gist
    return gist
