"""Writes reference.md from the code. Run it from the repository's root: `python -m docs.reference`."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.main import get_command

from fairpipe.cli import app
from fairpipe.fairness import gate
from fairpipe.fairness.config import PipelineConfig
from fairpipe.fairness.diagnostics.config import SERVES, Axis, TableConfig
from fairpipe.fairness.diagnostics.dataset_audit import COMPONENTS
from fairpipe.fairness.diagnostics.scorer_audit import SCORERS
from fairpipe.fairness.diagnostics.views import View
from fairpipe.fairness.errors import EXIT_BAD_INPUT, EXIT_UNEXPECTED
from fairpipe.fairness.llm.config import ALIASES, EVALUATORS, Endpoint, LLMEvalConfig
from fairpipe.fairness.lm.benchmark.config import BenchmarkConfig
from fairpipe.fairness.lm.registry import METRIC_REGISTRY
from fairpipe.fairness.monitoring.declarations import Audits
from fairpipe.fairness.policy import Policy
from fairpipe.fairness.report import checks
from fairpipe.fairness.tabular.registry import METRICS
from fairpipe.fairness.toolbench.evaluation import RATES
from fairpipe.fairness.toolbench.generation_config import GenerationConfig
from fairpipe.fairness.toolbench.generation_report import COVERAGE, FILLED
from fairpipe.fairness.toolbench.run_config import UNFAIR_RATE, AuditConfig, EvalConfig

PAGE = Path(__file__).with_suffix(".md")
REGENERATE = ".venv/bin/python -m docs.reference"

CONFIGS: dict[type[BaseModel], tuple[str, str]] = {
    PipelineConfig: ("Audit config", "For `audit` and `pipeline`; see [The config](config.md)."),
    Policy: ("Policy", "For `--policy` and `policy:`; see [The gate](gate.md)."),
    LLMEvalConfig: ("LLM config", "For `llm-eval` and `record`; see [LLM audits](llm.md#config)."),
    Endpoint: ("Endpoint", "A model to call; see [Recordings](recordings.md#providers)."),
    BenchmarkConfig: ("Benchmark config", "For [`benchmark`](benchmark.md#the-config)."),
    TableConfig: ("Diagnosis spec", "For [`diagnose`](diagnose.md#the-spec)."),
    Axis: ("Axis", "What `diagnose` measures along one axis."),
    View: ("View", "How `diagnose` reads rows as evidence; see [Views](diagnose.md#views)."),
    GenerationConfig: ("Tool generation config", "For [`toolbench generate`](toolbench-generate.md)."),
    AuditConfig: ("Tool audit config", "For [`toolbench audit`](toolbench.md#audit)."),
    EvalConfig: ("Tool eval config", "For [`toolbench eval`](toolbench.md#eval)."),
    Audits: ("Audits file", "For `up` and `deploy`; see [Schedules](service.md#your-audits)."),
}
"""Each has a heading. Any other section is spelt out, with dots, where it is used."""
INTERNAL_KEYS = {"data_url"}
READ_BEFORE_VALIDATION = {
    PipelineConfig: [("`profiles`", "map of map", "", "Sets of keys that `--profile` lays over the others.")]
}
LM_PAGES = {
    "likelihood": ("sentence_pairs", "stereoset"),
    "words": ("association", "bbq_bias", "group_contrast", "masked_probes", "predictions"),
    "seq2seq": ("encoder_internals", "internals", "summaries", "translation", "translation_gap"),
    "causal": ("black_box", "causal", "continuations"),
}
"""The modules whose metrics each `lm-metrics-*.md` describes."""
_KINDS = {str: "text", int: "integer", float: "number", bool: "true or false", Path: "path", dict: "map"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


def commands(group: Any = None, path: str = "fairpipe") -> Iterator[tuple[str, Any]]:
    """Every command and group of commands, by the words that call it."""
    group = group or get_command(app)
    yield path, group
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, f"{path} {name}")


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(" ".join(str(cell).split()).replace("|", r"\|") for cell in cells) + " |"

    return "\n".join([line(head), "|---" * len(head) + "|", *map(line, rows)])


def _code(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _summary(text: str | None) -> str:
    return " ".join(inspect.cleandoc(text or "").split("\n\n")[0].split())


def _default(value: Any) -> str:
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, BaseModel) or value is None or value is False or value in ("", [], (), {}):
        return ""
    return f"`{value if isinstance(value, str | Path) else json.dumps(value)}`"


def _flag(option: Any) -> tuple[str, ...]:
    names = [*option.opts, *option.secondary_opts]
    if option.param_type_name == "argument":
        names = [option.metavar or option.name.upper()]
    elif option.metavar:
        names[-1] += f" {option.metavar}"
    kind = option.type_descriptor.annotation
    notes = [option.help or ""]
    if get_origin(kind) is Literal or (isinstance(kind, type) and issubclass(kind, Enum)):
        notes.append(f"One of {_kind(kind)}.")
    if option.envvar:
        notes.append(f"Also read from `{option.envvar}`.")
    shown = option.show_default if isinstance(option.show_default, str) else _default(option.default)
    return _code(names), "required" if option.required else shown, " ".join(notes)


def _commands() -> Iterator[str]:
    every = {path: command for path, command in commands() if not hasattr(command, "commands")}
    flags = {
        path: [_flag(option) for option in command.params if not option.hidden]
        for path, command in every.items()
        if not command.hidden
    }
    # A flag that many commands take in the same sense is described once.
    rows = [row for own in flags.values() for row in own]
    shared = [row for row in dict.fromkeys(rows) if rows.count(row) > 3]
    head = ("Flag", "Default", "Meaning")
    yield "### Shared flags"
    yield "Every command takes `--help`. Each one below lists which of these it takes."
    yield _table(head, shared)
    for path, own in flags.items():
        yield f"### `{path}`"
        text = _summary(every[path].help)
        if aliases := [name for name, one in every.items() if one.hidden and one.help == every[path].help]:
            text += f" Also called {_code(aliases)}."
        if common := [row[0] for row in own if row in shared]:
            text += f" Shared flags: {', '.join(common)}."
        yield text
        if particular := [row for row in own if row not in shared]:
            yield _table(head, particular)


def _is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def _heading(model: type[BaseModel]) -> str | None:
    """A link to the heading under which the model's keys, or its inherited ones, are listed."""
    title = next((CONFIGS[base][0] for base in model.__mro__ if base in CONFIGS), None)
    return title and f"[{title}](#{title.lower().replace(' ', '-')})"


