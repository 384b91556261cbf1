"""Settings, and the one way from a file, YAML text or a mapping to them, with errors that name the key."""

import re
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError, model_validator

from fairpipe.fairness.core.errors import ConfigError, suggest
from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.core.passwords import without_passwords
from fairpipe.fairness.core.yaml_files import parse_keys, read_keys, settle

_M = TypeVar("_M", bound=BaseModel)
_UNION_MEMBER = re.compile(r"float|(lax-or-strict|function-\w+)\[.*\]")
"""How pydantic names, within an error's place, the type that it tried."""


def _as_text(value: Any) -> Any:
    """A column, group or label written as a number or a truth value is still a name."""
    value = value.item() if hasattr(value, "item") else value
    return str(value) if isinstance(value, bool | int | float) else value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[list[Text], BeforeValidator(as_list)]
_TEXTS = TypeAdapter(Texts, config=ConfigDict(defer_build=True))


def _one_or_several(value: Any) -> Any:
    try:
        names = list(dict.fromkeys(_TEXTS.validate_python(value.item() if hasattr(value, "item") else value)))
    except ValueError:
        names = []
    if not names:
        raise ValueError("it takes a name, or a list of names.")
    return names if len(names) > 1 else names[0]


Names = Annotated[str | list[str], BeforeValidator(_one_or_several)]
"""One name, or a list of several."""


class Settings(BaseModel):
    """A section of a config. An unknown key is an error with a suggestion."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)
    replaced_keys: ClassVar[Mapping[str, str]] = {}
    """Keys that users know from other tools, each with what to do instead."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key not in cls.model_fields:
                remedy = cls.replaced_keys.get(key) or suggest(str(key), cls.model_fields)
                raise ValueError(f"unknown key {key!r}. {remedy}")
        # A key with nothing after it is a key left out.
        return {key: value for key, value in data.items() if value is not None}


def load_settings(
    model: type[_M],
    path: str | PathLike[str] | None = None,
    *,
    text: str | None = None,
    obj: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    select: Callable[[dict[str, Any], str], Any] | None = None,
) -> _M:
    """Read a config from a YAML file, from YAML text or from a mapping.

    Its relative paths start from `folder`, by default the file's. `select` takes the keys and their source's
    name, and returns those to validate, such as a section or a profile.
    """
    if sum(given is not None for given in (path, text, obj)) != 1:
        raise ConfigError("a config is read from exactly one of path, text= and obj=.")
    source = "the config" if path is None else str(path)
    if path is not None:
        keys, folder = read_keys(path), folder or Path(path).parent
    else:
        keys = parse_keys(text, source) if text is not None else dict(obj or {})
    config = build(model, select(keys, source) if select else keys, source)
    return config if folder is None else anchored(config, folder)


def anchored(settings: _M, folder: Path) -> _M:
    """The settings with every `Path` in them, at any depth, absolute. `-` stays standard input."""

    def anchor(value: Any) -> Any:
        if isinstance(value, Path) and str(value) != "-":
            return folder.absolute() / expand_home(value)
        if isinstance(value, BaseModel):
            changed = {key: new for key, old in value if (new := anchor(old)) is not old}
            return value.model_copy(update=changed) if changed else value
        if isinstance(value, dict):
            return moved if (moved := {key: anchor(value[key]) for key in value}) != value else value
        if isinstance(value, list):
            return items if (items := [anchor(item) for item in value]) != value else value
        return value

    found: _M = anchor(settings)
    return found


def build(model: type[_M], data: Any, source: str) -> _M:
    """Validate `data` as `model`. `source` names it in errors."""
    try:
        return model.model_validate(settle(data, model, source))
    except ValidationError as error:
        problem = first_problem(error)
    raise ConfigError(f"{source}: {problem}" if source else problem)


def first_problem(error: ValidationError) -> str:
    """pydantic's first complaint as one plain line."""
    first, *others = error.errors()
    if first["type"] == "path_type" and isinstance(first["input"], Mapping):
        # Keys were written in place of their file, so what is wrong with them matters.
        first = next((one for one in others if one["loc"][:1] == first["loc"][:1]), first)
    parts = [part for part in first["loc"] if not _UNION_MEMBER.fullmatch(str(part))]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if first["type"] == "missing":
        return f"the key {key!r} is missing. Add it."
    if first["type"] == "value_error":
        return (f"{key}: " if key else "") + str(first["ctx"]["error"])
    # A config's author knows no classes, but a program that passed the wrong one does.
    in_a_file = first["type"] == "model_type" and not isinstance(first["input"], BaseModel)
    allowed = "should hold keys and values" if in_a_file else first["msg"]
    allowed = "should be a path" if first["type"] == "path_type" else allowed
    return f"{key} {allowed.removeprefix('Input ')}, but is {without_passwords(repr(first['input']))[:60]}."
