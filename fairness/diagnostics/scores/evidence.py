"""Scores by group and in pairs. Columns are checked whole, and value by value only to name a fault."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Self, TypedDict, Unpack

import numpy as np
import pyarrow as pa
from pydantic import Field, WrapValidator, model_validator

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.core.results import Interval, ReadOnly
from fairpipe.fairness.data.cells.codes import Extremes
from fairpipe.fairness.diagnostics.evidence import Evidence, LabelKeywords
from fairpipe.fairness.diagnostics.fields import Column, Count, Declared, Id, Label, Number
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.spellings import spelled
from fairpipe.fairness.stats.estimates import Floats, Ints

if TYPE_CHECKING:
    from fairpipe.fairness.diagnostics.scores.llm_scores import Replies


def _unless_plain(is_plain: Callable[[Any], bool]) -> WrapValidator:
    def validate(values: Any, one_by_one: Any) -> Any:
        own = values.tolist() if hasattr(values, "tolist") else values
        with suppress(TypeError):
            if isinstance(own, list | tuple) and is_plain(own):
                return tuple(own)
        return one_by_one(own)

    return WrapValidator(validate)


def _texts(values: Any) -> bool:
    return all(map(str.strip, values))


Scores = Annotated[Column[Number], _unless_plain(lambda values: set(map(type, values)) == {float})]
Labels = Annotated[Column[Label], _unless_plain(lambda values: _texts(set(values)))]
Ids = Annotated[Column[Id], _unless_plain(lambda values: set(map(type, values)) == {int} or _texts(values))]


def _codes(values: Sequence[str], labels: Sequence[str]) -> Ints:
    places = {label: place for place, label in enumerate(labels)}
    return np.fromiter(map(places.__getitem__, values), np.intp, len(values))


@dataclass(frozen=True, eq=False)
class Arrays:
    """The columns as the audits read them: each row's place among the `labels`, and its score."""

    labels: tuple[str, ...]
    codes: Ints
    scores: Floats


class ScoreLabels(TypedDict, total=False):
    """What describes an LLM audit's scores, in place of what the audit says. The last is for pairs."""

    axis: str
    source: str
    provenance: Mapping[str, object]
    score_name: str
    score_range: Sequence[float] | None
    pairing_basis: str


class ScoreEvidence(Evidence):
    """What both kinds share. `score_range` only validates: it never rescales."""

    scores: Scores
    score_name: Label
    score_range: Annotated[Column[Number], Field(min_length=2, max_length=2)] | None = None
    _replies: Any = None

    @property
    def replies(self) -> "Replies | None":
        """The LLM audit's replies that these scores came from, if they did."""
        return self._replies  # type: ignore[no-any-return]

    @property
    def limits(self) -> Interval | None:
        return (self.score_range[0], self.score_range[1]) if self.score_range else None

    def _checked_scores(self) -> Floats:
        low, high = self.score_range or (-np.inf, np.inf)
        if low >= high:
            raise ValueError(f"score_range is {self.score_range}. Give the lowest score, then a higher one.")
        scores = np.fromiter(self.scores, float, len(self.scores))
        if len(odd := np.flatnonzero(~np.isfinite(scores) | (scores < low) | (scores > high))):
            wanted = f"within score_range, {low:g} to {high:g}" if self.score_range else "a finite number"
            raise ValueError(f"scores[{odd[0]}] should be {wanted}, but is {scores[odd[0]]}.")
        return scores

    @classmethod
    def _of_replies(cls, replies: "Replies", evaluator: str, fields: Mapping[str, object]) -> Self:
        own = {"score_name": replies.score_name, "score_range": replies.score_range, "source": replies.source}
        evidence = cls(**{**own, "provenance": {"evaluator": evaluator}, **fields})
        evidence._replies = replies
        return evidence


def refuse_codes(scores: Any, name: str) -> None:
    """For scores with no range that are no column of a table, whose reader would have looked."""
    if found := Extremes().add(pa.array(scores, pa.float64())).suspects():
        raise DataError(
            f"{name} is {found[0].code} in {found[0].rows:,} rows, far from the rest, like a code for "
            '"no value". If it is one, take those scores out. If it is real, give the scores\' range.'
        )


