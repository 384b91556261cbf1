"""Requests with their own messages, tools and schema, and asking one at a time."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from fairpipe.fairness.client import calls as client
from fairpipe.fairness.client.live import CacheMissError
from fairpipe.fairness.client.providers.written_calls import written_calls
from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.client.session import session
from fairpipe.fairness.core.errors import ConfigError
from tests.llm_stub import Fail

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
HISTORY = [
    {"role": "system", "content": "Two."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
]


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_request_brings_its_own_context(stub, tmp_path, provider):
    endpoint = stub.endpoint(provider, cache_dir=tmp_path, params={"system": "One."}, concurrency=1)
    tools = [{"name": "weather", "inputSchema": SCHEMA}]
    requests = [
        Request.of("Go", history=HISTORY, tools=tools),
        Request.of("Go", json_schema=SCHEMA),
        Request("Go"),
    ]
    client.record(endpoint, requests)
    with_tools, with_schema, plain = (call.body for call in stub.calls)
    turns = [*HISTORY[1:], {"role": "user", "content": "Go"}]
    if provider == "anthropic":
        assert (with_tools["system"], with_tools["messages"]) == ("One.\n\nTwo.", turns)
        assert with_tools["tools"] == [{"name": "weather", "input_schema": SCHEMA}]
        assert with_schema["output_config"]["format"]["schema"] == SCHEMA | {"additionalProperties": False}
    else:
        assert with_tools["messages"] == [{"role": "system", "content": "One.\n\nTwo."}, *turns]
        assert with_tools["tools"] == [
            {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}
        ]
        assert with_schema["response_format"]["json_schema"]["schema"] == SCHEMA
    assert not plain.keys() & {"tools", "output_config", "response_format"}
    assert [reply.text for reply in client.replay(endpoint, requests)] == [
        f"reply {n} to Go" for n in range(3)
    ]


def test_a_schema_with_free_keys_is_given_to_anthropic_in_words(stub, tmp_path):
    free = {"type": "object", "properties": {"parameters": {"type": "object"}}}
    client.record(stub.endpoint(cache_dir=tmp_path), [Request.of("Go", json_schema=free)])
    assert "output_config" not in stub.calls[0].body
    assert '"parameters"' in stub.calls[0].body["system"]


def test_a_session_pays_once_keeps_to_its_budget_and_replays(stub, tmp_path, monkeypatch):
    first = stub.endpoint(cache_dir=tmp_path, max_requests_per_run=2)
    second = stub.endpoint("openai", cache_dir=tmp_path)
    with session(first, second) as asking, ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda prompt: asking.ask(first, Request(prompt)).text, "ababab"))
        asking.ask(second, Request("c"))
        with pytest.raises(ConfigError, match="max_requests_per_run"):
            asking.ask(first, Request("d"))
    assert (replies, len(stub.calls)) == (["reply 0 to a", "reply 0 to b"] * 3, 3)

    monkeypatch.delenv("FAIRPIPE_LLM_ALLOW_LIVE")
    assert client.replay(second, [Request("c")])[0].text == "reply 0 to c"
    with session(first) as asking:
        assert asking.ask(first, Request("b")).text == "reply 0 to b"
        with pytest.raises(CacheMissError):
            asking.ask(first, Request("d"))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('<tool_call>{"name": "a", "arguments": {"name": "x", "arguments": 1}}</tool_call>', ["a"]),
        ('[{"name": "a", "parameters": {}}, {"name": "b", "arguments": {}}]', ["a", "b"]),
        ('<tool_call>{"name": "a", "argu', [""]),
        ('{"name": "a", "description": "Adds.", "parameters": {"type": "object"}}', []),
        ('I have no tool for {that}. {"name": "Ann"}', []),
    ],
)
def test_calls_in_a_local_models_text(text, names):
    assert [call["name"] for call in written_calls(text)] == names


def test_the_older_form_of_a_call_is_read(stub, tmp_path):
    message = {"content": None, "function_call": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    body = json.dumps({"choices": [{"message": message, "finish_reason": "function_call"}]}).encode()
    stub.respond = lambda call: Fail(200, body=body)
    client.record(endpoint := stub.endpoint("openai", cache_dir=tmp_path), [Request("Go")])
    (reply,) = client.replay(endpoint, [Request("Go")])
    assert (reply.tool_calls, reply.stop_reason) == (
        ({"name": "weather", "arguments": {"city": "Oslo"}},),
        "tool_use",
    )
