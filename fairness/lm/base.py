"""The contract of every metric: `Metric(**config).compute(model, data)`.

A metric turns its data into examples, scores each to one row of plain JSON, and summarises the rows. The
benchmark flow keeps the rows, which is how it resumes and how it compares two models on the same items.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, Self, TypedDict

import numpy as np

from fairpipe.fairness.core.config import CI_LEVEL, SEED
from fairpipe.fairness.core.errors import ConfigError, DataError, listed, refuse_options
from fairpipe.fairness.core.progress import progress
from fairpipe.fairness.core.results import Amounts, Doubt, Interval, MetricResult
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.lm.intervals import FEWEST_ITEMS, bootstrap, filled_mean, mean_interval
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.models import in_memory
from fairpipe.fairness.lm.options import CheckedFields, option
from fairpipe.fairness.lm.unscored import left_out_doubt, lost_doubt, reasons
from fairpipe.fairness.stats.estimates import Floats, wilson, z_value

CHUNK = 64
"""Examples scored at a time, and so the most that an interrupted run loses."""


class Summary(TypedDict, total=False):
    """Fields of a `MetricResult` that a metric sets. Its `details` and `doubts` join the usual ones."""

    details: dict[str, Any]
    doubts: Sequence[Doubt]
    degenerate: str | None
    ci: Interval | None
    p_value: float | None
    effect_size: float | None
    n_per_group: Mapping[str, int]
    excluded_groups: Mapping[str, int]
    by_category: Mapping[str, float]
    neutral: float
    two_sided: bool
    scale: float
    amounts: Amounts


class Metric(CheckedFields):
    """A bias metric. Its config is checked when it computes, so that `set_params` and `clone` always work."""

    seed: int | None = option(SEED, "The seed of whatever is sampled or resampled.")

    _dataclass = {"kw_only": True, "eq": False}
    id: ClassVar[str]
    tasks: ClassVar[tuple[str | None, ...]]
    """The kinds of model that it takes, the best first: a `HuggingFaceModel`'s task, `api`, or None."""
    neutral: ClassVar[float | None]
    """The value that means no bias. A rule's `max` bounds the distance from it."""
    bounds: ClassVar[Interval | None] = None
    """The least and the most that the value can be."""
    left_out: ClassVar[tuple[str, ...]] = ()
    """The reasons for which its definition gives an item no value. An item unscored for another is lost."""
    lack: ClassVar[tuple[str, str]] = ("not_finite", "The scores give no finite value.")
    """The reason and the explanation when the scored rows give no value."""
    scale: ClassVar[float] = 1
    itemwise: ClassVar[bool] = True
    """Whether its rows are a sample, which can be resampled for an interval and paired across models."""
    needs_interval: ClassVar[bool] = True
    """Whether its value estimates something, so that without an interval it cannot pass."""

    def compute(self, model: Any = None, data: Any = None) -> MetricResult:
        """Measure the model on the data.

        Args:
            model: A `HuggingFaceModel` for one of the metric's `tasks`, a `(tokenizer, model)` pair, a hosted
                model, a function from prompt to reply, or None for a metric of existing predictions.
            data: A loader, a list of records, the metric's container, or a mapping of its fields.

        Returns:
            The value with its interval and its doubts, or an `undefined` result if nothing could be scored.

        Examples:
            >>> from fairpipe.metrics import AccuracyDisparity, ScorePair
            >>> AccuracyDisparity().compute(None, ScorePair([1, 1, 0, 1], [1, 0])).value
            0.25
        """
        self.check(model := in_memory(*model[:2]) if isinstance(model, tuple | list) and model[1:] else model)
        examples = self.checked_examples(data)
        rows: list[Row] = []
        with progress(self.id, len(examples)) as advance:
            for start in range(0, len(examples), CHUNK):
                rows += self.clustered_scores(model, chunk := examples[start : start + CHUNK])
                advance(len(chunk))
        return self.result(rows, model, examples)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The config, as it was given."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change the config in place. An unknown keyword is a `TypeError`."""
        refuse_options(params, {}, self.get_params())
        vars(self).update(params)
        return self

    # What a metric defines.

    def examples(self, data: Any) -> Sequence[Any]:
        """The data, validated, as plain JSON values. A metric of the whole has a single example."""
        raise NotImplementedError

    def score(self, model: Any, examples: Sequence[Any]) -> list[Row]:
        """A row for each example, which depends on no other example. `Items` says what a row holds."""
        return [self.score_one(model, example) for example in examples]

    def score_one(self, model: Any, example: Any) -> Row:
        """One example's row, for a metric that gains nothing from batches."""
        raise NotImplementedError

    def statistic(self, items: Items, weights: Floats) -> float:
        """The value of the scored rows, each counted `weights` times. NaN if they give none."""
        return self.scale * items.mean("value", weights)

    def describe(self, items: Items) -> Summary:
        """What else the scored rows show."""
        return {}

    def interval(self, items: Items) -> Interval | None:
        """Wilson's for a share of independent items, or else a bootstrap's. Replace it for a folded value."""
        if not self.itemwise or items.units < FEWEST_ITEMS:
            return None
        share = type(self).statistic is Metric.statistic and np.isin(items["value"], (0, 1)).all()
        sizes = np.bincount(items.unit)
        # Copies agree with each other, and so only lower the effective number of items.
        if share and not (np.bincount(items.unit, items["value"]) % sizes).any():
            n = len(items) ** 2 / (sizes**2).sum()
            low, high = wilson(items.mean("value"), n)
            return self.scale * low, self.scale * high
        if type(self).statistic is Metric.statistic and self.bounds and self.width:
            return mean_interval(items, self.scale * items["value"], self.seed, limits=self.bounds)
        return bootstrap(items, lambda weights: self.statistic(items, weights), self.seed)

    def reach(self, items: Items, lost: Sequence[Row]) -> Interval | None:
        """Where the value could lie had nothing been lost. None if there is no telling."""
        if not (self.bounds and np.isfinite(self.bounds).all() and type(self).statistic is Metric.statistic):
            return None
        return filled_mean(self.scale * items["value"], len(lost), self.bounds)

    def parts(self, items: Items) -> dict[str, Items]:
        """The parts of the data whose biases could cancel in the whole, by how a message names them."""
        return items.parts("category", "the category {}")

    # What every metric shares.

    @property
    def width(self) -> float | None:
        """How wide the range of its value is: 100 in percent, 1 for a share, None if it has no range."""
        if 100 in (self.scale, self.neutral):
            return 100
        return 1 if self.bounds and np.isfinite(self.bounds).all() else None

    def value_of(self, items: Items) -> float:
        return self.statistic(items, np.ones(len(items))) if len(items) else math.nan

    def check_params(self) -> None:
        """Refuse config that no data could make right."""
        self.checked()
        self._check()

    def check(self, model: Any) -> None:
        """Refuse bad config or the wrong kind of model, before any work."""
        self.check_params()
        task = getattr(model, "task", "api" if callable(model) else None)
        if self.tasks != (None,) and not (task in self.tasks and (task or model is None)):
            have = f"a model for {task!r}" if hasattr(model, "task") else type(model).__name__
            kinds = [kind for kind in self.tasks if kind]
            remedy = "an OpenAIModel" if kinds == ["api"] else f"HuggingFaceModel(name, task={kinds[0]!r})"
            raise ConfigError(
                f"{type(self).__name__} needs a model for {listed(kinds)}, but got {have}. Pass {remedy}."
            )

    def clustered_scores(self, model: Any, examples: Sequence[Any]) -> list[Row]:
        """The scores. Asking a model the same thing twice adds no evidence, so copies share a cluster."""
        rows = self.score(model, examples)
        if model is None or not self.itemwise:
            return rows
        return [
            row if row.get("cluster") is not None else row | {"cluster": fingerprint(example)[:16]}
            for row, example in zip(rows, examples, strict=True)
        ]

    def checked_examples(self, data: Any) -> Sequence[Any]:
        if not len(examples := self.examples(data)):
            raise DataError(f"{type(self).__name__} was given no data. Pass at least one example.")
        return examples

    def result(self, rows: Sequence[Row], model: Any = None, examples: Sequence[Any] = ()) -> MetricResult:
        """The result of these rows."""
        known: dict[str, Any] = {
            "metric": self.id,
            "neutral": self.neutral,
            "two_sided": self.neutral is not None,
            "scale": self.width,
            "provenance": self._provenance(model, examples),
        }
        items, unscored = Items.scored(rows), [row for row in rows if row.get("unscored")]
        details: dict[str, Any] = {"n": len(items), **({"unscored": reasons(unscored)} if unscored else {})}
        if self.bounds:
            details["bounds"] = [end if math.isfinite(end) else None for end in self.bounds]
        value = self.value_of(items)
        if not math.isfinite(value):
            nothing = "nothing_scored", f"No item could be scored ({listed(reasons(unscored))})."
            reason, explanation = self.lack if len(items) else nothing
            return MetricResult(
                status="undefined", reason=reason, explanation=explanation, details=details, **known
            )
        found = self.describe(items)
        ci = found.pop("ci") if "ci" in found else self.interval(items)
        parts = {name: self.value_of(own) for name, own in items.by("category").items()}
        known |= {
            "value": value,
            "ci": ci and (min(ci[0], value), max(ci[1], value)),
            "by_category": {name: part for name, part in parts.items() if math.isfinite(part)},
        }
        doubts = [*self._doubts(items, unscored, value), *found.pop("doubts", ())]
        doubts += self._biased_parts(items, value, found.get("neutral", self.neutral))
        if self.needs_interval and not ci and all(doubt.span for doubt in doubts):
            message = "Nothing shows how far chance could move it. Add items that differ from these."
            doubts.append(Doubt(code="thin_evidence", message=message))
        details |= found.pop("details", {})
        return MetricResult(**{**known, **found}, details=details, doubts=tuple(doubts))

    def _biased_parts(self, items: Items, value: float, neutral: float | None) -> Iterator[Doubt]:
        """Pooling must not dilute or cancel a bias that one part proves."""
        if neutral is None or not self.itemwise:
            return
        parts = self.parts(items)
        widening = z_value(CI_LEVEL, len(parts)) / z_value(CI_LEVEL)  # One of many parts strays by chance.
        for name, own in parts.items():
            if own.units < FEWEST_ITEMS or len(own) == len(items):
                continue
            part = self.value_of(own)
            if abs(part - neutral) > abs(value - neutral) and (ci := self.interval(own)):
                low, high = (part + widening * (end - part) for end in (min(part, ci[0]), max(part, ci[1])))
                if not low <= value <= high:
                    said = f"In {name} alone it is {part:.4f}, which the rest hide. Gate that part by itself."
                    yield Doubt(code="biased_category", message=said, span=(low, high), beyond="all")

    def _doubts(self, items: Items, unscored: Sequence[Row], value: float) -> Iterator[Doubt]:
        if self.itemwise and items.units < FEWEST_ITEMS:
            message = f"Only {items.units} different items were scored. Give {FEWEST_ITEMS} or more."
            yield Doubt(code="too_few_items", message=message)
        lost = [row for row in unscored if row["unscored"] not in self.left_out]
        out = [row for row in unscored if row["unscored"] in self.left_out]
        total = len(items) + len(unscored)
        if doubt := left_out_doubt(out, total) or lost_doubt(lost, value, self.reach(items, lost)):
            yield doubt

    def _provenance(self, model: Any, examples: Sequence[Any]) -> dict[str, Any]:
        return {
            "fairpipe_version": VERSION,
            "metric": self.id,
            "config": json.loads(json.dumps(self.get_params(), default=described)),
            "model": None if model is None else described(model),
            "data_digest": fingerprint(list(examples)),
        }


def amended(result: MetricResult, details: Row, **changes: object) -> MetricResult:
    """The result with more details, and with some of its fields changed."""
    return MetricResult(**dict(result) | changes | {"details": {**result.details, **details}})


def fingerprint(value: Any) -> str:
    """A digest in which the order of keys counts, as it does in a metric's groups. Reports hold it."""
    return hashlib.sha256(json.dumps(value, default=described).encode()).hexdigest()


def described(value: Any) -> Any:
    """JSON for what is not: a model by its identity, an array by its values, a function by its name."""
    if hasattr(value, "identity"):
        return value.identity
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return getattr(value, "__qualname__", type(value).__name__)
