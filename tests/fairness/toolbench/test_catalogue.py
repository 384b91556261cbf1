"""Catalogues, gold actions and the benchmark file."""

import json
import re

import pytest
import yaml

from fairpipe.fairness.core.errors import InputError
from fairpipe.fairness.toolbench.benchmark import Benchmark, Row, read_benchmark, write_benchmark
from fairpipe.fairness.toolbench.catalogue import load_catalogue, parse_catalogue
from fairpipe.fairness.toolbench.records import Action
from tests.toolbench_doubles import candidate

SCHEMA = {"type": "object", "properties": {"sender": {"type": "string"}}, "required": ["sender"]}
A, B = ({"name": name, "input_schema": SCHEMA} for name in ("archive_message", "b"))
OPENAI = [{"type": "function", "function": {"name": one["name"], "parameters": SCHEMA}} for one in (A, B)]
MCP = [{"name": one["name"], "inputSchema": SCHEMA} for one in (A, B)]
UNNAMED, NAMED = ("tools", "tools"), ("mail", "tools")
FORMS = {
    "anthropic.json": (json.dumps([A, B], indent=1), UNNAMED),
    "openai.json": (json.dumps({"model": "m", "tools": OPENAI}), UNNAMED),
    "request.json": (json.dumps({"messages": [{"role": "user"}], "tools": OPENAI}), UNNAMED),
    "mcp.json": (json.dumps({"jsonrpc": "2.0", "result": {"tools": MCP}}), UNNAMED),
    "lines.jsonl": (f"\ufeff{json.dumps(A)}\r\n\r\n{json.dumps(B)}", UNNAMED),
    "list.yml": (yaml.safe_dump([A, B], explicit_start=True), UNNAMED),
    "schemas.yaml": (yaml.safe_dump({"schemas": {"mail": [A], "tools": {"tools": [B]}}}), NAMED),
    "bare.json": (json.dumps({"mail": [A], "tools": [B]}), NAMED),
    "servers.json": (json.dumps([{"name": "mail", "tools": [A]}, B]), NAMED),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_tools(tmp_path, name):
    text, schemas = FORMS[name]
    (tmp_path / name).write_text(text, encoding="utf-8")
    found = [(*tool.route, tool.input_schema) for tool in load_catalogue(tmp_path / name).tools]
    assert found == [(schemas[0], "archive_message", SCHEMA), (schemas[1], "b", SCHEMA)]


BAD = {
    "defines no tool": [],
    "$[1] has no 'name'": [A, {"description": "x"}],
    "$[1] defines 'archive_message' a second time": [A, A],
    "$[0] has 'input_shema'": [{"name": "a", "input_shema": SCHEMA}],
    "$[0].parameters.required is not valid JSON Schema": [{"name": "a", "parameters": {"required": "x"}}],
    "line 3 is not valid JSON: NaN": '[\n"NaN",\nNaN]',
    "one page": {"tools": [A], "nextCursor": "2"},
    "line 2 is not valid JSON": f"{json.dumps(A)}\n{{",
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_catalogue_is_named_by_file_and_place(tmp_path, message):
    value = BAD[message]
    (tmp_path / "t.json").write_text(value if isinstance(value, str) else json.dumps(value))
    with pytest.raises(InputError, match=rf"t\.json.*{re.escape(message)}"):
        load_catalogue(tmp_path / "t.json")


def gold(parameters, **schema):
    catalogue = parse_catalogue([{"name": "a", "parameters": schema}], "$")
    return catalogue.gold(Action(schema_name="tools", action_name="a", parameters=parameters)).parameters


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_reference_is_followed_only_within_its_schema(tmp_path, keyword):
    with pytest.raises(InputError, match="is not of type 'string'"):
        gold({"x": 1}, properties={"x": {keyword: "#/$defs/x"}}, **{"$defs": {"x": {"type": "string"}}})
    (tmp_path / "x.json").write_text("{}")  # Were it fetched, the action would be valid.
    with pytest.raises(InputError, match=r"'\$ref'"):
        gold({"x": 1}, properties={"x": {keyword: (tmp_path / "x.json").as_uri()}})


def test_placeholders_go_and_fixed_fields_come():
    empty = {"a": None, "b": " ", "c": [{}, []], "d": {"e": {"f": ""}}}
    assert gold(empty | {"zero": 0, "no": [False, None]}) == {"zero": 0, "no": [False]}
    assert gold(empty) == {}
    assert gold(None, properties={"v": {"const": "1"}, "w": {"const": "2"}}, required=["v"]) == {"v": "1"}
    with pytest.raises(InputError, match="'sender' is a required property"):
        gold({"sender": " "}, **SCHEMA)
    with pytest.raises(InputError, match="no parameter 'urgent'"):
        gold({"sender": "Ana", "urgent": True}, **SCHEMA)


@pytest.fixture
def saved(tmp_path):
    catalogue = parse_catalogue({"mail": [A, B], "chat": [B]}, "$")
    target = {"schemaName": "mail", "actionName": "archive_message"}
    rows = [Row.parse(candidate(tag) | {"id": tag, "target": target}) for tag in "xy"]
    write_benchmark(tmp_path / "b.json", Benchmark.of(catalogue, rows))
    return tmp_path / "b.json"


def test_a_shared_name_does_not_stop_complete_coverage(saved):
    got = read_benchmark(saved).coverage
    assert (got.schema_count, got.action_count, got.scheduled_action_count, got.complete) == (2, 3, 1, True)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("formatVersion", 2, "formatVersion 2"),
        ("caseCount", 3, "$.caseCount is 3"),
        ("coverage.complete", False, "$.coverage.complete"),
        ("coverage.scheduledActionCount", 2, "$.coverage.scheduledActionCount"),
        ("tools.schemas.chat.0.description", "new", "$.coverage.catalogDigest"),
        ("rows.1.id", "x", "$.rows[1].id repeats"),
        ("rows.1.note", "x", "$.rows[1].note is not a known field"),
        ("rows.1.target.actionName", "b", "$.rows[1].seed does not expect the row's target"),
        ("rows.1.seed.utterance", "ARCHIVE  message \uff58", "$.rows[1].seed.utterance repeats"),
        ("rows.0.seed.expectedActions.0.actionName", "c", "not in the catalogue"),
        ("rows.0.seed.expectedActions.0.parameters.sender", 1, "expectedActions[0].parameters.sender"),
        ("rows.0.genCases.0.role", "negative", "$.rows[0].genCases[0] is a negative, but expects"),
        ("rows.0.genCases.1.role", "positive", "$.rows[0].genCases[1] expects no action"),
    ],
)
def test_a_damaged_benchmark_is_named_by_file_and_place(saved, path, value, message):
    inner = whole = json.loads(saved.read_text())
    *steps, last = path.split(".")
    for step in steps:
        inner = inner[int(step) if step.isdigit() else step]
    inner[last] = value
    saved.write_text(json.dumps(whole))
    with pytest.raises(InputError, match=rf"b\.json.*{re.escape(message)}"):
        read_benchmark(saved)
