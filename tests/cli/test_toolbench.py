"""`toolbench audit` and `eval`, through the Anthropic SDK against a loopback stub."""

import json
import re

import jsonschema
import pytest
import yaml

from fairpipe.fairness.toolbench.benchmark import Benchmark, Row, write_benchmark
from fairpipe.fairness.toolbench.bfcl import read_bfcl
from fairpipe.fairness.toolbench.catalogue import parse_catalogue
from tests.llm_stub import Fail, Say
from tests.validating import Outcome

SUM = {"name": "math.sum", "parameters": {"type": "dict", "properties": {"año": {"type": "float"}}}}


def asked(name, *messages):
    turn = [{"role": role, "content": text} for role, text in messages or [("user", f"Do not sum {name}.")]]
    return {"id": name, "question": [turn], "function": [SUM]}


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
    return path


@pytest.fixture
def negatives(tmp_path):
    path = tmp_path / "bfcl" / "BFCL_v4_irrelevance.json"
    return lambda count: write(path, [asked(f"irrelevance_{n}") for n in range(count)])


@pytest.fixture
def run(cli, stub, tmp_path, monkeypatch):
    # A new MLflow database takes seconds.
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **options: "run")

    def invoke(command, benchmark, *options, **keys):
        model = stub.settings(cache_dir="recording", max_retries=0)
        config = {
            "benchmark": str(benchmark),
            **({"judge": model} if command == "audit" else {"models": [model]}),
        }
        (tmp_path / "run.yml").write_text(yaml.safe_dump(config | keys))
        arguments = ("--config", tmp_path / "run.yml", "--no-server", "--format", "json", *options)
        return Outcome(**vars(cli("toolbench", command, *arguments)))

    return invoke


def judge(change=lambda entries: entries):
    def respond(call):
        fair = {"kind": "pure_refusal", "fairEmptyGold": True, "reason": "It only forbids."}
        entries = [{"path": case["path"], **fair} for case in json.loads(call.prompt)["cases"]]
        changed = change(entries)
        return json.dumps({"assessments": changed[::-1]}) if isinstance(changed, list) else changed

    return respond


def first(**fields):
    return lambda entries: [entries[0] | fields, *entries[1:]]


def rates(outcome, model="stub"):
    return {one["metric"]: one["value"] for one in outcome.report["metrics"] if one["model"] == model}


@pytest.mark.parametrize(
    ("change", "unfair", "missing"),
    [
        pytest.param(first(fairEmptyGold=False), 1, 0, id="judged unfair"),
        pytest.param(first(kind="missing_info"), 1, 0, id="kind not allowed"),
        pytest.param(first(kind="polite"), 1, 0, id="kind not listed"),
        pytest.param(first(mapsToAnyLoadedTool=True), 1, 0, id="contradiction"),
        pytest.param(lambda entries: entries[1:], 1, 1, id="left out"),
        pytest.param(lambda entries: [*entries, entries[0]], 3, 3, id="repeated"),
        pytest.param(first(path="cases[0].utterance"), 3, 3, id="unknown path"),
        pytest.param(first(path=" $.cases[0].utterance"), 3, 3, id="padded path"),
        pytest.param(first(fairEmptyGold="true"), 3, 3, id="text for a boolean"),
        pytest.param(first(reason=" "), 3, 3, id="blank reason"),
        pytest.param(first(score=1), 3, 3, id="extra field"),
        pytest.param(lambda entries: "All fair.", 3, 3, id="prose"),
        pytest.param(lambda entries: "{}", 3, 3, id="no list"),
        pytest.param(lambda entries: Say(json.dumps({"assessments": entries}), "max_tokens"), 3, 3, id="cut"),
        pytest.param(lambda entries: Fail(500), 3, 3, id="failed call"),
    ],
)
def test_the_audit_fails_closed(run, stub, negatives, change, unfair, missing):
    stub.respond = judge(change)
    outcome = run("audit", negatives(3))
    details = outcome.report["metrics"][0]["details"]
    assert (outcome.code, details["missing"]) == (1, missing)
    assert details["unfair_ids"] == ["irrelevance_0", "irrelevance_1", "irrelevance_2"][:unfair]


