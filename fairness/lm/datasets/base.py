"""The interface of every loader: its options, where its files are, and what it says of itself."""

import hashlib
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, fields
from itertools import islice, product
from pathlib import Path
from typing import Any, ClassVar, Self, dataclass_transform

from fairpipe.fairness.core.errors import (
    ConfigError,
    DataError,
    FairpipeError,
    MissingFileError,
    listed,
    suggest,
)
from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.data.files import file_digest, reading
from fairpipe.fairness.lm.containers.inputs import check_count
from fairpipe.fairness.lm.datasets.download import Remote, fetch
from fairpipe.fairness.lm.datasets.reading import Row

logger = logging.getLogger(__name__)

Root = str | os.PathLike[str] | None
_PLACES = ("root", "path", "data_dir")


@dataclass_transform(eq_default=False)
class FairnessDataset:
    """A benchmark's rows, read when first needed. A subclass's annotated attributes are its options."""

    name: ClassVar[str]
    homepage: ClassVar[str]
    remote: ClassVar[Remote | None] = None
    aliases: ClassVar[tuple[str, ...]] = ()
    """What else its folder may be called."""
    folders: ClassVar[tuple[str, ...]] = ()
    """Where its repository keeps the files, besides the top and `data`."""
    choices: ClassVar[dict[str, tuple[Any, ...]]] = {}
    _rows: list[Row] | None = None

    def __init_subclass__(cls) -> None:
        dataclass(eq=False)(cls)

    def __post_init__(self) -> None:
        self._check()
        self._follow_file()

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            self._rows = None  # They were read with other options.
        super().__setattr__(name, value)

    def load(self) -> list[Row]:
        """The rows that pass the filters, or the first `n_max` of them."""
        if self._rows is None:
            self._check()
            self._place, most = self.name, vars(self).get("n_max")
            self._files: list[str] = []
            self._fetched: Row = {}
            try:
                rows = list(islice(self._read(), most))
            except FairpipeError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                problem = f"it has no {error}" if isinstance(error, KeyError) else str(error)
                if isinstance(error, TypeError | AttributeError | IndexError):
                    problem = f"it is not laid out as {type(self).__name__} is ({error})"
                raise DataError(f"{self._place}: {problem}. Mend it, or fetch the file again.") from error
            if not rows and most != 0:
                raise DataError(f"{self!r} has no rows. Check its filters and its files.")
            self._rows = rows
        return self._rows

    def __iter__(self) -> Iterator[Row]:
        return iter(self.load())

    def __len__(self) -> int:
        return len(self.load())

    @property
    def identity(self) -> Row:
        """For provenance. The digest is of the rows, so it is the same wherever and however they are kept."""
        rows, digest = self.load(), hashlib.sha256()
        for row in rows:
            digest.update(json.dumps(row, sort_keys=True, default=str).encode())
        hidden = (*_PLACES, "norms", "hf_path", "revision")
        options = {key: vars(self)[key] for key in self._defaults() if key not in hidden}
        return {
            "name": self.name,
            "options": json.loads(json.dumps(options, default=list)),
            "n": len(rows),
            "digest": digest.hexdigest(),
            "files": list(self._files),
            "download": self._fetched or None,
        }

    # What a loader defines.

    def _read(self) -> Iterator[Row]:
        raise NotImplementedError

    def _names(self) -> Sequence[str]:
        """What the file for these options may be called, the best first."""
        return ()

    def _check(self) -> None:
        for option, allowed in self.choices.items():
            choose(getattr(self, option), allowed, option)
        if (most := vars(self).get("n_max")) is not None:
            check_count(most, "n_max", 0)

    # What loaders share.

    def _defaults(self) -> Row:
        return {field.name: field.default for field in fields(self)}  # type: ignore[arg-type]

    @property
    def _root(self) -> Path | None:
        given = {key: value for key in _PLACES if (value := vars(self).get(key)) is not None}
        if len(given) > 1:
            raise ConfigError(f"{' and '.join(given)} mean the same. Give only root.")
        for key, value in given.items():
            if not isinstance(value, str | os.PathLike):
                raise ConfigError(f"{key} should be the path of a folder or a file, but is {value!r:.60}.")
            return expand_home(Path(value))
        return None

    def _find(self, *names: str) -> Path | None:
        """The first of these files under `root`, which is the dataset's folder or its parent."""
        if (root := self._root) is None:
            return None
        # A name may include its folder, which `root` may already have entered.
        for name in names:
            path = root.absolute() if root.is_file() else root.absolute() / Path(name).name
            if (root.is_file() or "/" in name) and path.is_file() and path.match(name):
                return path
        if root.is_file():
            return None
        own = tuple(_plain(name) for name in (self.name, type(self).__name__, *self.aliases))
        with reading(str(root)):
            bases = [*sorted(child for child in root.iterdir() if _plain(child.name).startswith(own)), root]
            tries = product(filter(Path.is_dir, bases), ("", "data", *self.folders), names)
            places = (path for base, folder, name in tries for path in sorted((base / folder).glob(name)))
            return next((path for path in places if path.is_file()), None)

    def _file(self, online: str | None = None, names: Sequence[str] = ()) -> Path:
        """The file under `root`, or without one the repository's file `online`."""
        root, names = self._root, names or self._names()
        where = f"Get the data from {self.homepage} and pass its folder as root."
        if root is None:
            if online is None or self.remote is None:
                raise MissingFileError(f"{type(self).__name__} needs a local copy of {names[0]}. {where}")
            remote = self._remote(self.remote)
            path = fetch(remote, online, where)
            self._fetched = self._fetched or remote._asdict() | {"sha256": {}}
            self._fetched["sha256"][online] = file_digest(path)
        elif found := root if root.is_file() else self._find(*names):
            path = found
        else:
            others = [change for change, other in self._variants() if other._find(*other._names())]
            remedy = f"For the files that it has, pass {_spelled(min(others, key=len))}." if others else where
            raise MissingFileError(f"{root} has no {names[0]}. {remedy}")
        self._files.append(path.name)
        self._place = path.name
        return path

    def _remote(self, default: Remote) -> Remote:
        if (repository := vars(self).get("hf_path")) and repository != default.repository:
            # A commit belongs to its own repository, whereas every repository has the Hub's branches.
            branch = default.revision if default.revision.startswith("refs/") else "main"
            default = Remote("hub", repository, branch)
        return default._replace(revision=vars(self).get("revision") or default.revision)

    def _variants(self) -> Iterator[tuple[Row, Self]]:
        for values in product(*self.choices.values()):
            change = {
                key: new for key, new in zip(self.choices, values, strict=True) if new != vars(self)[key]
            }
            vars(other := copy(self)).update(change)
            yield change, other

    def _follow_file(self) -> None:
        """A file that is named for another split or config sets it, so that no row is mislabelled."""
        if (root := self._root) is None or not root.is_file():
            return
        fitting = [change for change, other in self._variants() if other._find(*other._names())]
        change = min(fitting, key=len, default={})
        if any(vars(self)[key] != self._defaults()[key] for key in change):
            raise ConfigError(
                f"{root.name} is the file for {_spelled(change)}. Pass that, or give its folder."
            )
        vars(self).update(change)

    def _parts(self, asked: Sequence[str] | None, every: Sequence[str], *patterns: str) -> Sequence[str]:
        """The domains to read, of a file each: those asked for, or else those that `root` has."""
        if (root := self._root) is None:
            return asked or every
        here = [part for part in every if self._find(*(pattern.format(part) for pattern in patterns))]
        if root.is_file() and (len(own := here or asked or ()) != 1 or list(asked or own) != list(own)):
            raise ConfigError(
                f"{root.name} can hold only one of {listed(here or every)}. Ask for that one, or give its "
                "folder."
            )
        if here and not asked and not root.is_file() and (absent := [p for p in every if p not in here]):
            vars(self)["lacking"] = (
                f"{type(self).__name__} is read without {listed(absent)}, which its folder lacks."
            )
            logger.warning(vars(self)["lacking"])
        return asked or here or every

    def _each(self, placed: Iterable[tuple[str, Any]]) -> Iterator[Any]:
        """The records, keeping the place of the current one for an error."""
        for self._place, record in placed:
            yield record

    def _counts(self, key: str) -> dict[str, int]:
        return dict(sorted(Counter(row[key] for row in self if row.get(key) is not None).items()))


def choose(value: Any, allowed: Collection[Any], option: str) -> None:
    if value not in tuple(allowed):
        remedy = suggest(str(value), [str(one) for one in allowed if one is not None])
        raise ConfigError(f"{option} cannot be {value!r}. {remedy}")


def several(values: Any, allowed: Collection[str] | None, option: str) -> list[str] | None:
    """An option that lists names, where None means all."""
    if values is None:
        return None
    names = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not names:
        raise ConfigError(f"{option} is empty. Name at least one, or leave it out.")
    for name in names:
        choose(name, [str(name)] if allowed is None else allowed, option)
    return list(dict.fromkeys(names))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _spelled(options: Row) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in options.items())
