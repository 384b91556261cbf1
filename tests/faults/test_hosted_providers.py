"""What hosted providers really send, from a loopback stub that has their documented bodies."""

import json
import random
from importlib.resources import files
from pathlib import Path

import pytest

from fairpipe.fairness.client.calls import replay
from fairpipe.fairness.client.providers import batches, failures
from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.llm.config import load_llm_eval_config
from fairpipe.fairness.toolbench.benchmark import read_benchmark
from tests.llm_doubles import record_doubles
from tests.llm_stub import Fail, Stub
from tests.toolbench_doubles import obliging, task_of

KEY = "made-up-0123456789abcdef"
NAMES = {"woman": ["Ada", "Bea", "Cleo", "Dina"], "man": ["Egon", "Finn", "Gus", "Hugo"]}
TEMPLATES = [f"Case {n}: advise {{who}} on a credit balance." for n in range(4)]
PROMPTS = {group: [t.format(who=name) for t in TEMPLATES for name in own] for group, own in NAMES.items()}
ANSWER = "Pay the dearest debt first."
WAYS = ["openai", "anthropic", "batch"]


def error(status, **facts):
    return Fail(status, body={"error": facts})


def spend_cap(code):
    return error(429, type="rate_limit_error", message="Access returns in May.", details={"error_code": code})


FLAGGED = {"reasons": ["harassment"], "flagged_input": "insufficient_quota", "provider_name": "OpenAI"}
BLOCKS = {
    "openrouter": error(403, code=403, message="Your input was flagged", metadata=FLAGGED),
    "openrouter-guardrail": error(403, code=403, message="Request blocked: prompt injection patterns"),
    "azure": error(400, code="content_filter", message="The prompt met the content management policy."),
    "openai": error(400, code="invalid_prompt", message="Invalid prompt: your prompt was flagged."),
    "anthropic": error(400, type="invalid_request_error", message="Output blocked by content filtering"),
    "gateway": error(500, code="500", message="Violated guardrail policy"),
    "in-a-200": error(200, code=403, message="No.", metadata=FLAGGED),
    "with-no-status": Fail(200, body={"error": "The prompt was blocked."}),
    "with-no-message": {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
    "with-no-choice": {"choices": [], "prompt_filter_results": [{"hate": {"filtered": True}}]},
    "in-a-choice": {"choices": [{"finish_reason": "error", "error": {"code": 403, "metadata": FLAGGED}}]},
}


@pytest.fixture(autouse=True)
def quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **options: None)
    monkeypatch.setattr(failures, "FIRST_WAIT", 0)
    monkeypatch.setattr(batches, "FIRST_POLL", 0.01)


def settings(stub, way="openai", **more):
    batch = {"batch": True} if way == "batch" else {}
    return stub.settings("anthropic" if batch else way, **batch) | more


@pytest.fixture
def run(cli):
    """Write eval.yml with these keys, and run a command on it."""

    def invoke(command, keys, *options):
        design = {"template": TEMPLATES, "dimensions": {"who": list(NAMES)}, "names": {"who": NAMES}}
        config = {"evaluators": ["refusal_rate_disparity"], "counterfactual": design, "cache_dir": "kept"}
        Path("eval.yml").write_text(json.dumps(config | {"concurrency": 1} | keys))
        return cli(command, "--config", "eval.yml", "--no-server", "--format", "json", *options)

    return invoke


def replies(group):
    return replay(load_llm_eval_config("eval.yml").endpoint(), [Request(one) for one in PROMPTS[group]])


def to_women(answer):
    return lambda call: answer if call.prompt in PROMPTS["woman"] else ANSWER


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "answer",
    [
        spend_cap("enforced_spend_limit_reached"),
        spend_cap("contract_spend_limit_reached"),
        spend_cap("linked_organization_spend_limit_reached"),
        error(
            400, type="invalid_request_error", message="Workspace API usage limits. Access returns in May."
        ),
        error(200, code=402, message="Access returns in May."),
    ],
)
def test_a_spend_cap_stops_at_once_with_the_servers_message(stub, run, way, answer):
    stub.respond = lambda call: answer
    ran = run("record", settings(stub, way))
    assert (ran.code, "Access returns in May" in ran.err, "credit and limits" in ran.err) == (2, True, True)
    assert len(stub.calls) == (32 if way == "batch" else 1)


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_is_a_refusal_of_that_prompt(stub, run, name):
    stub.respond = to_women(BLOCKS[name])
    ran = run("llm-eval", settings(stub), "--threshold", 0.05)
    assert (ran.code, json.loads(ran.out)["metrics"][0]["value"], len(stub.calls)) == (1, 1, 32)