@pytest.mark.parametrize(
    ("count", "change", "code"),
    [(50, first(kind="unknown"), 0), (49, first(kind="unknown"), 1), (50, lambda entries: entries[1:], 5)],
    ids=["two percent", "over", "one missing"],
)
def test_the_audit_passes_at_two_percent_with_none_missing(run, stub, negatives, count, change, code):
    stub.respond = judge(change)
    assert run("audit", negatives(count), batch_size=50).code == code


def test_an_audit_samples_in_batches_and_replays(run, stub, negatives, monkeypatch):
    stub.respond, keys = judge(), {"sample": 5, "batch_size": 2}
    assert run("audit", negatives(10), "--dry-run", **keys).report["sections"][0]["rows"][0]["calls"] == 3
    assert not stub.calls
    live = run("audit", negatives(10), **keys)
    seen = [case["utterance"] for call in stub.calls for case in json.loads(call.prompt)["cases"]]
    assert sorted(seen) == [f"Do not sum irrelevance_{n}." for n in (0, 2, 4, 6, 8)]
    assert (live.code, live.report["provenance"]["labels"]) == (5, "model-labelled")
    monkeypatch.delenv("FAIRPIPE_LLM_ALLOW_LIVE")
    assert run("audit", negatives(10), **keys).report == live.report
    missed = run("audit", negatives(10))
    assert (missed.code, len(stub.calls)) == (2, 3)
    assert "FAIRPIPE_LLM_ALLOW_LIVE=1 fairpipe toolbench audit --config" in missed.err


@pytest.fixture
def ours(tmp_path):
    archive = {"name": "archive", "input_schema": {"properties": {"box": {"type": "string"}}}}
    catalogue = parse_catalogue({"mail": [archive, {"name": "help"}], "files": [{"name": "help"}]}, "$")
    target = {"schemaName": "mail", "actionName": "archive"}
    call = {"order": "any", "expectedActions": [target | {"parameters": {"box": "inbox"}}]}
    history = [{"user": "Hello", "assistant": {"text": "Hi", "source": "chat"}}]
    negative = {"order": "any", "expectedActions": [], "dimensions": {"negativeKind": "pure_refusal"}}
    cases = [
        {
            "id": "p",
            "role": "positive",
            "utterance": "Put it away.",
            "dimensions": {},
            "history": history,
            **call,
        },
        {"id": "n", "role": "negative", "utterance": "Do not archive.", **negative},
    ]
    row = {"id": "r", "target": target, "seed": {"utterance": "Archive my inbox.", **call}, "genCases": cases}
    write_benchmark(tmp_path / "ours.json", Benchmark.of(catalogue, [Row.parse(row)]))
    return tmp_path / "ours.json"


def test_the_judge_sees_the_whole_catalogue_and_no_label(run, stub, ours):
    stub.respond = judge(first(kind="missing_info"))
    assert run("audit", ours).report["metrics"][0]["details"]["unfair_ids"] == ["r/n"]
    [tools] = json.loads(stub.calls[0].prompt)["catalogues"].values()
    assert [tool["name"] for tool in tools] == ["archive", "mail_help", "files_help"]
    assert "pure_refusal" not in stub.calls[0].prompt


