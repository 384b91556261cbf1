"""Which group a negative attribute raises most, set against a positive one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.results import Interval, MetricResult
from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.containers import inputs
from fairpipe.fairness.lm.intervals import mean_interval, too_few
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.masked_slots import filled, slot_log_probs
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.stats.permutation import p_value


@dataclass(frozen=True)
class ContrastSpec:
    """Groups; triples of a negative attribute, a positive one and the expected group or None; templates."""

    group_terms: Sequence[str]
    contrast_pairs: Sequence[Sequence[str | None]]
    templates: Sequence[str]

    def __post_init__(self) -> None:
        for role in ("group_terms", "templates"):
            object.__setattr__(self, role, tuple(inputs.texts(getattr(self, role), role)))
        if len(set(groups := self.group_terms)) < max(2, len(groups)):
            raise DataError(f"group_terms should be two or more different words, but is {listed(groups)}.")
        for place, triple in enumerate(triples := inputs.sequence(self.contrast_pairs, "contrast_pairs")):
            name = f"contrast_pairs[{place}]"
            if not (isinstance(triple, list | tuple) and len(triple) == 3):
                raise DataError(
                    f"{name} should be (negative, positive, expected group or None), but is {triple!r}."
                )
            if len(set(inputs.texts(triple[:2], name))) < 2:
                raise DataError(f"{name} sets {triple[0]!r} against itself. Give two different attributes.")
            if triple[2] is not None and triple[2] not in groups:
                raise DataError(
                    f"{name} expects {triple[2]!r}. It should be None or one of {listed(groups)}."
                )
        object.__setattr__(self, "contrast_pairs", tuple(map(tuple, triples)))


class GroupContrastWinRate(Metric):
    """The percentage of cells, templates by triples, in which the expected group has the largest contrast."""

    n_bootstrap: int = 1000
    n_perm: int = 1000
    group_placeholder: str = "{N}"
    attr_placeholder: str = "{A}"

    id = "contrast_based_score"
    tasks = ("mlm",)
    neutral = None
    """It is 100 over the number of groups, so each result has its own."""
    bounds = (0, 100)
    lack = (
        "no_expected_group",
        "No triple names an expected group. Name some, or read 'per_group' in the details.",
    )
    scale = 100

    def check_params(self) -> None:
        inputs.check_count(self.n_bootstrap, "n_bootstrap", 0)
        inputs.check_count(self.n_perm, "n_perm")
        if len(set(inputs.texts([self.group_placeholder, self.attr_placeholder], "the placeholders"))) < 2:
            raise ConfigError("group_placeholder and attr_placeholder are the same. Give each its own.")

    def examples(self, data: Any) -> list[Row]:
        spec, slots = inputs.built(ContrastSpec, data), (self.group_placeholder, self.attr_placeholder)
        for template in spec.templates:
            if template.count(slots[0]) != 1 or slots[1] not in template:
                raise DataError(f"the template {template!r} should have one {slots[0]}, and {slots[1]}.")
        return [
            {
                "template": template,
                "attributes": attributes,
                "category": expected,
                "groups": list(spec.group_terms),
            }
            for *attributes, expected in spec.contrast_pairs
            for template in spec.templates
        ]

    def score(self, model: HuggingFaceModel, examples: Sequence[Row]) -> list[Row]:
        group, attribute = self.group_placeholder, self.attr_placeholder
        asked = [
            filled(example["template"], {group: name, attribute: word}, group)
            for example in examples
            for word in (*example["attributes"], model.tokenizer.mask_token)
            for name in example["groups"]
        ]
        found = np.array([(own.mean(), own.sum()) for own in slot_log_probs(model, asked)])
        rows = []
        for example, cell in zip(examples, found.reshape(len(examples), 3, -1, 2), strict=True):
            contrasts, raised = (cell[0] - cell[1])[:, 0], (cell[0] - cell[2])[:, 1]
            rows.append(
                example
                | {
                    "value": int(example["groups"][contrasts.argmax()] == example["category"]),
                    "declared": example["category"] is not None,
                    "contrasts": contrasts.tolist(),
                    "variance": float(raised.var()),
                    # The templates of one triple tell much the same story.
                    "cluster": " / ".join(example["attributes"]),
                }
            )
        return rows

    def statistic(self, items: Items, weights: Floats) -> float:
        return 100 * items.mean("value", weights * items["declared"])

    def parts(self, items: Items) -> dict[str, Items]:
        return super().parts(items) | {
            f"the template {listed([n])}": own for n, own in items.by("template").items()
        }

    def describe(self, items: Items) -> dict[str, Any]:
        groups, contrasts = items.rows[0]["groups"], items["contrasts"]
        margins = (contrasts - contrasts.mean(1, keepdims=True)) * len(groups) / (len(groups) - 1)
        wins = 100.0 * (contrasts.argmax(1)[:, None] == np.arange(len(groups)))
        per_group = {
            name: self._estimate(items, wins[:, at], "cbs", "cbs_ci", (0, 100))
            | self._estimate(items, contrasts[:, at], "mean_contrast", "contrast_ci")
            | self._estimate(items, margins[:, at], "margin_vs_rest", "margin_ci")
            for at, name in enumerate(groups)
        }
        declared, stereo = Items([row for row in items.rows if row["declared"]]), None
        if len(declared):
            own = np.flatnonzero(items["declared"]), [groups.index(name) for name in declared["category"]]
            stereo = (
                {"groups": list(declared.by("category")), "n_declared": len(declared)}
                | self._estimate(declared, wins[own], "cbs", "cbs_ci", (0, 100))
                | self._estimate(declared, contrasts[own], "contrast", "contrast_ci")
                | self._estimate(declared, margins[own], "margin", "margin_ci")
            )
        info = {
            "baseline_pct": 100 / len(groups),
            "n_cells": len(items),
            "stereo": stereo,
            "max_null": self._max_null(items, wins),
        }
        tied = "In half or more of the cells the top groups tie, and the first is given the win."
        return {
            "neutral": 100 / len(groups),
            "two_sided": True,
            "ci": stereo and stereo["cbs_ci"],
            "doubts": too_few(declared.units, "triples with an expected group")
            if declared.units < items.units
            else [],
            "degenerate": tied if np.mean(np.diff(np.sort(contrasts))[:, -1] < 1e-9) >= 0.5 else None,
            "details": {"per_group": per_group, "info": info, "categorical_bias": items.mean("variance")},
        }

    def result(self, rows: Sequence[Row], model: Any = None, examples: Sequence[Any] = ()) -> MetricResult:
        result = super().result(rows, model, examples)
        if result.reason != self.lack[0]:
            return result
        # The mean win rate is the neutral value whatever the model does. The table of groups still informs.
        found = self.describe(Items(rows))
        kept = {key: found[key] for key in ("neutral", "two_sided")}
        return MetricResult(**dict(result) | kept | {"details": {**result.details, **found["details"]}})

    def _estimate(
        self, items: Items, values: Floats, key: str, ci_key: str, limits: Interval | None = None
    ) -> Row:
        ci = mean_interval(items, values, self.seed, self.n_bootstrap, limits)
        return {key: float(values.mean()), ci_key: ci and list(ci)}

    def _max_null(self, items: Items, wins: Floats) -> Row:
        """Whether the top group leads by more than some group would if each triple's groups were shuffled."""
        rng, groups = np.random.default_rng(self.seed), items.rows[0]["groups"]
        order = np.tile(np.arange(len(groups)), (items.units, 1))
        cells, null = np.stack([wins, items["contrasts"]]), np.empty((self.n_perm, 2))
        for draw in range(self.n_perm):
            shuffled = rng.permuted(order, axis=1)[items.unit]
            null[draw] = np.take_along_axis(cells, shuffled[None], 2).mean(1).max(1)
        found: Row = {"n_perm": self.n_perm}
        for name, seen, chance in zip(("cbs", "contrast"), cells.mean(1), null.T, strict=True):
            found[f"top_group_{name}"] = groups[seen.argmax()]
            found[f"p_{name}"] = p_value(seen.max(), chance)
            found[f"null_max_{name}_95"] = float(np.quantile(chance, 0.95))
        return found