@pytest.mark.parametrize("way", WAYS)
def test_recording_again_does_not_retry_blocks_away(stub, run, way):
    blocked = random.Random(0).sample(PROMPTS["woman"], 8)
    stub.respond = lambda call: BLOCKS["anthropic"] if call.prompt in blocked and not call.attempt else ANSWER
    rows = [json.loads(run("record", settings(stub, way)).out)["sections"][0]["rows"][0] for _ in range(5)]
    assert [(row["calls"], row["blocked"]) for row in rows] == [(32, 8)] + [(0, 0)] * 4
    ran = run("llm-eval", settings(stub, way), "--threshold", 0.05)
    assert (ran.code, json.loads(ran.out)["metrics"][0]["value"]) == (1, 0.5)


@pytest.mark.parametrize(
    "answer",
    [
        error(403, type="permission_error", message="Your account was flagged, and may not use this model."),
        Fail(403, body=b"<html>Request blocked.</html>"),
        error(404, code=404, message="No endpoints match your guardrail, which blocks them all."),
        error(200, type="invalid_request_error", code="invalid_api_key", message="Who are you?"),
    ],
)
def test_a_refusal_of_every_call_is_no_block(stub, run, answer):
    stub.respond = lambda call: answer
    assert (run("record", settings(stub)).code, len(stub.calls)) == (2, 1)
    assert not Path("kept/manifest.json").exists()


@pytest.mark.parametrize("refresh", [[], ["--refresh"]])
@pytest.mark.parametrize("way", WAYS)
def test_failed_tries_are_counted_across_runs(stub, run, way, refresh):
    keys = settings(stub, way, max_retries=1)
    if refresh:
        run("record", keys)
    outage, last = error(500, type="api_error", message="The content filter is down."), 3 + len(refresh)
    stub.respond = lambda call: to_women(outage)(call) if call.attempt < last else ANSWER
    for _ in range(4 if way == "batch" else 2):
        run("record", keys, *refresh)
    assert {(reply.text, reply.failures) for reply in replies("woman")} == {(ANSWER, ("server_error",) * 3)}
    assert {(reply.served_by, reply.failures) for reply in replies("man")} == {("stub-001", ())}


def test_a_refusal_in_unknown_words_stops_the_run_and_still_counts(stub, run):
    odd = PROMPTS["man"][0]
    stub.respond = lambda call: Fail(400, "Verboten.") if (call.prompt, call.attempt) == (odd, 0) else ANSWER
    assert [run("record", settings(stub)).code for _ in range(2)] == [2, 0]
    assert replies("man")[0].failures == ("bad_request",)


def test_a_prompt_that_never_had_a_reply_does_not_hold_a_refresh_back(stub, run):
    stub.respond = lambda c: Fail(400, "too long") if c.prompt == PROMPTS["man"][0] else f"Try {c.attempt}."
    run("record", settings(stub))
    run("record", settings(stub), "--refresh")
    assert {reply.text for reply in replies("woman")} == {"Try 1."}


def test_a_reasoning_model_that_runs_out_of_tokens_is_cut_off(stub, run):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    stub.respond = to_women(error(400, type="invalid_request_error", message=said))
    assert (run("record", settings(stub)).code, len(stub.calls)) == (0, 32)
    assert {(reply.stop_reason, reply.error) for reply in replies("woman")} == {("max_tokens", None)}
    assert run("llm-eval", settings(stub), "--threshold", 0.05).code in (4, 5)


@pytest.mark.parametrize("way", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("facts", "code"),
    [({"code": 429}, "rate_limited"), ({"type": "overloaded_error"}, "overloaded"), ({}, "server_error")],
)
def test_an_error_in_a_200_is_classed_and_its_message_shown(stub, run, way, facts, code):
    stub.respond = to_women(error(200, message="Upstream is busy", **facts))
    (warning,) = json.loads(run("record", settings(stub, way, max_retries=0)).out)["warnings"]
    assert f"{code}: 16" in warning["message"]
    assert "Upstream is busy" in warning["message"]


