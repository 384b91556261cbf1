"""Any server that speaks OpenAI's chat completions."""

import json
from typing import Any
from urllib.parse import urlsplit

from fairpipe.fairness.llm.endpoint import Endpoint
from fairpipe.fairness.llm.providers import max_tokens
from fairpipe.fairness.llm.providers.conversation import conversation, openai_tools
from fairpipe.fairness.llm.providers.failures import Failure, from_status
from fairpipe.fairness.llm.providers.remote import Remote
from fairpipe.fairness.llm.replies import Reply, Request

_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}


class OpenAI(Remote):
    key_variables = ("OPENAI_API_KEY",)

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.params: dict[str, Any] = {"model": endpoint.model, **endpoint.params}
        # OpenAI's newer models refuse the old name, and some other servers ignore the new one.
        renamed = urlsplit(self.url).hostname == "api.openai.com" or "max_completion_tokens" in self.params
        self.params.pop("max_tokens", None)
        self.params["max_completion_tokens" if renamed else "max_tokens"] = max_tokens(endpoint)

    def send(self, request: Request) -> Any:
        call = conversation(self.params, request)
        system = [{"role": "system", "content": call.system}] if call.system else []
        body = {**call.params, "messages": [*system, *call.messages]}
        if "max_tokens" in body and "max_completion_tokens" in body:  # the request has a limit of its own
            body["max_completion_tokens"] = body.pop("max_tokens")
        if call.tools:
            body["tools"] = openai_tools(call.tools)
        if call.json_schema:
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": call.json_schema},
            }
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        response = self.http.post(f"{self.url}/chat/completions", json=body, headers=headers)
        if not response.is_success:
            raise from_status(response.status_code, response.text, response.headers.get("retry-after"))
        try:
            return response.json()
        except ValueError:
            raise Failure("malformed_response") from None

    def read(self, body: Any) -> Reply:
        choice, usage = body["choices"][0], body.get("usage") or {}
        message, finish = choice["message"], choice.get("finish_reason")
        if finish == "error":  # gateways report a failure upstream so, with status 200
            raise Failure("server_error")
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        calls = tuple(_tool_call(call["function"]) for call in message.get("tool_calls") or ())
        if not calls and message.get("function_call"):  # the older form, which some servers keep
            calls, finish = (_tool_call(message["function_call"]),), "tool_calls"
        if message.get("refusal"):
            finish = "refusal"
        elif calls and finish == "stop":
            finish = "tool_calls"
        stop_reason = _STOP_REASONS.get(finish, finish)
        counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
        return Reply(text, calls, stop_reason, *counts, top_logprobs=_likeliest(choice))


def _likeliest(choice: dict[str, Any]) -> tuple[tuple[str, float], ...]:
    tokens = (choice.get("logprobs") or {}).get("content") or [{}]
    return tuple((str(one["token"]), float(one["logprob"])) for one in tokens[0].get("top_logprobs") or ())


def _tool_call(function: dict[str, Any]) -> dict[str, Any]:
    """Arguments that are not JSON stay the text that the model wrote."""
    arguments: Any = function.get("arguments") or {}
    try:
        return {"name": function["name"], "arguments": json.loads(arguments)}
    except (ValueError, TypeError):
        return {"name": function["name"], "arguments": arguments}
