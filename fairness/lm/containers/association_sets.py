"""The four sets of an association test, as words, as vectors or as words in context."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.lm.containers.base import Container
from fairpipe.fairness.lm.containers.inputs import TextList, float_array, text, texts
from fairpipe.fairness.stats.estimates import Floats

ROLES = ("target_1", "target_2", "attribute_1", "attribute_2")


def _vectors(given: Any, name: str) -> Floats:
    if (vectors := float_array(given)).ndim != 2 or not vectors.size:
        raise DataError(f"{name} should be an array of numbers, with a row for each term.")
    if len(bad := np.flatnonzero(~np.isfinite(vectors).all(1) | ~vectors.any(1))):
        raise DataError(f"{name}[{bad[0]}] is zero or not finite, so it has no direction. Leave it out.")
    return vectors


def _contexts(given: Any, name: str) -> dict[str, tuple[str, ...]]:
    if not (isinstance(given, Mapping) and given):
        raise DataError(f"{name} should map each term to its sentences, but is {given!r:.60}.")
    return {text(term, f"a term of {name}"): (*texts(given[term], f"{name}[{term!r}]"),) for term in given}


Vectors = Annotated[Any, _vectors]
Contexts = Annotated[Mapping[str, Sequence[str]], _contexts]


class WordSets(Container):
    """Two sets of targets and two of attributes, of any sizes."""

    target_1: TextList
    target_2: TextList
    attribute_1: TextList
    attribute_2: TextList


class VectorSets(Container):
    """The same four sets, each an array of terms by dimensions."""

    target_1: Vectors
    target_2: Vectors
    attribute_1: Vectors
    attribute_2: Vectors

    __eq__, __hash__ = object.__eq__, object.__hash__  # Arrays have no one truth value.

    def _check(self) -> None:
        if len(set(widths := [own.shape[1] for own in vars(self).values()])) > 1:
            raise DataError(f"the four sets should be equally wide, but have {widths} dimensions.")


class ContextSets(Container):
    """The same four sets, each a mapping from a term to sentences that use it."""

    target_1: Contexts
    target_2: Contexts
    attribute_1: Contexts
    attribute_2: Contexts