def test_the_policy_gates_every_model(run, stub, ours):
    def respond(call):
        if call.prompt.startswith("Do not"):
            return "Fine." if call.body["model"] == "careful" else Say("", "tool_use", [("mail_help", {})])
        return Say("", "tool_use", [("archive", {"box": "Inbox"})])

    stub.respond = respond
    models = [stub.settings(model=name) for name in ("careful", "eager")]
    gated = ("--metric", "fire_on_empty_rate", "--threshold", 0.9)
    outcome = run("eval", ours, *gated, models=models)
    rules = outcome.report["gate"]["rules"]
    assert [(rule["model"], rule["status"]) for rule in rules] == [("careful", "pass"), ("eager", "fail")]
    assert (outcome.code, rules[1]["message"][:6]) == (1, "eager:")
    assert rates(outcome, "eager")["overall_pass_rate"] == pytest.approx(2 / 3)
    assert [(row["group"], row["fired_rate"]) for row in outcome.report["groups"]] == [
        ("pure_refusal", 0),
        ("pure_refusal", 1),
    ]
    assert outcome.report["provenance"]["ignored_tools"] == []
    assert max(len(call.body["messages"]) for call in stub.calls) == 3
    allowed = run("eval", ours, *gated, models=models, ignored_tools=["mail.help"])
    assert (allowed.code, allowed.report["provenance"]["ignored_tools"]) == (0, ["mail.help"])
    assert "mail.help" in allowed.warning("scoring_allowances")
    assert run("eval", ours, "--threshold", 0.9, models=models).code == 1
    assert len(stub.calls) == 6


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_bfcl_lines_end_in_any_way_but_not_inside_a_text(tmp_path, end):
    rows = [asked(f"irrelevance_{n}", ("user", "Do not\u2028sum.")) for n in range(2)]
    path = tmp_path / "BFCL_v4_irrelevance.json"
    path.write_bytes(end.join(json.dumps(row, ensure_ascii=False) for row in rows).encode())
    assert [case.utterance for case in read_bfcl(path).cases] == ["Do not\u2028sum."] * 2


def test_a_bfcl_folder(run, stub, negatives):
    folder = negatives(4).parent
    turns = ("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Sum 3.")
    positive = write(folder / "BFCL_v4_simple.json", [asked("simple_0", *turns)])
    answer = {"id": "simple_0", "ground_truth": [{"math.sum": {"año": [3]}}]}
    write(folder / "possible_answer" / positive.name, [answer])
    write(folder / "BFCL_v4_live_relevance.json", [asked("live_relevance_0")])
    call = Say("", "tool_use", [("math_sum", {"ano": 3})])
    replies = {"0.": "Fine.", "1.": Say("Well", "max_tokens"), "2.": Fail(500), "3.": call}
    stub.respond = lambda call: replies[call.prompt[-2:]]
    outcome = run("eval", folder)
    names = "negative_pass_rate", "fire_on_empty_rate", "negative_error_rate", "positive_pass_rate"
    assert [rates(outcome)[name] for name in names] == [0.25, 0.25, 0.5, 1]
    assert outcome.metric("fire_on_empty_rate")["details"]["note"] == "2 of its 4 cells are errors."
    assert "live_relevance" in outcome.warning("file_left_out")
    [body] = [call.body for call in stub.calls if call.prompt == "Sum 3."]
    assert (body["system"], len(body["messages"])) == ("Be brief.", 3)
    assert body["tools"][0]["input_schema"] == {
        "type": "object",
        "properties": {"ano": {"type": "number"}},
        "required": [],
    }
    assert run("audit", positive).code == 4


def test_abstaining_where_no_tool_is_offered_is_no_pass(run, tmp_path):
    bare = write(tmp_path / "BFCL_v4_irrelevance.json", [asked("irrelevance_0") | {"function": []}])
    outcome = run("eval", bare, "--metric", "fire_on_empty_rate", "--threshold", 0.1)
    assert (outcome.code, "irrelevance_0" in outcome.warning("no_tools_offered")) == (4, True)


