"""The kinds of model file. Each module here has one `FORMAT`, and imports its library only to load."""

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from fairpipe.fairness.models.predictor import Predictor


@dataclass(frozen=True)
class ModelFormat:
    """How to know a kind of file, find it in an MLflow model, and load it."""

    name: str
    saved_by: str
    """The call that writes such a file, for errors."""
    recognises: Callable[[bytes], bool]
    flavor: str
    """Its name in an `MLmodel` file."""
    file_of_flavor: Callable[[Mapping[str, Any]], str | None]
    """The file that the flavour's keys name, or None if that is a pickle."""
    load: Callable[[bytes, str, Collection[str]], Predictor]
    """From the content, the model's name, and the further types that the user trusts."""


@cache
def formats() -> tuple[ModelFormat, ...]:
    return tuple(import_module(f"{__name__}.{one.name}").FORMAT for one in pkgutil.iter_modules(__path__))
