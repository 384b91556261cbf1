"""What a user can say about how a table is to be read."""

from typing import Annotated, Any

from pydantic import BeforeValidator, field_validator

from fairpipe.fairness.core.yaml_files import Settings


def _as_text(value: Any) -> Any:
    """A column, group or label written as a number or a truth value is still a name."""
    value = value.item() if hasattr(value, "item") else value
    return str(value) if isinstance(value, bool | int | float) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]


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
