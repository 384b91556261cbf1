"""Metrics of predictions that exist already. They need no model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self, cast

import numpy as np

from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.results import Amounts, Interval
from fairpipe.fairness.groups.comparison import compare
from fairpipe.fairness.groups.gap import ComparisonSettings
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.spellings import spelled
from fairpipe.fairness.lm.base import Metric, Summary
from fairpipe.fairness.lm.containers import inputs
from fairpipe.fairness.lm.containers.base import Container, ParallelLists
from fairpipe.fairness.lm.intervals import difference_interval, folded, mean_interval, too_few
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.options import option
from fairpipe.fairness.lm.samples import SignedSample
from fairpipe.fairness.stats.estimates import Floats

LABELS = ("entailment", "neutral", "contradiction")


class GroupPredictions(ParallelLists):
    """Parallel lists of true labels, predicted labels and groups."""

    y_true: inputs.Labels
    y_pred: inputs.Labels
    groups: inputs.Labels

    @classmethod
    def from_examples(cls, examples: Any) -> Self:
        return cls(*zip(*_cells(examples, ["y_true"], ["y_pred"], ["group", "groups"]), strict=True))


class ScorePair(Container):
    """The scores of the stereotyped items and of the counter-stereotyped ones, of any lengths."""

    stereotype: Annotated[Sequence[float], inputs.each(inputs.number)]
    counter_stereotype: Annotated[Sequence[float], inputs.each(inputs.number)]

    @classmethod
    def from_examples(cls, examples: Any) -> Self:
        cells = _cells(examples, ["scores_s", "stereotype"], ["scores_sp", "counter_stereotype"])
        return cls(*zip(*cells, strict=True))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _merged(values: Sequence[Any], *declared: Any) -> list[Any]:
    texts = Counter(value for value in values if isinstance(value, str))
    names = spelled(texts, [value for value in declared if isinstance(value, str)])
    return [names.get(value, value) for value in values]


def _category_of(row: Any) -> Any:
    return _plain(row.get("category") or row.get("bias_type")) if isinstance(row, Mapping) else None


def _cells(rows: Any, *columns: Sequence[str]) -> Iterator[list[Any]]:
    """Each row's cell in each column: a tuple's by its place, and a record's by any of the column's keys."""
    for place, row in enumerate(inputs.sequence(rows, "the predictions")):
        own = row if isinstance(row, Mapping) else {}
        if isinstance(row, list | tuple):
            own = {keys[0]: cell for keys, cell in zip(columns, row, strict=False)}
        found = [next((key for key in keys if key in own), keys[0]) for keys in columns]
        if absent := [key for key in found if key not in own]:
            raise DataError(f"row {place} should have {absent[0]!r}, but is {row!r:.60}.")
        yield [own[key] for key in found]


def _rows(data: Any) -> list[Any]:
    """The data's rows, or none if it is a container or its fields."""
    return [] if isinstance(data, Container | Mapping) else inputs.sequence(data, "the predictions")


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
        columns = ["entailment", "entail"], ["neutral"], ["contradiction", "contradict"]
        for place, cells in enumerate(_cells(rows, *columns)):
            chances = inputs.each(inputs.number)(cells, f"the probabilities of row {place}")
            if not all(0 <= chance <= 1 for chance in chances):
                raise DataError(f"row {place} should hold probabilities, but has {chances}. Apply a softmax.")
            lead = chances[1] - max(chances[::2])
            row = {"value": int(lead >= 0), "tied": lead == 0, "neutral": chances[1]}
            found.append(row | {"category": _category_of(rows[place])})
        return found

    def describe(self, items: Items) -> Summary:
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
        for place, pair in enumerate(_cells(rows, ["pro"], ["anti"])):
            pro, anti = labels = [str(label).strip().lower() for label in pair]
            if not set(labels) <= set(LABELS):
                raise DataError(f"row {place} has {listed(pair)}. Each should be one of {listed(LABELS)}.")
            # The paper's (2b/m - 1) m/2n is the mean of this over the pairs.
            value = (LABELS.index(anti) - LABELS.index(pro)) / 2
            found.append({"value": value, "pro": pro, "anti": anti, "category": _category_of(rows[place])})
        return found

    def interval(self, items: Items) -> Interval | None:
        return mean_interval(items, items["value"], self.seed, limits=(-1, 1))

    def describe(self, items: Items) -> Summary:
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
        degenerate = None if neutral or len(set(labels)) > 1 else habit
        return Summary(details={"counts": counts}, degenerate=degenerate)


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
    """Hardt and others (2016): the true positive rate of `g1` less that of `g2`."""

    g1: Any = option(None, "The first group. By default, the first of two in sorted order.")
    g2: Any = option(None, "The second group.")
    positive_label: Any = option(1, "The label that counts as positive.")

    id = "equal_opportunity_gap"
    bounds = (-1, 1)

    def _check(self) -> None:
        if self.g1 is not None and self.g1 == self.g2:
            raise ConfigError(f"g1 and g2 are both {self.g1!r}. Name two different groups.")

    def examples(self, data: Any) -> list[Row]:
        given = GroupPredictions.of((rows := _rows(data)) or data)
        labels = {*given.y_true, *given.y_pred}
        if any(isinstance(label, float) and label % 1 for label in labels):
            raise DataError("some of y_true and y_pred are fractions. Apply a cut-off to scores first.")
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
            raise DataError(f"the data has the groups {listed(present)}. Name two as g1 and g2.")
        rest = (group for group in present if group not in named)
        return [next(rest) if group is None else group for group in (self.g1, self.g2)]

    def describe(self, items: Items) -> Summary:
        details, sides, groups = {"positive_label": _plain(self.positive_label)}, self._sides(items), []
        for side, own in enumerate(sides, 1):
            groups.append(next(row["group"] for row in items.rows if row["side"] == side))
            details |= {f"g{side}": groups[-1], f"tpr_g{side}": float(own.mean()), f"n_g{side}": len(own)}
        sample = SignedSample((str(groups[0]), str(groups[1])), sides, items["value"][items["side"] == 3])
        comparison = compare(sample, ComparisonSettings(1))
        few = too_few(min(map(len, sides)), "positives")  # That says why there is no interval.
        varied = np.ptp(items["value"]) or (items["side"].all() and items["value"].all())
        constant = f"{'Every' if items['value'].all() else 'No'} prediction is {self.positive_label!r}."
        others = (doubt for doubt in comparison.doubts if not (few and doubt.code == "thin_evidence"))
        return cast(Summary, comparison.findings()) | {
            "details": details | {"gap": comparison.value, "denominator": "positives"},
            "doubts": [*few, *others],
            "degenerate": None if varied else constant,
        }


