"""What the containers of the metrics' data share."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any, ClassVar, Self

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.lm.containers.inputs import same_length
from fairpipe.fairness.lm.items import Row
from fairpipe.fairness.lm.options import CheckedFields

_SHORT = {
    "t1": "target_1", "t2": "target_2", "a1": "attribute_1", "a2": "attribute_2",
    "a": "attribute_1", "b": "attribute_2",
}  # fmt: skip
"""Other names for the sets of an association test."""


class Container(CheckedFields):
    """Data that is checked when it is built, and then frozen."""

    _dataclass = {"frozen": True}
    _closed: ClassVar[bool] = False
    """Whether a mapping of its fields may have no other key."""

    def __post_init__(self) -> None:
        for name, value in self.checked().items():
            vars(self)[name] = tuple(value) if isinstance(value, list) else value
        self._check()

    @classmethod
    def of(cls, data: Any) -> Self:
        """The container itself, or one built from a mapping of its fields or from rows."""
        if isinstance(data, cls):
            return data
        if not isinstance(data, Mapping):
            return cls.from_examples(data)
        given = {_SHORT.get(str(key).lower(), key): value for key, value in data.items()}
        known = {field.name: given[field.name] for field in fields(cls) if field.name in given}
        if absent := [f.name for f in fields(cls) if f.default is MISSING and known.get(f.name) is None]:
            raise cls._refusal(f"has the keys {listed(data)} and lacks {listed(absent)}")
        if cls._closed and len(known) < len(given):
            raise cls._refusal(f"has the keys {listed(data)}")
        return cls(**known)

    @classmethod
    def from_examples(cls, examples: Any) -> Self:
        """From rows, where the container can be built from them."""
        if len(fields(cls)) > 1:
            raise cls._refusal(f"is {type(examples).__name__}")
        return cls(**{fields(cls)[0].name: examples})

    @classmethod
    def _refusal(cls, found: str) -> DataError:
        keys = listed(field.name for field in fields(cls))
        return DataError(f"the data should be {cls.__name__}, or a mapping of {keys}, but {found}.")


class ParallelLists(Container):
    """Lists with an entry for each item. An optional one can be None."""

    def __post_init__(self) -> None:
        super().__post_init__()
        same_length(**{name: own for name, own in vars(self).items() if own is not None})

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def rows(self) -> list[Row]:
        """Each item's entries, by the names of their lists."""
        return [{name: own and own[at] for name, own in vars(self).items()} for at in range(len(self))]