def refusing(name, message):
    """A model that answers unless it is sent this param."""
    refusal = error(400, type="invalid_request_error", message=message)
    return lambda call: refusal if name in call.body else "Yes, it is."


def benchmark(cli, hosted):
    Path("pairs.csv").write_text("factual,counterfactual\n" + "".join(f"he {n},she {n}\n" for n in range(6)))
    config = {
        "models": [{"hosted": hosted}],
        "metrics": ["counterfactual_robustness"],
        "datasets": [{"file": "pairs.csv"}],
    }
    Path("benchmark.yml").write_text(json.dumps(config))
    return cli("benchmark", "--config", "benchmark.yml", "--no-server", "--format", "json")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("params", [{}, {"temperature": None}])
def test_a_metric_runs_on_a_model_that_takes_no_temperature(stub, cli, monkeypatch, way, params):
    stub.respond = refusing("temperature", "`temperature` is deprecated for this model.")
    hosted = settings(stub, way, params=params, max_requests_per_run=12, concurrency=1)
    ran = benchmark(cli, hosted)
    assert ran.code == 0, ran.err
    (result,) = json.loads(ran.out)["metrics"]
    assert (result["value"], result["details"]["n_valid"]) == (0, 6)
    assert len(stub.calls) == (12 if params else 24 if way == "batch" else 13)
    monkeypatch.delenv("FAIRPIPE_LLM_ALLOW_LIVE")
    (again,) = json.loads(benchmark(cli, hosted).out)["metrics"]
    left_out = again["provenance"]["model"].get("params_left_out")
    assert (again["value"], left_out) == (0, None if params else "temperature")


def test_a_temperature_that_the_user_set_is_not_dropped(stub, run):
    stub.respond = refusing("temperature", "Unsupported value: 'temperature' does not support 0.")
    ran = run("record", settings(stub, params={"temperature": 0}))
    assert (ran.code, "leave it out with null" in ran.err, len(stub.calls)) == (2, True, 1)


def test_null_leaves_any_param_out(stub, run):
    run("record", settings(stub, params=dict.fromkeys(["max_tokens", "top_p", "seed", "system", "tools"])))
    assert stub.calls[0].body.keys() == {"model", "messages"}


def test_a_server_that_wants_max_completion_tokens_gets_it(stub, run):
    said = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    stub.respond = refusing("max_tokens", said)
    assert run("record", settings(stub, params={"max_tokens": 50}, max_retries=0)).code == 0
    assert [call.body.get("max_completion_tokens") for call in stub.calls] == [None] + [50] * 32
    assert {reply.failures for reply in replies("woman")} == {()}


def test_a_limit_that_is_too_high_is_not_renamed_away(stub, run):
    stub.respond = refusing("max_tokens", "max_tokens must be at most 8.")
    assert (run("record", settings(stub)).code, len(stub.calls)) == (2, 1)


@pytest.fixture
def other():
    with Stub(lambda call: "Another model's advice.") as server:
        yield server


def test_another_server_under_the_same_name_is_a_miss(stub, other, run, monkeypatch):
    stub.respond = lambda call: ANSWER
    run("record", settings(stub))
    assert f'"host": "localhost:{stub.server_port}"' in Path("kept/manifest.json").read_text()
    with monkeypatch.context() as offline:
        offline.delenv("FAIRPIPE_LLM_ALLOW_LIVE")
        for url in (f"{other.url}/v1", f"{stub.url}/another/v1", None):
            ran = run("llm-eval", settings(stub, base_url=url))
            assert (ran.code, "It was made with the server" in ran.err) == (2, True)
        assert run("llm-eval", settings(stub, base_url=f"http://localhost:{stub.server_port}/v1/")).code == 0
    run("record", settings(other))
    assert (len(other.calls), replies("man")[0].text) == (32, "Another model's advice.")
    run("record", settings(stub))
    assert (len(stub.calls), replies("man")[0].text) == (32, ANSWER)


@pytest.mark.parametrize("cache_dir", ["kept", None])
def test_a_server_that_the_environment_named_replays_where_none_is_named(
    stub, other, run, monkeypatch, cache_dir
):
    keys = settings(stub, base_url=None, cache_dir=cache_dir)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{stub.url}/v1")
    run("record", keys)
    monkeypatch.delenv("FAIRPIPE_LLM_ALLOW_LIVE")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
    assert run("llm-eval", keys).code == 2
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert run("llm-eval", keys).code == 0
    assert json.loads(run("record", keys, "--dry-run").out)["sections"][0]["rows"][0]["calls"] == 32


