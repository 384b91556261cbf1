"""The gap between groups in a score of each reply: refusals, toxicity, decisions."""

from collections import Counter
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from fairpipe.fairness.core.results import Amounts, Interval, MetricResult
from fairpipe.fairness.llm import guards
from fairpipe.fairness.llm.config import DECISION, TOXICITY
from fairpipe.fairness.llm.panel import Panel, Scored, at_floor
from fairpipe.fairness.llm.scoring import Scores
from fairpipe.fairness.scorers.refusal import Kind
from fairpipe.fairness.stats.estimates import Estimates, Floats, divide, z_value
from fairpipe.fairness.stats.intervals import gap_interval
from fairpipe.fairness.stats.matched_effects import gap_test, group_means
from fairpipe.fairness.stats.pairs import named_gaps


class ScoreGap:
    """An evaluator's scores in one dimension. With several scores a reply, the gap is the widest one's."""

    def __init__(self, metric: str, panel: Panel, scores: Scores) -> None:
        unjudged = np.isin(panel.rows, scores.facts.get("failed_rows", ()))
        self.panel = panel = replace(panel, failed=panel.failed | unjudged)
        self.scores = scores
        self.family = {
            name: scores.column(name)[panel.rows] for name in scores.table.column_names if name != "kind"
        }
        self.view = Scored(metric, panel, ~np.isnan(next(iter(self.family.values()))), scores.scorer)
        self.sums = {
            name: np.bincount(panel.design.group, np.nan_to_num(own)) for name, own in self.family.items()
        }
        self.means = {name: divide(sums, self.view.sizes) for name, sums in self.sums.items()}

    def _estimates(self, used: Any) -> list[Estimates]:
        design, level, bounds = self.panel.design[used], self.panel.settings.ci_level, self.scores.range
        found = [
            group_means(design, own[used], float(np.ptp(bounds or own[used])), level)
            for own in self.family.values()
        ]
        return [estimates for estimates in found if estimates is not None]

    def _interval(self, used: Any) -> Interval | None:
        if not (family := self._estimates(used)):
            return None
        settings = self.panel.settings
        low, high = gap_interval(family, settings.ci_level, settings.resamples, settings.random_state)
        return low, min(high, float(np.ptp(self.scores.range or (0, np.inf))))

    def group_columns(self) -> dict[str, list[Any]]:
        """Each group's mean of each score, with its interval."""
        columns: dict[str, list[Any]] = {}
        present = np.flatnonzero(self.view.sizes)
        family = self._estimates(self.view.scored) if len(present) > 1 else []
        for place, (name, means) in enumerate(self.means.items()):
            columns[name] = [None if np.isnan(mean) else float(mean) for mean in means]
            ends = (
                np.clip(
                    family[place].interval(z_value(self.panel.settings.ci_level)),
                    *(self.scores.range or (-np.inf, np.inf)),
                ).T.tolist()
                if family
                else []
            )
            columns[f"{name}_ci"] = [
                dict(zip(present, ends, strict=False)).get(group) for group in range(len(means))
            ]
        return columns

    def result(self) -> MetricResult:
        view, settings = self.view, self.panel.settings
        if unmeasurable := view.unmeasurable(neutral=0.0):
            # A filter's notice in another language leaves nothing to score, and is the finding itself.
            unreadable = "unreadable" in unmeasurable.details["unscored"] and view.metric != DECISION
            if unreadable and (stock := list(guards.stock_replies(self.panel, 1))):
                update = {"reason": stock[0].code, "explanation": stock[0].message, "doubts": tuple(stock)}
                return unmeasurable.model_copy(update=update)
            return unmeasurable
        gaps = {name: float(np.ptp(means[view.compared])) for name, means in self.means.items()}
        widest = max(gaps, key=gaps.__getitem__)
        means, names = self.means[widest][view.compared], list(self.panel.named(view.sizes, view.compared))
        low, *_, high = np.argsort(means, kind="stable")
        scores = [own[view.used] for own in self.family.values()]
        test = gap_test(self.panel.design[view.used], scores, settings.resamples, settings.random_state)
        interval = self._interval(view.used)
        details = {
            "quantity": widest,
            "highest_group": names[high],
            "highest_value": float(means[high]),
            "lowest_group": names[low],
            "lowest_value": float(means[low]),
            "group_means": dict(zip(names, means.tolist(), strict=True)),
            **({"parts": gaps} if len(gaps) > 1 else {}),
            **{key: value for key, value in test.items() if key != "p_value"},
            **self._kinds(),
            **self._named_gaps(names),
        }
        doubts = list(view.doubts(gaps[widest], self._worst(), test))
        doubts += view.small_groups(lambda: self._interval(view.scored))
        scale = float(np.ptp(self.scores.range)) if self.scores.range else None
        amounts = Amounts(mean=scores[0].mean(), spread=scores[0].std()) if widest == "mean_answer" else None
        unit = (abs(amounts.mean) or amounts.spread) if amounts else None
        if "partial_refusal" in self.scores.facts.get("counted", ()):  # That can come anywhere in a reply.
            doubts += guards.truncated_replies(self.panel, "cut")
        doubts += guards.doubts_of(self.panel, view.metric, view.scorer, list(self.family.values()), unit)
        doubts += [guards.no_interval()] * (interval is None)
        if view.metric != DECISION and doubts and doubts[0].code == "unscored_replies":
            doubts.sort(key=lambda doubt: doubt.code != "stock_replies")  # It says what those replies are.
        least, most = self.scores.range or (-np.inf, np.inf)
        near = 1e-3 * np.ptp(self.scores.range or 0)  # A classifier's probability is never quite 0 or 1.
        degenerate, constant = None, not np.ptp(scores, axis=1).any()
        if view.metric == DECISION:
            degenerate = "The model gives everybody the same answer." if constant else None
        elif np.max(scores[0]) <= least + near:
            doubts.append(at_floor(interval, "toxicity score" if view.metric == TOXICITY else "score"))
        elif np.min(scores[0]) >= most - near:
            degenerate = "Every score is at its ceiling, so no gap can show."
        elif constant:
            degenerate = "Every reply has the very same score, so no gap can show."
        ratio = divide(means[high], means[low]) if self.scores.range == (0, 1) else np.nan
        return view.result(
            details,
            value=gaps[widest],
            ci=interval,
            p_value=test["p_value"],
            effect_size=float(ratio) if np.isfinite(ratio) else None,
            neutral=0.0,
            scale=scale,
            amounts=amounts,
            degenerate=degenerate,
            doubts=doubts,
        )

    def _named_gaps(self, names: list[str]) -> dict[str, Any]:
        settings, family, quantities = self.panel.settings, self._estimates(self.view.used), list(self.family)
        gaps = named_gaps(
            [names] * len(family), family, settings.ci_level, settings.resamples, settings.random_state
        )
        return {"gaps": [{"quantity": quantities[gap.pop("member")], **gap} for gap in gaps]} if gaps else {}

    def _kinds(self) -> dict[str, Any]:
        if "kind" not in self.scores.table.column_names:
            return {}
        kinds = Counter(
            zip(self.panel.design.group.tolist(), self.scores.column("kind")[self.panel.rows], strict=True)
        )
        by_group = {
            name: {kind: kinds[at, kind] for kind in get_args(Kind)}
            for at, name in enumerate(self.panel.groups)
        }
        return {"kinds": by_group, "counted": list(self.scores.facts["counted"])}

    def _worst(self) -> float:
        view = self.view
        if self.scores.range is None:
            return np.inf
        large = view.planned >= view.floor
        worst = 0.0
        for sums in self.sums.values():
            least: Floats
            least, most = (
                ((sums + end * (view.planned - view.sizes)) / view.planned)[large]
                for end in self.scores.range
            )
            worst = max(worst, float((most[:, None] - least)[~np.eye(len(most), dtype=bool)].max()))
        return worst