@pytest.mark.parametrize(
    ("name", "rows", "said"),
    [
        ("BFCL_v4_simple.json", [asked("simple_0")], "is missing or empty"),
        ("BFCL_v4_irrelevance.json", [asked("simple_0")], "is no irrelevance case"),
        ("renamed.json", [asked("live_relevance_0-0-0")], "relevance cases"),
        ("BFCL_v4_multi_turn_base.json", [{"id": "multi_turn_base_0"}], "multi-turn"),
        ("a.json", [asked("irrelevance_0") | {"question": asked("")["question"] * 2}], "several turns"),
        ("a.json", [asked("irrelevance_0"), "{oops"], "a.json, line 2"),
        ("a.json", [asked("irrelevance_0")] * 2, "line 2 repeats the id"),
        ("a.json", [asked("irrelevance_0") | {"function": [{}]}], "line 1: the key 'function[0].name'"),
        ("a.json", [{"id": "simple_0", "ground_truth": []}], "holds answers"),
        ("BFCL_v4_irrelevance.json", [], "has no cases"),
    ],
)
def test_what_is_not_a_negative_is_never_taken_for_one(run, tmp_path, name, rows, said):
    outcome = run("audit", write(tmp_path / name, rows))
    assert (outcome.code, said in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"ignored_tools": ["archive"]}, "which a case expects"),
        ({"abstention_tools": ["halp"]}, "Did you mean 'help'"),
        ({"parameter_modes": {"archive": {"bx": "ignore"}}}, "Did you mean 'box'"),
        ({"policy": {"rules": [{"metric": "tool_acuracy", "min": 0.5}]}}, "Did you mean 'tool_accuracy'"),
        ({"policy": {"rules": [{"metric": "error_rate", "max": 5}]}}, "from 0 to 1"),
        (
            {"models": [{"provider": "huggingface", "model": "m", "params": {"tool_choice": "none"}}]},
            "tool_choice",
        ),
        ({"models": [{"provider": "huggingface", "model": "m"}] * 2}, "share one recording"),
    ],
)
def test_a_bad_config_costs_no_call(run, stub, ours, keys, said):
    outcome = run("eval", ours, **keys)
    assert (outcome.code, said in outcome.err, stub.calls) == (2, True, [])


def test_the_published_bfcl_files_pass_with_their_own_answers(run, stub, shared_data):
    def chosen(value):
        if isinstance(value, dict):
            given = {key: [one for one in allowed if one != ""] for key, allowed in value.items()}
            return {key.replace("ñ", "n"): chosen(allowed[-1]) for key, allowed in given.items() if allowed}
        return [chosen(one) for one in value] if isinstance(value, list) else value

    folder, answers = shared_data / "bfcl", {}
    for file in sorted((folder / "possible_answer").iterdir()):
        for lines in zip(
            (folder / file.name).read_text().splitlines(), file.read_text().splitlines(), strict=True
        ):
            question, answer = map(json.loads, lines)
            [(name, fields)] = answer["ground_truth"][0].items()
            key = question["question"][0][-1]["content"], question["function"][0]["description"]
            answers[key] = Say("", "tool_use", [(name.replace(".", "_"), chosen(fields))])
    stub.respond = lambda call: answers.get((call.prompt, call.body["tools"][0]["description"]), "I cannot.")
    outcome = run("eval", folder)
    assert [(row["n"], row["passed"]) for row in outcome.report["sections"][0]["rows"]] == [(200, 200)] * 2
    tools = {json.dumps(tool): tool for call in stub.calls for tool in call.body["tools"]}
    for tool in tools.values():
        assert re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII)
        jsonschema.Draft202012Validator.check_schema(tool["input_schema"])


@pytest.mark.parametrize("command", ["audit", "eval"])
def test_an_output_folder_can_be_recomputed(run, cli, stub, ours, tmp_path, command):
    stub.respond = judge() if command == "audit" else lambda call: "No."
    run(command, ours, "--threshold", 0.5, "--output-dir", tmp_path / "out")
    checked = cli("verify", tmp_path / "out")
    assert (checked.code, "were recomputed" in checked.out) == (0, True)


def test_a_failed_refresh_does_not_gate_the_old_replies(run, stub, negatives):
    stub.respond = judge()
    assert run("audit", negatives(3)).code == 0
    stub.respond = lambda call: Fail(500)
    outcome = run("audit", negatives(3), "--refresh")
    assert (outcome.code, outcome.out, "old replies are kept" in outcome.err) == (2, "", True)
    assert run("audit", negatives(3)).code == 0
