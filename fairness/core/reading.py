"""What a user can say about how a table is to be read."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import field_validator

from fairpipe.fairness.core.settings import Settings, Text, Texts, build


class Reading(Settings):
    """How a table is read, where its content does not say."""

    columns: Texts | None = None
    """The column names of a file with no header."""
    sheet: Text | None = None
    """The sheet of a workbook. By default, the one that has the named columns."""
    encoding: str | None = None
    """The encoding of a text file, such as `windows-1250`. By default it is detected."""
    missing: dict[Text, Texts] = {}
    """Column to the codes in it that mean "no value". An empty list says that all its numbers are real."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            b"    ".decode("utf-8" if name is None else name, errors="ignore")
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is no encoding. Give one such as utf-8 or windows-1250.") from None
        return name

    def reading(self) -> dict[str, Any]:
        """These four keys alone, as the keywords of `open_table`."""
        return {key: getattr(self, key) for key in Reading.model_fields}


_R = TypeVar("_R", bound=Reading)


def with_reading(config: _R, given: Mapping[str, Any]) -> _R:
    """The config with these keys of `Reading` in place of its own. `missing` adds to its columns."""
    own = build(Reading, given, "")
    update = own.model_dump(exclude_defaults=True) | {"missing": config.missing | own.missing}
    return config.model_copy(update=update) if any(given.values()) else config
