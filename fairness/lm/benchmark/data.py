"""A benchmark's datasets: a loader, a word set, a user's table or inline data."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from fairpipe.fairness.core.errors import ConfigError, DataError, suggest
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.opening import open_table
from fairpipe.fairness.lm.base import Metric, fingerprint
from fairpipe.fairness.lm.benchmark.config import DatasetEntry
from fairpipe.fairness.lm.containers import inputs
from fairpipe.fairness.lm.containers.word_sets import get_word_set, list_word_sets
from fairpipe.fairness.lm.datasets.registry import DATASETS


@dataclass(frozen=True)
class Data:
    forms: Sequence[Any]
    """The same data in each shape that a metric might take."""
    about: dict[str, Any]
    notices: Sequence[Notice] = ()
    columns: frozenset[str] | None = None
    """A table's."""
    lacking: str | None = None
    """What a local copy does not have of the dataset that was asked for."""

    def examples(self, metric: Metric) -> Sequence[Any]:
        refusals = []
        for form in self.forms:
            try:
                return metric.checked_examples(form)
            except DataError as error:
                refusals.append(error)
        raise refusals[0]


def open_data(entry: DatasetEntry, n_max: int | None) -> Data:
    most = n_max or entry.n_max
    if entry.file:
        table = open_table(entry.file, **entry.reading())
        rows = inputs.sequence(table.to_pandas(), table.name)[:most]
        columns = {key: _without_trailing_blanks([row[key] for row in rows]) for key in rows[0]}
        about = {"file": table.name, "n": len(rows), "digest": table.fingerprint()}
        about |= {key: value for key, value in entry.reading().items() if value}
        about |= entry.derivation()
        forms = [rows, columns, *(columns.values() if len(columns) == 1 else ())]
        return Data(forms, about, table.notices, frozenset(columns))
    if entry.dataset is None:
        data = entry.data[:most] if isinstance(entry.data, list) else entry.data
        return Data([data], {"digest": fingerprint(data)})
    if entry.dataset in list_word_sets() or entry.dataset.startswith("caliskan_"):
        if entry.options:
            raise ConfigError(f"{entry.dataset} is a word set, which has no options. Remove them.")
        return Data([get_word_set(entry.dataset)], {"word_set": entry.dataset})
    loaded = _loader(entry, most)
    about = {key: value for key, value in loaded.identity.items() if value}
    return Data([loaded], about, lacking=getattr(loaded, "lacking", None))


def _loader(entry: DatasetEntry, most: int | None) -> Any:
    name = str(entry.dataset)
    loaders = {key: loader for known, loader in DATASETS.items() for key in (known, loader.__name__)}
    if not (loader := {key.casefold(): one for key, one in loaders.items()}.get(name.casefold())):
        raise ConfigError(f"there is no dataset {name!r}. {suggest(name, [*loaders, *list_word_sets()])}")
    known = [field.name for field in fields(loader)]
    for key in (key for key in entry.options if key not in known):
        raise ConfigError(f"{name} has no option {key!r}. {suggest(key, known)}")
    # Triples serve the pair metrics too.
    options: dict[str, Any] = {"as_triples": True, **entry.options}
    options |= {"root": entry.root or options.get("root"), "n_max": most or options.get("n_max")}
    try:
        return loader(**{key: value for key, value in options.items() if key in known and value is not None})
    except TypeError as error:
        raise ConfigError(f"{name}: {error}. Give it under 'options' in a config.") from None


def _without_trailing_blanks(cells: list[Any]) -> list[Any]:
    """Lists of different lengths can share a table."""
    while cells and cells[-1] in (None, ""):
        cells.pop()
    return cells
