"""Stages that run the user's own code are never served from the cache.

No digest could cover that code: it may import anything, and read any file.
"""

from collections.abc import Iterable
from uuid import uuid4

from pydantic_core import PydanticSerializationError, to_json

from fairpipe.fairness.core.pipeline_config import Training

_KNOWN = {"builtins", "fairpipe", "numpy", "pandas", "scipy", "sklearn"}
"""The packages whose code, or version, is in every key of the cache."""


def run_key(import_paths: Iterable[str]) -> str | None:
    """A key that no other run has, if any of the paths leads outside the known packages."""
    packages = {path.replace(":", ".").partition(".")[0] for path in import_paths}
    return uuid4().hex if packages - _KNOWN else None


def training_key(training: Training) -> str | None:
    try:
        to_json(training.params)
    except PydanticSerializationError:  # A program has passed objects, which may be of any class.
        return uuid4().hex
    return None if training.estimator.isidentifier() else run_key([training.estimator])
