"""From options models to a command's flags, and from the flags' text back to the models."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from fairpipe.fairness.core.settings import build
from fairpipe.fairness.core.yaml_files import allowed_types
from fairpipe.flows.audit import OptionsT, signed
from fairpipe.flows.option_text import assignments, split_list
from fairpipe.flows.options import Flag, OptionField, Options


def _limit(option: OptionField, key: Literal["ge", "le"]) -> float | None:
    # Those of `Level | None` lie inside the union.
    inner = (field for part in get_args(option.field.annotation) for field in get_args(part))
    rules = (rule for field in (option.field, *inner) for rule in getattr(field, "metadata", ()))
    return next((getattr(rule, key) for rule in rules if hasattr(rule, key)), None)


@dataclass(frozen=True)
class OptionText:
    """How one option is written as text."""

    option: OptionField
    flag: Flag

    def _holds(self, *containers: type) -> bool:
        return any(get_origin(one) in containers for one in allowed_types(self.option.field.annotation))

    @property
    def repeatable(self) -> bool:
        return self._holds(list, Sequence, dict) and not self.flag.joined

    def read(self, text: Any) -> Any:
        if self._holds(dict):
            return assignments(text, self.option.name)
        return split_list(text) if self.flag.joined else text

    def parameter(self) -> inspect.Parameter:
        option, flag = self.option, self.flag
        members = [one for one in allowed_types(option.field.annotation) if one is not NoneType]
        kind = list[str] if self.repeatable else str if flag.joined or str in members else members[0]
        described = typer.Option(
            *(flag.names or [f"--{option.name.replace('_', '-')}"]),
            help=flag.text,
            envvar=flag.envvar,
            metavar=flag.metavar,
            show_default=flag.default or True,
            case_sensitive=False,
            rich_help_panel=option.panel,
            min=_limit(option, "ge"),
            max=_limit(option, "le"),
        )
        default = inspect.Parameter.empty if option.field.is_required() else option.field.default
        return keyword(option.name, Annotated[kind, described], None if self.repeatable else default)


def keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def spellings(model: type[Options]) -> dict[str, OptionText]:
    return {one.name: OptionText(one, one.help) for one in model.each() if isinstance(one.help, Flag)}


def read_options(model: type[OptionsT], texts: Mapping[str, Any], source: str = "") -> OptionsT:
    """The model, from those of the texts that are its own."""
    given = {
        name: one.read(texts[name]) for name, one in spellings(model).items() if texts.get(name) is not None
    }
    return build(model, given, source)


def expanded(function: Callable[..., None]) -> Callable[..., None]:
    """The function as Typer takes it: each parameter that is an options model becomes that model's flags."""
    models, parameters = {}, []
    for name, parameter in inspect.signature(function).parameters.items():
        if isinstance(kind := parameter.annotation, type) and issubclass(kind, Options):
            models[name] = kind
            parameters += [one.parameter() for one in spellings(kind).values()]
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    def command(**texts: Any) -> None:
        names = inspect.signature(function).parameters
        function(**{n: read_options(models[n], texts) if n in models else texts[n] for n in names})

    return signed(command, inspect.Signature(parameters))