def _kind(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _kind(parts[0])
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_kind(part) for part in parts if part is not NoneType))
    if origin is Literal:
        return _code(parts)
    if origin in (dict, Mapping):
        return f"map of {_kind(parts[1])}".removesuffix(" of any")
    if origin is tuple and parts[-1] is not ...:
        return f"[{', '.join(map(_kind, parts))}]"
    if origin in (list, tuple, Sequence):
        return f"list of {_kind(parts[0])}"
    if _is_section(kind):
        return _heading(kind) or "section"
    if isinstance(kind, type) and issubclass(kind, Enum):
        return _code(member.value for member in kind)
    return _KINDS.get(kind, "any")


def _sections(kind: Any, key: str) -> Iterator[tuple[str, type[BaseModel]]]:
    """The sections within a key's value, each with the path to it."""
    if _is_section(kind):
        yield key, kind
    step = {list: "[]", dict: ".*"}.get(get_origin(kind), "")
    for part in get_args(kind):
        yield from _sections(part, key + step)


@cache
def _notes(model: type) -> dict[str, str]:
    """The docstrings that follow a model's attributes."""
    if model is BaseModel:
        return {}
    body = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0].body
    inherited = {key: note for base in model.__bases__ for key, note in _notes(base).items()}
    return inherited | {
        field.target.id: ast.literal_eval(after.value)
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _bounds(field: FieldInfo) -> str:
    return "".join(
        f", {sign} {getattr(limit, name)}"
        for limit in field.metadata
        for name, sign in _BOUNDS.items()
        if getattr(limit, name, None) is not None
    )


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, ...]]:
    listed = {key for base in model.__mro__[1:] if base in CONFIGS for key in base.model_fields}
    for key, field in model.model_fields.items():
        if key in listed | INTERNAL_KEYS:
            continue
        default = (
            "required" if field.is_required() else _default(field.get_default(call_default_factory=True))
        )
        yield (
            f"`{prefix}{key}`",
            _kind(field.annotation) + _bounds(field),
            default,
            _notes(model).get(key, ""),
        )
        for path, section in _sections(field.annotation, prefix + key):
            if section not in CONFIGS:
                yield from _keys(section, f"{path}.")
    yield from READ_BEFORE_VALIDATION.get(model, ())