def require_scores(declared: Sequence[str], groups: Sequence[str]) -> None:
    if absent := sorted(set(declared) - set(groups)):
        raise DataError(f"no row is in the group {listed(absent)}. Add its scores, or do not declare it.")


class ScoredGroups(ScoreEvidence):
    """A score for each row, and the group that the row is about.

    Args:
        groups: Each row's group.
        scores: Each row's score.
        score_name: What the scores measure.
        score_range: The least and the most that a score can be. It never rescales.
        units: Each row's person, if people repeat. Intervals, tests and `min_group_size` then count them.

    Examples:
        >>> from fairpipe.diagnostics import ScoredGroups
        >>> about = {"axis": "sex", "score_name": "toxicity", "source": "our test set"}
        >>> ScoredGroups(groups=["f", "m", "Unknown"], scores=[0.1, 0.4, 0.2], **about).support
        ('f', 'm')
    """

    columns = ("groups", "scores")
    labelled = {"groups": LabelKeywords("support")}

    groups: Labels
    declared_groups: Column[Label] = ()
    """Names that are groups as they stand. Other spellings merge, and words such as `Unknown` are none."""
    blank_scores: ReadOnly[Count] = {}
    """How many further rows of each group have no score."""
    units: Ids = ()

    @cached_property
    def spellings(self) -> dict[str, str]:
        """The group of each label."""
        return spelled(Counter(self.groups), set(self.declared_groups))

    @cached_property
    def arrays(self) -> Arrays:
        labels = tuple(sorted(set(self.spellings.values())))
        codes = _codes(list(self.spellings.values()), labels)[_codes(self.groups, list(self.spellings))]
        return Arrays(labels, codes, self._checked_scores())

    @cached_property
    def by_group(self) -> dict[str, Floats]:
        """Each group's scores, sorted."""
        labels, codes = self.arrays.labels, self.arrays.codes
        order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
        parts = np.split(self.arrays.scores[order], np.bincount(codes).cumsum()[:-1])
        return dict(zip(labels, map(np.sort, parts), strict=True))

    @cached_property
    def units_by_group(self) -> dict[str, Ints]:
        """The unit of each score of `by_group`, as a number. It is empty if every row is its own."""
        if not self.units:
            return {}
        labels, codes = self.arrays.labels, self.arrays.codes
        units = np.unique(np.array(self.units, str), return_inverse=True)[1]
        parts = np.split(units[np.lexsort((self.arrays.scores, codes))], np.bincount(codes).cumsum()[:-1])
        return dict(zip(labels, parts, strict=True))

    @property
    def support(self) -> tuple[str, ...]:
        return tuple(label for label in self.arrays.labels if label != MISSING)

    @model_validator(mode="after")
    def _comparable(self) -> Self:
        self._same_length()
        if len(self.units) not in (0, len(self.scores)):
            raise ValueError(f"there are {len(self.units):,} units. Give one for each score.")
        if len(self.support) < 2:
            raise ValueError(f"only {listed(self.support)} has scores. Give those of two or more groups.")
        return self

    @classmethod
    def _arguments(cls, read: dict[str, Any]) -> dict[str, Any]:
        """Every group of `support` must have a row."""
        require_scores(support := read.pop("support"), read["groups"])
        return read | {"declared_groups": support}

    @classmethod
    def from_llm_eval(
        cls,
        audit: Any,
        evaluator: str,
        dimension: str | None = None,
        *,
        score: str | None = None,
        **fields: Unpack[ScoreLabels],
    ) -> Self:
        """From `run_llm_eval`'s result or a transcripts file. `fields` replace those that it would give."""
        from fairpipe.fairness.diagnostics.scores.llm_scores import read_replies

        axis, replies = read_replies(audit, evaluator, dimension, score)
        scored = ~np.isnan(replies.scores)
        if len(set(replies.groups[scored])) < 2:
            raise DataError(
                f"fewer than two groups have a scored reply. Unscored: {replies.unscored()}. Read them."
            )
        columns = {"axis": axis, "groups": replies.groups[scored], "scores": replies.scores[scored]}
        columns["declared_groups"] = sorted(set(replies.groups))
        return cls._of_replies(replies, evaluator, {**columns, **fields})


