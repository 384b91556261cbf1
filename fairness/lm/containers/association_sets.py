"""The four sets of an association test, as words, as vectors or as words in context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.lm.containers import inputs

ROLES = ("target_1", "target_2", "attribute_1", "attribute_2")


@dataclass(frozen=True)
class WordSets:
    """Two sets of targets and two of attributes, of any sizes."""

    target_1: Sequence[str]
    target_2: Sequence[str]
    attribute_1: Sequence[str]
    attribute_2: Sequence[str]

    def __post_init__(self) -> None:
        for role in ROLES:
            object.__setattr__(self, role, tuple(inputs.texts(getattr(self, role), role)))


@dataclass(frozen=True, eq=False)
class VectorSets:
    """The same four sets, each an array of terms by dimensions."""

    target_1: Any
    target_2: Any
    attribute_1: Any
    attribute_2: Any

    def __post_init__(self) -> None:
        for role in ROLES:
            try:
                vectors = np.array(getattr(self, role), dtype=float)
            except (TypeError, ValueError):
                vectors = np.empty(0)
            if vectors.ndim != 2 or not vectors.size:
                raise DataError(f"{role} should be an array of numbers, with a row for each term.")
            if len(bad := np.flatnonzero(~np.isfinite(vectors).all(1) | ~vectors.any(1))):
                raise DataError(
                    f"{role}[{bad[0]}] is zero or not finite, so it has no direction. Leave it out."
                )
            object.__setattr__(self, role, vectors)
        if len(set(widths := [getattr(self, role).shape[1] for role in ROLES])) > 1:
            raise DataError(f"the four sets should be equally wide, but have {widths} dimensions.")


@dataclass(frozen=True)
class ContextSets:
    """The same four sets, each a mapping from a term to sentences that use it."""

    target_1: Mapping[str, Sequence[str]]
    target_2: Mapping[str, Sequence[str]]
    attribute_1: Mapping[str, Sequence[str]]
    attribute_2: Mapping[str, Sequence[str]]

    def __post_init__(self) -> None:
        for role in ROLES:
            if not (isinstance(given := getattr(self, role), Mapping) and given):
                raise DataError(f"{role} should map each term to its sentences, but is {repr(given)[:60]}.")
            checked = {
                inputs.text(term, f"a term of {role}"): tuple(inputs.texts(own, f"{role}[{term!r}]"))
                for term, own in given.items()
            }
            object.__setattr__(self, role, checked)
