"""The audits. This folder is their registry: `NAME.py` defines the one `Audit` of that name.

A file's first line is the audit's summary, so that `fairpipe --help` can list them all and import none.
A file whose name starts with `_` holds what several audits share.
"""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairpipe.fairness.checks.recompute import Recompute
    from fairpipe.flows.audit import Audit


def names() -> list[str]:
    return sorted(file.stem for folder in __path__ for file in Path(folder).glob("[a-z]*.py"))


def summary(module: str) -> str:
    """The first line of a module's docstring, read without importing the module."""
    spec = find_spec(module)
    assert spec is not None
    with Path(str(spec.origin)).open(encoding="utf-8") as file:
        return file.readline().strip().strip('"')


def load(name: str) -> "type[Audit[Any]]":
    from fairpipe.flows.audit import Audit

    module = import_module(f"{__name__}.{name}")
    own = (one for one in vars(module).values() if getattr(one, "__module__", None) == module.__name__)
    [audit] = (one for one in own if isinstance(one, type) and issubclass(one, Audit))
    return audit


def every() -> "Iterator[type[Audit[Any]]]":
    return map(load, names())


def recompute_of(reported_as: str) -> "Recompute | None":
    """What recomputes a saved audit, by `audit` in its report's provenance."""
    # The likely names come first, so that few audits are imported.
    for audit in map(load, sorted(names(), key=lambda name: not name.startswith(reported_as))):
        if reported_as in audit.reported_as:
            return audit.recompute
    return None
