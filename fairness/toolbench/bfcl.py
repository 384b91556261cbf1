"""Reading the Berkeley Function Calling Leaderboard's files as they are published."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field

from fairpipe.fairness.core.decoding import read_text
from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.json_files import read_values
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import build
from fairpipe.fairness.toolbench.cases import Case, Gold, Suite, offer

_TYPES = {
    "object": ("object", "dict", "hashmap", "hashtable", "map"),
    "array": ("array", "tuple", "list", "arraylist", "queue", "stack", "set"),
    "number": ("number", "float", "double"),
    "integer": ("integer", "int", "long", "short", "byte", "bigint"),
    "string": ("string", "str", "char"),
    "boolean": ("boolean", "bool"),
    "null": ("null",),
}
_JSON_TYPES = {word: kind for kind, words in _TYPES.items() for word in words}
_UNSUPPORTED = {
    r"(?<!ir)relevance": "relevance cases, in which any call is right and none is gold",
    r"multi_turn|memory|web_search": "multi-turn or agentic cases, which need their tools to be run",
    r"format_sensitivity": "a list of other files' cases",
}
_WITH_ANSWERS = re.compile(r"simple|multiple|parallel|java|sql|rest|exec")


class _Unsupported(DataError):
    """A file that is valid BFCL, but cannot be scored by gold actions."""


class _Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class _Parameters(BaseModel, extra="allow"):
    properties: dict[str, Any] = {}
    required: list[str] = []


class _Function(BaseModel):
    name: str = Field(min_length=1)
    description: str | None = None
    parameters: _Parameters = _Parameters()


class _Row(BaseModel):
    id: str = Field(min_length=1)


class _Question(_Row):
    question: list[list[_Message]] = Field(min_length=1)
    function: list[_Function]


class _Answer(_Row):
    ground_truth: list[dict[str, dict[str, list[Any]]]]


_R = TypeVar("_R", bound=_Row)


def is_bfcl(path: Path) -> bool:
    """Whether a path is to be read as BFCL's. Ours has neither its names nor its opening keys."""
    if path.is_dir() or path.name.startswith("BFCL_"):
        return True
    opening = read_text(path).lstrip()[:2000]
    return bool(re.match(r'\{\s*"(id|question|function|ground_truth)"', opening)) and '"seed"' not in opening


def read_bfcl(path: Path) -> Suite:
    """One file, or each file of a folder. The answers are in `possible_answer` beside it."""
    files = sorted(f for f in path.glob("*.json*") if f.name[0] != ".") if path.is_dir() else [path]
    cases: dict[str, Case] = {}
    notices, read = [], []
    for file in files:
        try:
            own = list(_cases(file))
        except _Unsupported as error:
            if file == path:
                raise
            notices.append(Notice(code="file_left_out", message=str(error)))
            continue
        if twice := [case.id for case in own if case.id in cases]:
            raise DataError(f"{file} repeats {listed(twice)} from another file. Keep one of the files.")
        cases |= {case.id: case for case in own}
        read.append(file.name)
    if not read:
        raise DataError(f"{path} has no BFCL file of single-turn cases. Give such a file, or its folder.")
    if unasked := [case.id for case in cases.values() if not case.utterance.strip()]:
        message = f"These cases do not end in a user's message, and were left out: {listed(unasked)}."
        notices.append(Notice(code="cases_left_out", message=message))
    if bare := [case.id for case in cases.values() if not case.tools]:
        message = f"These cases offer no tool, so every model abstains, and were left out: {listed(bare)}."
        notices.append(Notice(code="no_tools_offered", message=message))
    kept = [case for case in cases.values() if case.utterance.strip() and case.tools]
    if lost := [c.id for c in kept if {g.tool for g in c.expected} - {t.names[0] for t in c.tools}]:
        message = (
            f"These cases expect a tool that they do not offer, so no model passes them: {listed(lost)}."
        )
        notices.append(Notice(code="gold_not_offered", message=message))
    return Suite(kept, {"format": "bfcl", "files": read}, notices)


def _cases(file: Path) -> Iterator[Case]:
    _check_supported(file, file.name)
    questions = _rows(file, _Question)
    answers_file = file.parent / "possible_answer" / file.name
    answers = _rows(answers_file, _Answer) if answers_file.exists() else {}
    if not questions:
        raise DataError(f"{file} has no cases. Give a BFCL file, with one case on each line.")
    for name, row in questions.items():
        if len(row.question) > 1:
            raise _Unsupported(
                f"{file.name}: {name!r} has several turns. Only single-turn cases can be used."
            )
        # A missing answer must never turn a case that expects a call into one that expects none.
        irrelevant = "irrelevance" in (name if _WITH_ANSWERS.search(name) else f"{name} {file.name}")
        if name not in answers and not irrelevant:
            raise DataError(
                f"{file}: {name!r} is no irrelevance case, and {answers_file} "
                f"{'has no answer to it' if answers else 'is missing or empty'}. Put its answer there."
            )
        calls = answers[name].ground_truth if name in answers else []
        expected = tuple(Gold(tool, fields, True) for call in calls for tool, fields in call.items())
        system = [message for message in row.question[0] if message.role == "system"]
        said = [message for message in row.question[0] if message.role != "system"]
        utterance = said.pop().content if said and said[-1].role == "user" else ""
        tools = [
            ((f.name,), f.description or "", json_schema(f.parameters.model_dump())) for f in row.function
        ]
        history = tuple(message.model_dump() for message in (*system, *said))
        kind = None if expected else "live_irrelevance" if name.startswith("live_") else "irrelevance"
        yield Case(name, name, utterance, history, offer(tools), expected, "any", kind)


def json_schema(schema: Any) -> Any:
    """BFCL's schema with JSON's names for its types. One that JSON lacks, such as `any`, is left open."""
    if not isinstance(schema, dict):
        return [json_schema(one) for one in schema] if isinstance(schema, list) else schema
    plain = {key: value for key, value in schema.items() if key not in ("type", "optional")}
    if kind := _JSON_TYPES.get(str(schema.get("type")).lower()):
        plain = {"type": kind, **plain}
    if isinstance(properties := plain.get("properties"), dict):
        plain["properties"] = {key: json_schema(value) for key, value in properties.items()}
    if kind == "array" or "items" in plain:
        plain["items"] = json_schema(plain.get("items", {}))  # OpenAI refuses an array without
    return plain


def _check_supported(file: Path, name: str) -> None:
    for pattern, what in _UNSUPPORTED.items():
        if re.search(pattern, name):
            raise _Unsupported(
                f"{file.name} holds {what}. Only irrelevance files and single-turn files with answers can "
                "be used."
            )


def _rows(file: Path, model: type[_R]) -> dict[str, _R]:
    rows: dict[str, _R] = {}
    for line, data in (read_values(file) if file.stat().st_size else {}).items():
        place = f"{file}, line {line or 1}"
        if not isinstance(data, dict):
            raise DataError(f"{place} is not a JSON object. A BFCL file has one whole case on each line.")
        _check_supported(file, str(data.get("id")))
        if model is _Question and "ground_truth" in data and "question" not in data:
            raise DataError(f"{file} holds answers. Give the file of questions, in the folder above it.")
        try:
            row = build(model, data, place)
        except ConfigError as error:
            raise DataError(str(error)) from None
        if rows.setdefault(row.id, row) is not row:
            raise DataError(f"{place} repeats the id {row.id!r}. Give each case its own.")
    return rows
