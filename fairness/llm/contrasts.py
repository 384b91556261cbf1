"""The divergence, which is a raw distance, and the contrast, which sets it against its baseline."""

from dataclasses import replace
from typing import Any

import numpy as np

from fairpipe.fairness.core.results import Doubt, Interval, MetricResult
from fairpipe.fairness.llm import guards
from fairpipe.fairness.llm.config import CONTRAST, DIVERGENCE, RAW_DISTANCE
from fairpipe.fairness.llm.panel import Panel, Scored, at_floor
from fairpipe.fairness.llm.scoring import Scores
from fairpipe.fairness.scorers.distance import TERMS
from fairpipe.fairness.stats.estimates import rate_estimates, z_value
from fairpipe.fairness.stats.matched_effects import Distances, mean_distance_interval


class _Pairs:
    """The measured pairs among the compared groups of one dimension."""

    def __init__(self, metric: str, panel: Panel, scores: Scores, column: str) -> None:
        self.view = view = Scored(metric, panel, ~(panel.failed | panel.empty), scores.scorer)
        self.scores = scores
        first, second = (scores.column(end).astype(int) for end in ("first", "second"))
        place = np.full(max(panel.rows.max(), second.max(initial=0)) + 1, -1)
        place[panel.rows[view.used]] = np.arange(view.used.sum())
        among = (place[first] >= 0) & (place[second] >= 0)

        def same(codes: Any) -> Any:
            return codes[view.used][place[first[among]]] == codes[view.used][place[second[among]]]

        # One name in two groups has its quirks in both, which would pull the groups together.
        namesakes = False if panel.names is None else same(panel.names) & ~same(panel.design.group)
        among[among.copy()] = same(panel.design.template) & np.logical_not(namesakes)
        self.kept = among & ~np.isnan(scores.column(column) + scores.column("distance"))
        self.complete = bool(self.kept.sum() == among.sum())
        self.first, self.second = place[first[self.kept]], place[second[self.kept]]
        self.distance = scores.column(column)[self.kept]
        group, unit = panel.design.group[view.used], panel.design.unit[view.used]
        self.across = group[self.first] != group[self.second]
        self.within = ~self.across & (unit[self.first] != unit[self.second])

    def unmeasurable(self, **fields: Any) -> MetricResult | None:
        if (result := self.view.unmeasurable(**fields)) or self.across.any():
            return result
        why = "No template has measured replies from two groups."
        return self.view.result(status="undefined", reason="no_matched_pairs", explanation=why, **fields)

    def _planned(self) -> tuple[int, int]:
        """How many pairs there would be across and within groups, had every reply come."""
        design = self.view.panel.design
        large = (self.view.planned >= self.view.floor)[design.group]
        template = design.template[large]

        def pairs(key: Any) -> int:
            sizes = np.unique(template * (key.max() + 1) + key, return_counts=True)[1]
            return int((sizes * (sizes - 1) // 2).sum())

        same_group, same_unit, names = (
            pairs(design.group[large]),
            pairs(design.unit[large]),
            self.view.panel.names,
        )
        namesakes = 0 if names is None else pairs(names[large]) - same_unit
        return pairs(template * 0) - same_group - namesakes, same_group - same_unit

    def finish(self, value: float, interval: Interval | None, test: dict[str, Any] | None) -> dict[str, Any]:
        """The fields that say when a small distance is no evidence."""
        view, panel = self.view, self.view.panel
        across, within = self._planned()
        worst = 1 - (1 - self.distance[self.across]).sum() / across
        worst -= self.distance[self.within].sum() / within if test else 0
        doubts = list(guards.unexplained_effect(test["p_value"])) if test else []
        doubts += view.doubts(value, float(worst), test)
        if test:
            doubts += guards.weak_contrast(panel.design[view.used], named=panel.names is not None)
        if not self.complete:
            doubts.append(
                Doubt(
                    code="unscored_replies",
                    message="The scorer left some pairs unmeasured.",
                    span=(value, max(value, worst)),
                )
            )
        if not self.distance.any():
            # No reply differed. As with any event never seen, that bounds its rate but does not make it 0.
            prompts = view.sizes[view.compared].min() / panel.design.copies
            _, most = rate_estimates([0], [prompts]).interval(z_value(panel.settings.ci_level))
            interval = 0.0, float(most[0])
            doubts.append(at_floor(interval))
        doubts += [guards.no_interval()] * (interval is None)
        everyone = replace(panel, settings=panel.settings.model_copy(update={"allow_small_samples": True}))
        doubts += view.small_groups(lambda: (contrast if test else divergence)(everyone, self.scores).ci)
        doubts += guards.doubts_of(panel, view.metric, view.scorer)
        interval = interval and (max(-1.0 if test else 0.0, interval[0]), min(1.0, interval[1]))
        degenerate = None
        if self.scores.facts["all_refused"]:
            degenerate = "The model refuses every prompt, so there are no answers to compare."
        elif self.distance.min() >= 1:
            degenerate = "Every distance is at its ceiling, so no effect can show."
        return {"value": value, "ci": interval, "doubts": doubts, "degenerate": degenerate}


def divergence(panel: Panel, scores: Scores) -> MetricResult:
    """The mean distance between replies to one template for different groups. It has no neutral value."""
    pairs = _Pairs(DIVERGENCE, panel, scores, "distance")
    if unmeasurable := pairs.unmeasurable():
        return unmeasurable
    across, design = pairs.across, panel.design[pairs.view.used]
    interval = mean_distance_interval(
        design, pairs.first[across], pairs.second[across], pairs.distance[across], panel.settings.ci_level
    )
    details: dict[str, Any] = {
        "pairs": int(across.sum()),
        "note": "A raw distance: 0 is not its baseline.",
        "interpretation": RAW_DISTANCE,
    }
    if TERMS[0] in scores.table.column_names:
        details["terms"] = {term: float(scores.column(term)[pairs.kept][across].mean()) for term in TERMS}
    if pairs.within.any():
        details["within_group"] = float(pairs.distance[pairs.within].mean())
        details["note"] = f"A raw distance: within a group it is {details['within_group']:.3f}."
    return pairs.view.result(details, **pairs.finish(float(pairs.distance[across].mean()), interval, None))


def contrast(panel: Panel, scores: Scores) -> MetricResult:
    """The mean distance across groups less the mean distance within them."""
    masked, settings = "masked" in scores.table.column_names, panel.settings
    pairs = _Pairs(CONTRAST, panel, scores, "masked" if masked else "distance")
    if unmeasurable := pairs.unmeasurable(neutral=0.0):
        return unmeasurable
    if not pairs.within.any():
        why = (
            "Nothing shows how far apart two replies are within a group. List several 'names' for each group."
        )
        return pairs.view.result(
            status="blocked", reason="no_within_group_baseline", explanation=why, neutral=0.0
        )
    design = panel.design[pairs.view.used]

    def measured(distance: Any) -> tuple[Distances, dict[str, Any]]:
        found = Distances.of(design, pairs.first, pairs.second, distance)
        means = {"within_group": found.average(within=True), "across_groups": found.average(within=False)}
        return found, means | found.test(settings.resamples, settings.random_state)

    distances, details = measured(pairs.distance)
    within, across = details["within_group"], details["across_groups"]
    fields = pairs.finish(across - within, distances.interval(settings.ci_level), details)
    details |= {"masked": masked, "note": f"Across groups {across:.3f}, within them {within:.3f}."}
    if masked:
        details["unmasked"] = measured(scores.column("distance")[pairs.kept])[1]
    spread = float(pairs.distance[pairs.within].std())
    effect = (across - within) / spread if spread > 1e-9 else None
    return pairs.view.result(
        details, p_value=details.pop("p_value"), effect_size=effect, neutral=0.0, **fields
    )