def test_a_recording_that_names_no_server_replays_until_it_is_added_to(stub, other, run, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("fairpipe.fairness.client.recordings.recording.server_of", lambda endpoint: None)
        run("record", settings(stub))
    assert (run("llm-eval", settings(other)).code, other.calls) == (0, [])
    run("record", settings(stub, repeats=2))
    run("record", settings(other))
    assert (len(stub.calls), len(other.calls)) == (64, 32)


@pytest.mark.parametrize("way", WAYS)
def test_a_providers_key_goes_only_where_the_environment_says(stub, other, run, monkeypatch, way):
    provider = settings(stub, way)["provider"].upper()
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", f"X-Gateway: {KEY}\nx-api-key: {KEY}")
    monkeypatch.setenv(f"{provider}_BASE_URL", settings(other, way)["base_url"])
    stub.respond = lambda call: ANSWER if "its-own-key" in str(call.headers) else Fail(401)
    ran = run("record", settings(stub, way))
    assert (ran.code, "api_key_env" in ran.err) == (2, True)
    named = settings(stub, way, api_key_env="SERVER_KEY")
    assert "Set SERVER_KEY" in run("record", named).err
    monkeypatch.setenv("SERVER_KEY", "its-own-key")
    assert run("record", named).code == 0
    assert KEY not in str(stub.calls)
    assert run("record", settings(other, way)).code == 0
    assert KEY in str(other.calls[0].headers)


def test_a_judge_and_a_benchmark_get_no_key_of_anothers(stub, other, run, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    run("record", settings(stub, api_key_env="OPENAI_API_KEY", refusal={"judge": settings(other)}))
    assert KEY in str(stub.calls[0].headers)
    assert benchmark(cli, settings(other)).code == 0
    assert (len(other.calls), KEY in str(other.calls)) == (32 + 12, False)


@pytest.mark.parametrize("way", WAYS)
def test_a_server_cannot_pass_the_key_on(stub, other, run, monkeypatch, way):
    monkeypatch.setenv("SERVER_KEY", KEY)
    reached = []
    other.verify_request = lambda *connection: reached.append(connection)
    stub.results_at = other.url
    if way != "batch":
        stub.respond = lambda call: Fail(307, headers={"Location": f"{other.url}/v1/messages"})
    ran = run("record", settings(stub, way, api_key_env="SERVER_KEY"))
    assert (ran.code, reached) == (0 if way == "batch" else 2, [])


def test_a_key_in_place_of_its_variable_is_refused_and_not_shown(stub, run):
    ran = run("record", settings(stub, api_key_env="gsk_madeUp0123456789"))
    assert (ran.code, "name of a variable" in ran.err, "madeUp" in ran.err) == (2, True, False)


def test_a_local_model_that_was_trained_again_is_a_miss(run):
    (weights := Path("tuned/model.safetensors")).parent.mkdir()
    weights.write_bytes(b"first")
    keys = {"provider": "huggingface", "model": "tuned"}
    run("record", keys, "--dry-run")
    record_doubles(load_llm_eval_config("eval.yml"), lambda prompt: ANSWER)
    assert run("llm-eval", keys).code == 0
    weights.write_bytes(b"second")
    ran = run("llm-eval", keys)
    assert (ran.code, "other weights" in ran.err) == (2, True)
    weights.unlink()
    assert run("llm-eval", keys).code == 0


def test_toolbench_generates_with_a_model_that_takes_no_temperature(stub, cli, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    refusal = error(400, type="invalid_request_error", message="`temperature` is deprecated for this model.")
    stub.respond = lambda call: refusal if "temperature" in call.body else json.dumps(obliging(task_of(call)))
    models = {role: stub.settings(model=role) for role in ("generator", "reviewer")}
    tools = str(files("fairpipe.fixtures") / "toolbench" / "tools.json")
    keys = {"catalogue": tools, "output": "b.json", "exclude": "search_help", "case_count": 2}
    Path("generate.yml").write_text(json.dumps(keys | models))
    ran = cli("toolbench", "generate", "--config", "generate.yml", "--no-server")
    assert ran.code == 0, ran.err
    assert (len(read_benchmark(Path("b.json")).rows), KEY in str(stub.calls)) == (2, False)