def _configs() -> Iterator[str]:
    yield "`a[].b` is the key `b` of each entry in the list `a`; in `a.*.b`, you name the entries."
    for model, (title, text) in CONFIGS.items():
        yield f"### {title}"
        inherited = _heading(model.__mro__[1])
        yield text + (f" It also has the keys of an {inherited}." if inherited else "")
        yield _table(("Key", "Value", "Default", "Note"), _keys(model))


def _lm_metric(metric: Any) -> tuple[object, ...]:
    module = metric.__module__.rpartition(".")[2]
    page = next((f"lm-metrics-{page}" for page, held in LM_PAGES.items() if module in held), "benchmark")
    models = ", ".join(task or "none" for task in metric.tasks)
    neutral = "" if metric.neutral is None else f"{metric.neutral:g}"
    return f"[`{metric.id}`]({page}.md)", f"`{metric.__name__}`", models, neutral


def _metrics() -> Iterator[str]:
    yield "### Tabular metrics"
    yield "For `validate` and `audit`; see [Choosing a metric](metrics.md)."
    rows = ((f"`{m.name}`", _code(m.quantities), m.form, f"`{m.bound}`") for m in METRICS.values())
    yield _table(("Metric", "Of", "Form", "A threshold is its"), rows)

    yield "### LLM evaluators"
    yield "For [`llm-eval`](llm.md#what-a-distance-means). A threshold is a maximum."
    rows = ((f"`{name}`", _code(a for a, own in ALIASES.items() if own == name)) for name in EVALUATORS)
    yield _table(("Evaluator", "Also called"), rows)

    yield "### Diagnostics"
    yield "For `diagnose`; see [the components](diagnostics.md) and [scorer audits](scorer-audits.md)."
    rows = (
        (f"`{name}`", _code(view for view in SERVES if name in SERVES[view]), _summary(kind.__doc__))
        for name, kind in (COMPONENTS | SCORERS).items()
    )
    yield _table(("Component", "View", "Value"), rows)

    yield "### Tool benchmark metrics"
    yield (
        f"`toolbench generate` reports {_code([COVERAGE, FILLED])}. `toolbench audit` gates on "
        f"`{UNFAIR_RATE}`. [`toolbench eval`](toolbench.md#eval) can gate on any of these:"
    )
    rows = ((f"`{n}`", r.cells, "`min`" if r.higher_is_better else "`max`") for n, r in RATES.items())
    yield _table(("Metric", "Cases", "A threshold is its"), rows)

    yield "### LM metrics"
    yield "For [`benchmark`](benchmark.md). A threshold bounds the distance from the neutral value."
    rows = (_lm_metric(metric) for _, metric in sorted(METRIC_REGISTRY.items()))
    yield _table(("Id", "Class", "Models", "Neutral"), rows)


def _exit_codes() -> Iterator[str]:
    meanings = [
        *((code, f"[the verdict](gate.md#reading-a-verdict) `{s}`") for s, code in gate.EXIT_CODES.items()),
        *((code, f"`{s}`, from [`verify`](verify.md)") for s, code in checks.EXIT_CODES.items()),
        (0, "nothing was gated"),
        (EXIT_BAD_INPUT, "bad input, or a `record` in which a call failed"),
        (EXIT_UNEXPECTED, "a fault in fairpipe"),
        (130, "interrupted"),
    ]
    codes = sorted({code for code, _ in meanings})
    yield _table(("Code", "Meaning"), ((c, "; ".join(m for own, m in meanings if own == c)) for c in codes))


def render() -> str:
    parts = {"Commands": _commands, "Configs": _configs, "Metrics": _metrics, "Exit codes": _exit_codes}
    blocks = [
        "# Reference",
        f"<!-- Generated from the code by: {REGENERATE} -->",
        " · ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in parts),
    ]
    for title, part in parts.items():
        blocks += [f"## {title}", *part()]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