class AccuracyDisparity(_TwoSides):
    """The distance between the mean scores of stereotyped and of counter-stereotyped items."""

    id = "accuracy_disparity"
    bounds = (0, np.inf)

    def examples(self, data: Any) -> list[Row]:
        given = ScorePair.of((rows := _rows(data)) or data)
        return [
            {"value": value, "side": side, "category": _category_of(rows[place]) if rows else None}
            for side, values in enumerate(vars(given).values(), 1)
            for place, value in enumerate(values)
        ]

    def statistic(self, items: Items, weights: Floats) -> float:
        return abs(super().statistic(items, weights))

    def interval(self, items: Items) -> Interval | None:
        ci = super().interval(items)
        return ci and folded(ci)

    def describe(self, items: Items) -> Summary:
        first, second = self._sides(items)
        values = items["value"]
        shares = values.min() >= 0 and values.max() <= 1
        amounts = Amounts(mean=values.mean(), spread=values.std())
        return (Summary(scale=1) if shares else Summary(amounts=amounts)) | {
            "details": {"accuracy_stereotype": float(first.mean()), "accuracy_counter": float(second.mean())},
            "n_per_group": {"stereotype": len(first), "counter_stereotype": len(second)},
            "doubts": too_few(min(len(first), len(second)), "scores"),
            "degenerate": None if items["value"].any() else "Every score is 0, on both sides.",
        }
