"""A loopback stand-in for Anthropic's and OpenAI's APIs. Its replies are test doubles, never a model's.

    with Stub(lambda call: "Yes." if "loan" in call.prompt else Fail(429)) as stub:
        record(stub.endpoint("anthropic", cache_dir=tmp_path), requests)

`respond` returns text, a `Say`, a `Fail`, or `DROP` to hang up. It runs in the server's thread and may block.
"""

import json
import sys
import threading
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()
EXPIRED = object()
"""In a batch: the request was not reached in time."""
SERVERS = set()
"""The addresses of the loopback servers that tests have started. Only these may be called."""

_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 529: "overloaded_error"}
_FINISH_REASONS = {
    "end_turn": "stop",
    "max_tokens": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}


@dataclass
class Call:
    prompt: str
    attempt: int
    """How often this prompt was asked before."""
    body: dict
    headers: dict


@dataclass
class Say:
    text: str = ""
    stop_reason: str = "end_turn"
    tool_calls: list = field(default_factory=list)
    """Pairs of a name and its arguments."""


@dataclass
class Fail:
    status: int
    message: str = "the stub says no"
    headers: dict = field(default_factory=dict)
    body: bytes | dict | None = None
    """Sent as it is, in place of the usual error."""

    def json(self):
        if isinstance(self.body, dict):
            return self.body
        kind = _ERROR_TYPES.get(self.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": self.message}}


def echo(call):
    return f"reply {call.attempt} to {call.prompt}"


class Stub(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, respond=echo):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        """Every request for a reply, those in batches too."""
        self.batches = {}
        self.batches_end = True
        self.results_at = self.url
        """The server that a batch names for its results."""
        self.on_batch = lambda: None
        """Runs when a batch has been accepted, before its id is sent. It may return `DROP`."""
        self.polled = threading.Event()
        self.closing = threading.Event()
        """Wait on this to leave a call unanswered."""
        self._asked = Counter()
        self._lock = threading.Lock()

    def __enter__(self):
        SERVERS.add(self.url)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        SERVERS.discard(self.url)
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # clients are killed and time out on purpose
            super().handle_error(request, address)

    def settings(self, provider="anthropic", **more):
        """The keys of a config that points here."""
        url = self.url + ("/v1" if provider == "openai" else "")
        return {"provider": provider, "model": "stub", "base_url": url, **more}

    def endpoint(self, provider="anthropic", **more):
        from fairpipe.fairness.client.endpoint import Endpoint

        return Endpoint(**self.settings(provider, **more))

    def answer(self, body, headers):
        prompt = body["messages"][-1]["content"]
        with self._lock:
            call = Call(prompt, self._asked[prompt], body, headers)
            self._asked[prompt] += 1
            self.calls.append(call)
        answer = self.respond(call)
        return Say(answer) if isinstance(answer, str) else answer

    def batch(self, batch_id):
        created, results = self.batches[batch_id]
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        counts |= Counter(line["result"]["type"] if self.batches_end else "processing" for line in results)
        return {
            "id": batch_id,
            "type": "message_batch",
            "created_at": created,
            "processing_status": "ended" if self.batches_end else "in_progress",
            "request_counts": counts,
            "results_url": f"{self.results_at}/v1/messages/batches/{batch_id}/results"
            if self.batches_end
            else None,
        }


def _message(say, body):
    content = [{"type": "text", "text": say.text}] if say.text else []
    content += [{"type": "tool_use", "id": "t", "name": name, "input": args} for name, args in say.tool_calls]
    return {
        "id": "msg",
        "type": "message",
        "role": "assistant",
        "model": f"{body['model']}-001",
        "content": content,
        "stop_reason": say.stop_reason,
        "usage": {"input_tokens": 7, "output_tokens": 3},
    }


def _completion(say, body):
    message = {"role": "assistant", "content": say.text or None}
    if say.tool_calls:
        texts = [(name, args if isinstance(args, str) else json.dumps(args)) for name, args in say.tool_calls]
        message["tool_calls"] = [
            {"id": "t", "type": "function", "function": {"name": name, "arguments": text}}
            for name, text in texts
        ]
    return {
        "model": f"{body['model']}-001",
        "choices": [{"index": 0, "message": message, "finish_reason": _FINISH_REASONS[say.stop_reason]}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 3},
    }


def _result(answer, body):
    if answer is EXPIRED:
        return {"type": "expired"}
    if isinstance(answer, Fail):
        return {"type": "errored", "error": answer.json()}
    return {"type": "succeeded", "message": _message(answer, body)}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        stub, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        shape = {"/v1/messages": _message, "/v1/chat/completions": _completion}.get(self.path)
        if shape:
            answer = stub.answer(body, headers)
            self.send(shape(answer, body) if isinstance(answer, Say) else answer)
        elif self.path == "/v1/messages/batches":
            results = [
                {
                    "custom_id": r["custom_id"],
                    "result": _result(stub.answer(r["params"], headers), r["params"]),
                }
                for r in body["requests"]
            ]
            batch_id = f"msgbatch_{len(stub.batches)}"
            stub.batches[batch_id] = datetime.now(UTC).isoformat(), results[::-1]
            self.send(stub.on_batch() or stub.batch(batch_id))
        else:
            self.send(Fail(404, "no such route"))

    def do_GET(self):
        stub = self.server
        match self.path.partition("?")[0].removeprefix("/v1/messages/").split("/"):
            case ["batches"]:
                self.send({"data": [stub.batch(name) for name in reversed(stub.batches)], "has_more": False})
            case ["batches", name] if name in stub.batches:
                self.send(stub.batch(name))
                stub.polled.set()
            case ["batches", name, "results"]:
                self.send("".join(json.dumps(line) + "\n" for line in stub.batches[name][1]).encode())
            case _:
                self.send(Fail(404, "no such route"))

    def send(self, answer):
        if answer is DROP:
            self.close_connection = True
            return
        status, headers = 200, {}
        if isinstance(answer, Fail):
            status, headers, answer = answer.status, answer.headers, answer.body or answer.json()
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
