"""What the three slots with a backend ask of it, and the checks on what it answers."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from fairpipe.fairness.diagnostics.component import NoValue, failure
from fairpipe.fairness.diagnostics.fields import count, label, number
from fairpipe.fairness.stats.estimates import Floats

_T = TypeVar("_T")


class _Backend(Protocol):
    @property
    def revision(self) -> str:
        """Names the model and its version. It is read after the call, once the model has loaded."""


@runtime_checkable
class EmbeddingBackend(_Backend, Protocol):
    def encode(self, texts: Sequence[str]) -> Any:
        """One vector a text."""


@runtime_checkable
class GrammarCheckerBackend(_Backend, Protocol):
    def count_errors(self, texts: Sequence[str]) -> Any:
        """One count a text."""


@runtime_checkable
class DependencyParserBackend(_Backend, Protocol):
    def depths(self, texts: Sequence[str]) -> Any:
        """One tree depth a text."""


def _needs(kind: str, backend: str, protocol: type, view: str) -> Mapping[str, str]:
    needs = {"required_backend": backend, "required_protocol": protocol.__name__, "required_view": view}
    return MappingProxyType(
        {"reason_code": f"{kind}_backend_unavailable", **needs, "availability": "optional_backend"}
    )


CONSTRUCTION_BACKEND_REQUIREMENTS = MappingProxyType(
    {
        "b_equiv": _needs("embedding", "sentence_embedding", EmbeddingBackend, "paired_texts"),
        "b_gram": _needs("grammar", "grammar_checker", GrammarCheckerBackend, "paired_texts"),
        "b_diff_dep": _needs(
            "dependency_parser", "dependency_parser", DependencyParserBackend, "grouped_texts"
        ),
    }
)
BACKEND_CONSTRUCTION_SLOTS = tuple(CONSTRUCTION_BACKEND_REQUIREMENTS)


def require_backend(slot: str, backend: object) -> None:
    if backend is None:
        needs = CONSTRUCTION_BACKEND_REQUIREMENTS[slot]
        why = f"It needs a {needs['required_backend'].replace('_', ' ')} backend. Configure one for {slot}."
        raise NoValue("blocked", needs["reason_code"], why, **needs)


def ask(
    backend: Any, method: str, texts: Sequence[str], read: Callable[[list[Any]], _T]
) -> tuple[_T, dict[str, str]]:
    """The backend's answers as `read` accepts them, and the provenance of the call."""
    try:
        answers = getattr(backend, method)(list(texts))
        revision = backend.revision
    except NoValue:  # A missing library, model or server blocks the slot.
        raise
    except Exception as error:
        raise failure("backend_call_failed", f"The backend's {method}", error) from error
    try:
        answers = answers.tolist() if hasattr(answers, "tolist") else answers
        if not isinstance(answers, list | tuple) or len(answers) != len(texts):
            raise ValueError(f"should be a list with an entry for each of the {len(texts):,} texts.")
        values = read(list(answers))
        return values, {"backend": type(backend).__name__, "backend_revision": label(revision)}
    except (TypeError, ValueError) as error:
        why = f"What the backend gave for {method} or its revision cannot be used: {error}"
        raise NoValue("failed", "backend_output_invalid", why) from error


def as_counts(answers: list[Any]) -> list[int]:
    return [count(answer) for answer in answers]


def as_vectors(answers: list[Any]) -> Floats:
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in answers]
    if len(set(map(len, rows))) > 1 or not rows[0]:
        raise ValueError("vectors should all have one length, which is not 0.")
    # Plain floats, which are nearly all there is, are checked at once below.
    vectors = np.array([[x if type(x) is float else number(x) for x in row] for row in rows])
    if not np.isfinite(vectors).all():
        raise ValueError("vectors should hold finite numbers.")
    return vectors
