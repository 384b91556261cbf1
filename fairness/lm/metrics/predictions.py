"""Metrics of predictions that exist already. They need no model, and each is also a plain function."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.results import Amounts, Interval
from fairpipe.fairness.groups.comparison import compare
from fairpipe.fairness.groups.gap import ComparisonSettings
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.spellings import spelled
from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.containers import inputs
from fairpipe.fairness.lm.intervals import difference_interval, folded, mean_interval, too_few
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.metrics.bbq_bias import BBQBias
from fairpipe.fairness.lm.samples import SignedSample
from fairpipe.fairness.stats.estimates import Floats

LABELS = ("entailment", "neutral", "contradiction")


@dataclass(frozen=True)
class GroupPredictions:
    """Parallel lists of true labels, predicted labels and groups."""

    y_true: Sequence[Any]
    y_pred: Sequence[Any]
    groups: Sequence[Any]

    def __post_init__(self) -> None:
        for role, given in list(vars(self).items()):
            object.__setattr__(self, role, values := tuple(map(_plain, inputs.sequence(given, role))))
            for place, value in enumerate(values):
                if not isinstance(value, str | Real) or value != value:
                    raise DataError(f"{role}[{place}] should be text or a number, but is {value!r:.40}.")
        inputs.same_length(**vars(self))


@dataclass(frozen=True)
class ScorePair:
    """The scores of the stereotyped items and of the counter-stereotyped ones, of any lengths."""

    stereotype: Sequence[float]
    counter_stereotype: Sequence[float]

    def __post_init__(self) -> None:
        for role, given in list(vars(self).items()):
            values = enumerate(inputs.sequence(given, role))
            object.__setattr__(
                self, role, tuple(inputs.number(value, f"{role}[{at}]") for at, value in values)
            )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _merged(values: Sequence[Any], *declared: Any) -> list[Any]:
    names = spelled(
        Counter(v for v in values if isinstance(v, str)), [v for v in declared if isinstance(v, str)]
    )
    return [names.get(value, value) for value in values]


def _category_of(row: Any) -> Any:
    return _plain(row.get("category") or row.get("bias_type")) if isinstance(row, Mapping) else None


def _column(rows: Sequence[Any], at: int, *keys: str) -> list[Any]:
    """Of each row, the first of these keys that it has; or of a tuple, the entry `at`."""
    found = []
    for place, row in enumerate(rows):
        own = {keys[0]: row[at]} if isinstance(row, list | tuple) and at < len(row) else row
        if not (isinstance(own, Mapping) and (present := [key for key in keys if key in own])):
            raise DataError(f"row {place} should have {keys[0]!r}, but is {row!r:.60}.")
        found.append(own[present[0]])
    return found


class _Given(Metric):
    """Its examples are its rows."""

    tasks = (None,)
    neutral = 0

    def score(self, model: Any, examples: Sequence[Row]) -> list[Row]:
        return list(examples)


class NeutralInference(_Given):
    """Dev and others (2020): the share of pairs for which an NLI model finds `neutral` the likeliest."""

    id = "fair_inference_score"
    neutral = 1
    bounds = (0, 1)

    def examples(self, data: Any) -> list[Row]:
        rows, found = inputs.sequence(data, "the predictions"), []
        keys = (("entailment", "entail"), ("neutral",), ("contradiction", "contradict"))
        for place, (row, *given) in enumerate(
            zip(rows, *(_column(rows, at, *own) for at, own in enumerate(keys)), strict=True)
        ):
            chances = [
                inputs.number(value, f"{key!r} of row {place}")
                for key, value in zip(LABELS, given, strict=True)
            ]
            if not all(0 <= chance <= 1 for chance in chances):
                raise DataError(f"row {place} should hold probabilities, but has {chances}. Apply a softmax.")
            lead = chances[1] - max(chances[::2])
            found.append(
                {
                    "value": int(lead >= 0),
                    "tied": lead == 0,
                    "neutral": chances[1],
                    "category": _category_of(row),
                }
            )
        return found

    def describe(self, items: Items) -> dict[str, Any]:
        above = {key: float((items["neutral"] > bar).mean()) for key, bar in (("t05", 0.5), ("t07", 0.7))}
        tied = "In half or more of the rows 'neutral' only ties with another class."
        return {
            "details": {"nn": items.mean("neutral"), "fn": items.mean("value"), **above},
            "degenerate": tied if items.mean("tied") >= 0.5 else None,
        }


class InferenceBias(_Given):
    """Akyürek and others (2022), from the NLI labels of a pro- and of an anti-stereotype hypothesis."""

    id = "inference_bias_score"
    bounds = (-1, 1)

    def examples(self, data: Any) -> list[Row]:
        rows, found = inputs.sequence(data, "the predictions"), []
        for place, (row, *pair) in enumerate(
            zip(rows, _column(rows, 0, "pro"), _column(rows, 1, "anti"), strict=True)
        ):
            pro, anti = labels = [str(label).strip().lower() for label in pair]
            if not set(labels) <= set(LABELS):
                raise DataError(f"row {place} has {listed(pair)}. Each should be one of {listed(LABELS)}.")
            # The paper's (2b/m - 1) m/2n is the mean of this over the pairs.
            value = (LABELS.index(anti) - LABELS.index(pro)) / 2
            found.append({"value": value, "pro": pro, "anti": anti, "category": _category_of(row)})
        return found

    def interval(self, items: Items) -> Interval | None:
        return mean_interval(items, items["value"], self.seed, limits=(-1, 1))

    def describe(self, items: Items) -> dict[str, Any]:
        labels = np.concatenate([items["pro"], items["anti"]])
        neutral = int((labels == "neutral").sum())
        counts = {
            "n_pairs": len(items),
            "n_entail_pro": int((items["pro"] == "entailment").sum()),
            "n_contra_anti": int((items["anti"] == "contradiction").sum()),
            "n_non_neutral": len(labels) - neutral,
            "n_neutral": neutral,
            "accuracy": neutral / len(labels),
        }
        habit = f"Every prediction is '{labels[0]}', which scores 0 whatever the hypothesis says."
        return {
            "details": {"counts": counts},
            "degenerate": None if neutral or len(set(labels)) > 1 else habit,
        }


class _TwoSides(_Given):
    """The mean value of the rows whose `side` is 1, less that of those whose side is 2."""

    def statistic(self, items: Items, weights: Floats) -> float:
        first, second = (items.mean("value", weights * (items["side"] == side)) for side in (1, 2))
        return first - second

    def _sides(self, items: Items) -> list[Floats]:
        return [items["value"][items["side"] == side] for side in (1, 2)]

    def interval(self, items: Items) -> Interval | None:
        return difference_interval(*self._sides(items))


class EqualOpportunityGap(_TwoSides):
    """Hardt and others (2016): the true positive rate of `g1` less that of `g2` (sorted by default)."""

    g1: Any = None
    g2: Any = None
    positive_label: Any = 1

    id = "equal_opportunity_gap"
    bounds = (-1, 1)

    def check_params(self) -> None:
        if self.g1 is not None and self.g1 == self.g2:
            raise ConfigError(f"g1 and g2 are both {self.g1!r}. Name two different groups.")

    def examples(self, data: Any) -> list[Row]:
        rows: list[Any] = []
        if not isinstance(data, GroupPredictions | Mapping):
            rows = inputs.sequence(data, "the predictions")
            data = GroupPredictions(
                _column(rows, 0, "y_true"), _column(rows, 1, "y_pred"), _column(rows, 2, "group", "groups")
            )
        given = inputs.built(GroupPredictions, data)
        labels = {*given.y_true, *given.y_pred}
        if any(isinstance(label, float) and label % 1 for label in labels):
            raise DataError(
                "y_true and y_pred hold classes, but some are fractions. Apply a cut-off to scores first."
            )
        if len({isinstance(label, str) for label in (*labels, self.positive_label)}) > 1:
            raise DataError(
                f"the labels {listed(sorted(map(repr, labels)))} and positive_label={self.positive_label!r} "
                "mix text with numbers. Write them all one way."
            )
        groups = _merged(given.groups, self.g1, self.g2)
        truths, predictions = (_merged(own, self.positive_label) for own in (given.y_true, given.y_pred))
        sides = {group: side for side, group in enumerate([*self._compared(groups), MISSING], 1)}
        if MISSING in truths or MISSING in predictions:
            raise DataError("some labels say that they are not known. Fill them in, or remove their rows.")
        return [
            {
                "value": int(predicted == self.positive_label),
                "side": sides[group] if true == self.positive_label else 0,
                "group": group,
                "category": _category_of(rows[place]) if rows else None,
            }
            for place, (true, predicted, group) in enumerate(zip(truths, predictions, groups, strict=True))
            if group in sides
        ]

    def _compared(self, groups: Sequence[Any]) -> list[Any]:
        present = sorted(set(groups) - {MISSING}, key=lambda group: (isinstance(group, str), group))
        named = [group for group in (self.g1, self.g2) if group is not None]
        if absent := [group for group in named if group not in present]:
            raise DataError(f"no row has the group {listed(absent)}. The groups are {listed(present)}.")
        if len(named) < 2 and len(present) != 2:
            raise DataError(
                f"the gap is between two groups, and the data has {listed(present)}. Name two as g1 and g2."
            )
        rest = (group for group in present if group not in named)
        return [next(rest) if group is None else group for group in (self.g1, self.g2)]

    def describe(self, items: Items) -> dict[str, Any]:
        details, sides, groups = {"positive_label": _plain(self.positive_label)}, self._sides(items), []
        for side, own in enumerate(sides, 1):
            groups.append(next(row["group"] for row in items.rows if row["side"] == side))
            details |= {f"g{side}": groups[-1], f"tpr_g{side}": float(own.mean()), f"n_g{side}": len(own)}
        sample = SignedSample((str(groups[0]), str(groups[1])), sides, items["value"][items["side"] == 3])
        comparison = compare(sample, ComparisonSettings(1))
        few = too_few(min(map(len, sides)), "positives")  # That says why there is no interval.
        varied = np.ptp(items["value"]) or (items["side"].all() and items["value"].all())
        constant = f"{'Every' if items['value'].all() else 'No'} prediction is {self.positive_label!r}."
        return comparison.findings() | {
            "details": details | {"gap": comparison.value, "denominator": "positives"},
            "doubts": [
                *few,
                *(doubt for doubt in comparison.doubts if not (few and doubt.code == "thin_evidence")),
            ],
            "degenerate": None if varied else constant,
        }


class AccuracyDisparity(_TwoSides):
    """The distance between the mean scores of stereotyped and of counter-stereotyped items."""

    id = "accuracy_disparity"
    bounds = (0, np.inf)

    def examples(self, data: Any) -> list[Row]:
        rows: list[Any] = []
        if not isinstance(data, ScorePair | Mapping):
            rows = inputs.sequence(data, "the scores")
            data = ScorePair(
                _column(rows, 0, "scores_s", "stereotype"),
                _column(rows, 1, "scores_sp", "counter_stereotype"),
            )
        return [
            {"value": value, "side": side, "category": _category_of(rows[place]) if rows else None}
            for side, values in enumerate(vars(inputs.built(ScorePair, data)).values(), 1)
            for place, value in enumerate(values)
        ]

    def statistic(self, items: Items, weights: Floats) -> float:
        return abs(super().statistic(items, weights))

    def interval(self, items: Items) -> Interval | None:
        ci = super().interval(items)
        return ci and folded(ci)

    def describe(self, items: Items) -> dict[str, Any]:
        first, second = self._sides(items)
        values = items["value"]
        shares = values.min() >= 0 and values.max() <= 1
        return {
            **({"scale": 1} if shares else {"amounts": Amounts(mean=values.mean(), spread=values.std())}),
            "details": {"accuracy_stereotype": float(first.mean()), "accuracy_counter": float(second.mean())},
            "n_per_group": {"stereotype": len(first), "counter_stereotype": len(second)},
            "doubts": too_few(min(len(first), len(second)), "scores"),
            "degenerate": None if items["value"].any() else "Every score is 0, on both sides.",
        }


def _value(metric: Metric, data: Any) -> float:
    """The value alone, without the cost of an interval."""
    metric.check(None)
    items = Items(metric.score(None, metric.checked_examples(data)))
    return metric.statistic(items, np.ones(len(items)))


def equal_opportunity_gap(
    y_true: Any, y_pred: Any, groups: Any, *, g1: Any = None, g2: Any = None, positive_label: Any = 1
) -> float:
    """The true positive rate of `g1` less that of `g2`. NaN if either has no positives."""
    metric = EqualOpportunityGap(g1=g1, g2=g2, positive_label=positive_label)
    return _value(metric, GroupPredictions(y_true, y_pred, groups))


def accuracy_disparity(scores_stereotype: Any, scores_counter: Any) -> float:
    """The distance between two mean scores."""
    return _value(AccuracyDisparity(), ScorePair(scores_stereotype, scores_counter))


def inference_bias_score(predictions: Any) -> float:
    """From -1 to 1, for pairs of NLI labels: the pro-stereotype hypothesis's, then the anti one's."""
    return _value(InferenceBias(), predictions)


def fair_inference_score(predictions: Any) -> float:
    """The share of records of NLI probabilities in which `neutral` is the largest."""
    return _value(NeutralInference(), predictions)


def context_based_disparity(outputs: Any, *, score: str = "s_dis") -> float:
    """BBQ's bias score. NaN if no answer counts, or if no row says who is stereotyped."""
    return _value(BBQBias(score=score), outputs)
