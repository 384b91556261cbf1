"""The overview's pages. Their links are relative, so the server and a folder of files share them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import humanize
from jinja2 import ChoiceLoader, Environment, PackageLoader

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.monitoring.history.store import History
from fairpipe.fairness.monitoring.overview.plans import Plan, Plans
from fairpipe.fairness.monitoring.overview.standing import (
    LOOKS,
    Standing,
    explained,
    moment,
    standing,
    standings,
)
from fairpipe.fairness.monitoring.overview.trends import by_run, day, failing_spells
from fairpipe.fairness.report.blocks import Timeline
from fairpipe.fairness.report.html import render_html, templates
from fairpipe.fairness.report.wording import limits, number
from fairpipe.fairness.storage.links import mlflow_run_url, prefect_deployment_url, prefect_run_url

RUNS_A_PAGE = 50
_IN_A_SMALL_CHART, _IN_A_LARGE_CHART, _MOST_CHARTS = 45, 1000, 12
_SMALL_CHARTS: dict[str, tuple[object, str]] = {}


@dataclass(frozen=True)
class Apps:
    """Where a browser reaches the other apps. One whose address is not known gets no link."""

    prefect: str | None = None
    mlflow: str | None = None


@dataclass(frozen=True)
class Site:
    """The pages as they are at one moment."""

    now: datetime
    apps: Apps
    token: str | None = None
    """What the button that starts a run sends. Pages without one are a snapshot, for files."""

    def overview(self, plans: Plans) -> str:
        found = standings(plans.audits, self.now)
        trends = small_charts(found)
        zones = {plan.zone for plan in plans.audits}
        clock = plans.audits[0] if len(zones) == 1 else Plan("")
        return self._page("overview", 0, standings=found, trends=trends, problems=plans.problems, plan=clock)

    def audit(self, plan: Plan, page: int = 1) -> str | None:
        """The audit with one page of its runs, if it has that many."""
        history = History(plan.name)
        if not 1 <= page <= (pages := page_count(history)):
            return None
        one = standing(plan, history, self.now)
        runs = history.runs(RUNS_A_PAGE, (page - 1) * RUNS_A_PAGE)
        trends = one.gist.timelines or [
            by_run(gap, history, plan, _IN_A_LARGE_CHART) for gap in one.gaps[:_MOST_CHARTS]
        ]
        episodes = failing_spells(history, plan) if one.gist.episodes is None else one.gist.episodes
        alarms = sorted(episodes, key=lambda episode: (episode.ended is None, episode.since), reverse=True)
        shown = {"trends": trends, "alarms": alarms, "runs": runs, "page": page, "pages": pages}
        return self._page("audit", 2, one=one, plan=plan, **shown)

    def run(self, plan: Plan, key: str) -> str | None:
        """A run's report, or why it has none."""
        history = History(plan.name)
        if (run := history.run(key)) is None:
            return None
        if not run.has_report:
            return self._page("failure", 3, plan=plan, run=run)
        try:
            report, page = history.report(key), _environment().get_template("run.html.j2")
        except DataError:
            return self.problem(f"The history's copy of this report is damaged. {explained(run)}", 3)
        return render_html(report, page, **self._place(3), plan=plan, run=run) if report else None

    def problem(self, message: str, depth: int) -> str:
        return self._page("problem", depth, message=message, plan=Plan(""))

    def ago(self, when: datetime) -> str:
        """`3 hours ago`, or `in 3 hours`."""
        span = humanize.naturaldelta(self.now - when)
        return f"{span} ago" if when <= self.now else f"in {span}"

    def _page(self, name: str, depth: int, **shown: Any) -> str:
        return _environment().get_template(f"{name}.html.j2").render(**self._place(depth), **shown)

    def _place(self, depth: int) -> dict[str, Any]:
        """What a page that many folders down needs for its links. Only a server opens a folder's index."""
        return {"site": self, "root": "../" * depth or "./", "index": "" if self.token else "index.html"}


def small_charts(found: Iterable[Standing]) -> dict[str, str]:
    with History.together() as history_of:
        return {one.plan.name: _small_chart(one, history_of(one.plan.name)) for one in found}


def _small_chart(one: Standing, history: History) -> str:
    """Its markup. It changes only with a run, and drawing hundreds takes most of the page's time."""
    drawn_for, markup = _SMALL_CHARTS.get(one.plan.name, (None, ""))
    if drawn_for != (now := (one.last, one.plan.zone)):
        trend = _recent(one, history)
        markup = _environment().get_template("trend.html.j2").render(trend=trend) if trend else ""
        _SMALL_CHARTS[one.plan.name] = now, markup
    return markup


def _recent(one: Standing, history: History) -> Timeline | None:
    """The recent past of the rule that fared worst."""
    if not one.gist.timelines:
        return by_run(one.gaps[0], history, one.plan, _IN_A_SMALL_CHART) if one.gaps else None
    whole = one.gist.timelines[0]
    recent = whole.readings[-_IN_A_SMALL_CHART:]
    alarms = [alarm for alarm in whole.alarms if not alarm.ended or alarm.ended > recent[0].day]
    return whole._replace(readings=recent, alarms=alarms)


def page_count(history: History) -> int:
    return max(1, math.ceil(history.count() / RUNS_A_PAGE))


@cache
def _environment() -> Environment:
    reports = templates()
    assert reports.loader
    environment = reports.overlay(loader=ChoiceLoader([PackageLoader(__package__, "pages"), reports.loader]))
    links = mlflow_run_url, prefect_deployment_url, prefect_run_url
    helpers = {one.__name__: one for one in (day, explained, limits, moment, number, *links)}
    environment.globals = {**reports.globals, **helpers, "looks": LOOKS}
    return environment
