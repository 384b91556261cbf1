"""The public interface as sorted lines. Regenerate with `python -m tests.contract.surface`.

Of Python's names, only those that the user docs show are in it. A line is `kind name: promise`.
Annotations and whatever is inherited from a library are left out, so the text is the same on every machine
and Python version.
"""

import dataclasses
import inspect
import json
import pkgutil
import re
import warnings
from collections.abc import Mapping
from enum import Enum, EnumType
from functools import cached_property
from importlib import import_module
from pathlib import Path, PurePath
from typing import Literal, get_args, get_origin, get_type_hints

import typer.main
from pydantic import BaseModel

import fairpipe
from fairpipe.api.routes import create_app
from fairpipe.cli.app import application
from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.service.limits import Limits
from fairpipe.flows import audits

SNAPSHOT = Path(__file__).with_name("surface.txt")
REGENERATE = "python -m tests.contract.surface"
NOT_PUBLIC = {"__main__", "api", "cli", "fairness", "fixtures", "flows", "tasks"}
LIMITS = Limits(folder=None, body_bytes=1 << 20, memory_bytes=1 << 30, seconds=10, workers=1)


def shown(value):
    """A default, without addresses and without an order that depends on hashing."""
    if isinstance(value, Enum):
        return shown(value.value)
    if isinstance(value, PurePath):
        return "<path>" if value.is_absolute() else repr(value.as_posix())
    if value is None or isinstance(value, bool | int | float | str):
        return repr(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(sorted(f"{shown(key)}: {shown(item)}" for key, item in value.items())) + "}"
    if isinstance(value, set | frozenset):
        return "{" + ", ".join(sorted(map(shown, value))) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(shown, value)) + "]"
    return f"<{value.__name__}>" if inspect.isfunction(value) or inspect.isclass(value) else "<object>"


class _Literal(str):
    __repr__ = str.__str__


def signature(function, skip=0):
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    plain = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else _Literal(shown(p.default)))
        for p in parameters
    ]
    return str(inspect.Signature(plain))


def ours(thing):
    return (getattr(thing, "__module__", None) or "").split(".")[0] == "fairpipe"