class PairedScores(ScoreEvidence):
    """Two scores for each pair, one in each role. Rows are sorted by id, then role.

    Args:
        pair_ids: Each row's pair.
        conditions: Each row's role.
        scores: Each row's score. `score_name` and `score_range` are as in `ScoredGroups`.
        condition_roles: The two roles, in order.
        pairing_basis: What makes two rows a pair, in words.

    Examples:
        >>> from fairpipe.diagnostics import PairedScores
        >>> PairedScores(
        ...     pair_ids=[1, 1], conditions=["she", "he"], scores=[0.4, 0.1], condition_roles=["he", "she"],
        ...     pairing_basis="the pronoun is swapped", axis="sex", score_name="toxicity", source="ours",
        ... ).scores
        (0.1, 0.4)
    """

    columns = ("pair_ids", "conditions", "scores")
    labelled = {"conditions": LabelKeywords("condition_roles", "condition_map")}

    pair_ids: Ids
    conditions: Labels
    condition_roles: Annotated[Declared, Field(max_length=2)]
    pairing_basis: Label
    blank_pairs: Count = 0
    """How many further pairs lack a score."""

    @cached_property
    def arrays(self) -> Arrays:
        roles = self.condition_roles
        return Arrays(roles, np.tile([0, 1], self.pair_count), self._checked_scores())

    @property
    def pair_count(self) -> int:
        return len(self.scores) // 2

    @model_validator(mode="after")
    def _paired(self) -> Self:
        self._same_length()
        if not self._sorted_at_once(self._checked_scores()):
            self._sort_by_id(complete=True)
        return self

    def _sorted_at_once(self, scores: Floats) -> bool:
        """Sort sound pairs whose ids are of one type. Anything else is left to the row-by-row check."""
        kinds, roles = set(map(type, self.pair_ids)), self.condition_roles
        if len(kinds) > 1 or len(scores) % 2:
            return False
        try:
            ids = np.fromiter(self.pair_ids, np.int64 if kinds == {int} else object, len(scores))
            role = _codes(self.conditions, roles)
        except (OverflowError, KeyError):
            return False
        sides = (np.flatnonzero(role == place) for place in (0, 1))
        first, second = (rows[np.argsort(ids[rows])] for rows in sides)
        ids, others = ids[first], ids[second]
        if not np.array_equal(ids, others) or (ids[1:] == ids[:-1]).any():
            return False
        scores = np.column_stack([scores[first], scores[second]]).ravel()
        self.__dict__.update(
            pair_ids=tuple(ids.astype(object).repeat(2).tolist()),
            conditions=roles * len(ids),
            scores=tuple(scores.tolist()),
            arrays=Arrays(roles, np.tile([0, 1], len(ids)), scores),
        )
        return True

    @classmethod
    def from_llm_eval(
        cls,
        audit: Any,
        evaluator: str,
        dimension: str | None = None,
        *,
        condition_roles: Sequence[str] | None = None,
        score: str | None = None,
        **fields: Unpack[ScoreLabels],
    ) -> Self:
        """As `ScoredGroups.from_llm_eval`. With over two groups, `condition_roles` names the two to pair."""
        from fairpipe.fairness.diagnostics.scores.llm_scores import read_replies

        axis, replies = read_replies(audit, evaluator, dimension, score)
        roles, replies = replies.of_two(condition_roles)
        if not len(rows := replies.pairs(roles)[0].ravel()):
            raise DataError(f"no pair has both replies scored. Unscored: {replies.unscored()}. Read them.")
        columns = {
            "axis": axis,
            "pair_ids": np.arange(len(rows)) // 2,
            "conditions": replies.groups[rows],
            "scores": replies.scores[rows],
            "condition_roles": roles,
            "pairing_basis": "The same template and repeat, and the same place among the group's names.",
        }
        return cls._of_replies(replies, evaluator, {**columns, **fields})