def class_entries(name, cls):
    own = [base for base in cls.__mro__ if ours(base)]
    members = {key: member for base in reversed(own) for key, member in vars(base).items()}
    if issubclass(cls, Enum):
        yield f"python {name}", "enum " + ", ".join(f"{one.name}={shown(one)}" for one in cls)
        return
    init = members.get("__init__")
    made = signature(init, 1) if init and (ours(init) or dataclasses.is_dataclass(cls)) else ""
    errors = [base.__name__ for base in cls.__mro__[1:] if issubclass(base, Exception)]
    yield f"python {name}", f"class{made}" + (f", caught as {', '.join(errors)}" if errors else "")
    if issubclass(cls, BaseModel):
        for key, field in cls.model_fields.items():
            default = "<factory>" if field.default_factory else shown(field.default)
            yield f"python {name}.{key}", "field, required" if field.is_required() else f"field = {default}"
    fields = [f.name for f in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for key in (*fields, *members.get("_fields", ()) * issubclass(cls, tuple)):
        if not key.startswith("_"):
            yield f"python {name}.{key}", "field"
    for key, member in members.items():
        if key.startswith("_") and key != "__call__":
            continue
        # A metric's other methods are how it is built, not how it is used.
        if issubclass(cls, Metric) and key not in ("compute", "get_params", "set_params", "from_scores"):
            continue
        if isinstance(member, property | cached_property):
            yield f"python {name}.{key}", "property"
        elif isinstance(member, classmethod | staticmethod):
            yield f"python {name}.{key}", type(member).__name__ + signature(getattr(cls, key))
        elif inspect.isfunction(member) and ours(member) and key != "model_post_init":
            yield f"python {name}.{key}", "method" + signature(member, 1)


def python_entries():
    found = {module.name for module in pkgutil.iter_modules(fairpipe.__path__)} - NOT_PUBLIC
    first_names = {}
    for public in ["fairpipe", *(f"fairpipe.{name}" for name in sorted({*found, "diagnostics.backends"}))]:
        module = import_module(public)
        exported = getattr(module, "__all__", None) or [key for key in vars(module) if key[0] != "_"]
        for key in sorted(exported):
            name, thing = f"{public}.{key}", getattr(module, key)
            if inspect.isclass(thing):
                # A class is described once, under the name that it was given where it is defined.
                if key != thing.__name__ and thing.__name__ in exported:
                    yield f"python {name}", f"same as {public}.{thing.__name__}"
                elif (first := first_names.setdefault(thing, name)) != name:
                    yield f"python {name}", f"same as {first}"
                else:
                    yield from class_entries(name, thing)
            elif inspect.isfunction(inspect.unwrap(thing)):
                yield f"python {name}", "function" + signature(thing)
            elif isinstance(thing, Mapping):
                yield f"python {name}", "mapping"
                yield from ((f"python {name}[{shown(one)}]", "key") for one in thing)
            elif not inspect.ismodule(thing):  # A submodule is there only once something has imported it.
                yield f"python {name}", "value"


def documented(entries):
    """Those whose every part is a word of some code in the user docs."""
    root = SNAPSHOT.parents[2]
    pages = [
        root / "README.md",
        *(page for page in (root / "docs").glob("*.md") if page.stem != "architecture"),
    ]
    code = (found[0] for page in pages for found in re.finditer(r"(?s)(`+).+?\1", page.read_text("utf-8")))
    words = set(re.findall(r"\w+", " ".join(code)))
    return [(name, promise) for name, promise in entries if words >= set(re.findall(r"\w+", name)[1:])]


def choices(annotation):
    if isinstance(annotation, EnumType):
        return "|".join(str(one.value) for one in annotation)
    if get_origin(annotation) is Literal:
        return "|".join(map(str, get_args(annotation)))
    return "".join(map(choices, get_args(annotation)))


def command_entries(command, name):
    yield f"command {name}", "group" if hasattr(command, "commands") else "command"
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        facts = [
            "switch" if getattr(one, "is_flag", False) else "value",
            choices(get_type_hints(inspect.unwrap(command.callback))[one.name]),
            "repeatable" if one.multiple else "",
            "required" if one.required else f"default {shown(one.default)}",
        ]
        spellings = [f"<{arguments.index(one) + 1}>"] if one in arguments else one.opts + one.secondary_opts
        for spelling in spellings:
            yield f"command {name} {spelling}", ", ".join(filter(None, facts))
    for key, child in getattr(command, "commands", {}).items():
        yield from command_entries(child, f"{name} {key}")


def flow_entries():
    # A flow has the parameters of its body, which can be read without the seconds that Prefect takes to load.
    for audit in audits.every():
        yield f"flow {audit.name}", signature(audit.as_function())


def route_entries():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Default value .* is not JSON serializable")
        api = create_app(LIMITS, None).openapi()
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            name = f"route {method.upper()} {path}"
            body = operation.get("requestBody", {}).get("content", {})
            yield name, ", ".join([*body, *sorted(operation["responses"])])
            for schema in (content["schema"] for content in body.values()):
                for key, field in schema["properties"].items():
                    default = f"default {json.dumps(field.get('default'))}"
                    yield f"{name} takes {key}", "required" if key in schema["required"] else default
            if answer := operation["responses"]["200"]["content"]["application/json"]["schema"].get("$ref"):
                for key in api["components"]["schemas"][answer.rpartition("/")[2]]["properties"]:
                    yield f"{name} gives {key}", "field"


def surface():
    commands = command_entries(typer.main.get_command(application()), "fairpipe")
    return dict([*documented(python_entries()), *commands, *flow_entries(), *route_entries()])


def promised():
    lines = SNAPSHOT.read_text(encoding="utf-8").splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def broken(promises, actual):
    return [
        f"changed: {name}\n  was {promise}\n  now {actual[name]}" if name in actual else f"removed: {name}"
        for name, promise in promises.items()
        if actual.get(name) != promise
    ]


if __name__ == "__main__":
    lines = [f"{name}: {promise}\n" for name, promise in sorted(surface().items())]
    header = f"# What fairpipe promises. Regenerate with: {REGENERATE}\n"
    SNAPSHOT.write_text(header + "".join(lines), encoding="utf-8", newline="\n")
