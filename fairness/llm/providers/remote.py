"""What the HTTP providers share: keys, concurrency, retries and the budget."""

import json
import logging
import math
import os
import re
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import httpx2

from fairpipe.fairness.errors import ConfigError, FairpipeError, listed
from fairpipe.fairness.llm.endpoint import Endpoint
from fairpipe.fairness.llm.journal import Journal
from fairpipe.fairness.llm.providers import Advance, base_url, is_loopback
from fairpipe.fairness.llm.providers.conversation import tool_definitions
from fairpipe.fairness.llm.providers.failures import Failure
from fairpipe.fairness.llm.recording_table import Entry
from fairpipe.fairness.llm.replies import Reply, Request

log = logging.getLogger("fairpipe")
_T = TypeVar("_T")

_SHORTEST_KEY = 12
"""Anything shorter is a placeholder such as `EMPTY`, and a word that a reply may well hold."""
_SERVER_GONE = 20
"""After this many requests in a row could not connect, the rest get one try each until one does."""


class Remote(ABC):
    """A model behind HTTP. Threads make the calls, so a caller's event loop is of no concern."""

    key_variables: ClassVar[tuple[str, ...]]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.url = endpoint, base_url(endpoint)
        _check(endpoint, self.url)
        self.key_variable = next(
            (name for name in self.key_variables if os.environ.get(name, "").strip()), self.key_variables[0]
        )
        self.key = os.environ.get(self.key_variable, "").strip()
        if not (self.key or is_loopback(self.url)):
            raise ConfigError(
                f"calling {endpoint.model} needs a key. Set {self.key_variable} in the environment, "
                "to any word if the server checks none."
            )
        if not re.fullmatch(r"[!#-\[\]-~]*", self.key):
            raise ConfigError(
                f"{self.key_variable} holds a space, a quote or an odd character. Set it again."
            )
        self.http = httpx2.Client(
            timeout=endpoint.timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=endpoint.concurrency),
            trust_env=not is_loopback(self.url),  # a proxy cannot reach this machine's loopback
        )
        self.stop = threading.Event()
        self.calls = 0
        self._spare_calls = (
            math.inf if endpoint.max_requests_per_run is None else endpoint.max_requests_per_run
        )
        self._unreachable = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        self._cleanup.callback(self.http.close)
        # These log each request, and when debugging the server's headers, which could echo the key.
        for logger in map(logging.getLogger, ("anthropic", "httpx2", "httpcore2")):
            self._cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    @abstractmethod
    def send(self, request: Request) -> Any:
        """Make one call and return its JSON, or raise a `Failure`."""

    @abstractmethod
    def read(self, body: Any) -> Reply:
        """The reply in that JSON."""

    def answer(self, requests: Sequence[Request], journal: Journal, advance: Advance) -> int:
        if self.endpoint.max_requests_per_run is not None:
            # Every request is owed its first try, so retries get only what the budget has beyond that.
            self._spare_calls = self.endpoint.max_requests_per_run - self.calls - len(requests)
        waiting, errors = deque(requests), list[BaseException]()

        def work(done: threading.Event) -> None:
            try:
                while not self.stop.is_set() and (request := take()):
                    if entry := self._call(request):
                        journal.add(request, entry)
                        advance(1)
            except BaseException as error:
                errors.append(error)
                self.stop.set()
            finally:
                done.set()

        def take() -> Request | None:
            with self._lock:
                return waiting.popleft() if waiting else None

        def wait() -> None:
            # Not Thread.join, which takes a running thread for dead once it has been interrupted.
            for done in workers:
                while not done.wait(0.2):  # wakes to notice a signal that another thread took
                    pass

        workers: list[threading.Event] = []
        try:
            for _ in range(min(self.endpoint.concurrency, len(requests))):
                done = threading.Event()
                threading.Thread(target=work, args=(done,), daemon=True).start()
                workers.append(done)
            wait()
        except KeyboardInterrupt:
            self.stop.set()
            log.warning("Waiting for the calls under way, which are paid for. Ctrl-C again abandons them.")
            raise
        finally:
            self.stop.set()
            wait()
        if errors:
            raise errors[0]
        return self.calls

    def ask(self, request: Request) -> Entry | None:
        with self._lock:
            if self._spare_calls <= 0:
                return None
            self._spare_calls -= 1
        return self._call(request)

    def _call(self, request: Request) -> Entry | None:
        def attempt() -> Entry:
            with self._lock:
                self.calls += 1
            return self.entry(self.send(request))

        outcome = self.retrying(attempt, may_retry=self._spend_retry)
        with self._lock:
            lost = isinstance(outcome, Failure) and outcome.code == "connection"
            self._unreachable = self._unreachable + 1 if lost else 0
        if not isinstance(outcome, Failure):
            return outcome
        if outcome.fatal:
            raise self.explain(outcome)
        return None if self.stop.is_set() else Entry(Reply(error=outcome.code))

    def _spend_retry(self) -> bool:
        with self._lock:
            allowed = self._spare_calls > 0 and self._unreachable < _SERVER_GONE
            self._spare_calls -= allowed
            return allowed

    def retrying(
        self, action: Callable[[], _T], may_retry: Callable[[], bool] = lambda: True
    ) -> _T | Failure:
        """The action's result or its last failure, which is returned so that no traceback chains to it."""
        attempt = 0
        while True:
            try:
                return action()
            except Failure as error:
                failure = error
            except httpx2.RequestError as error:
                failure = Failure("timeout" if isinstance(error, httpx2.TimeoutException) else "connection")
            hopeless = failure.fatal or failure.code == "prompt_rejected"
            if hopeless or attempt == self.endpoint.max_retries or not may_retry():
                return failure
            if self.stop.wait(failure.wait(attempt)):
                return failure
            attempt += 1

    def entry(self, body: Any) -> Entry:
        """What is kept of a response."""
        try:
            body = self._clean(body)
            reply, model = self.read(body), body.get("model")
            counts = (reply.input_tokens, reply.output_tokens)
            if (
                isinstance(reply.text, str)
                and isinstance(reply.stop_reason, str | None)
                and all(n is None or (type(n) is int and 0 <= n < 2**63) for n in counts)
            ):
                # A local server names its model by a path, which is no use elsewhere.
                served_by = re.sub(r"^(/|\w:\\).*[/\\]", "", model) if model else None
                return Entry(replace(reply, served_by=served_by))
        except (LookupError, TypeError, AttributeError, ValueError):
            pass
        raise Failure("malformed_response")

    def _clean(self, value: Any) -> Any:
        """JSON without the key, and without lone surrogates, which no file could hold."""
        if isinstance(value, dict):
            return {self._clean(key): self._clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._clean(item) for item in value]
        if isinstance(value, str):
            value = value.encode(errors="replace").decode()
            return value.replace(self.key, "[key]") if len(self.key) >= _SHORTEST_KEY else value
        return value

    def explain(self, failure: Failure) -> FairpipeError:
        """The error for a failure that ends the run."""
        status, _, said = failure.detail.partition(": ")
        try:
            error = json.loads(said)
            error = error.get("error", error)
            said = str(error["message"] if isinstance(error, dict) else error)
        except (ValueError, KeyError, AttributeError):
            said = said.replace("\\/", "/")
        if self.key:
            said = said.replace(self.key, "[key]")
        said = re.sub(r"\bsk-[\w*.-]+", "[key]", said)  # servers also quote a key's two ends
        said = "".join(filter(str.isprintable, " ".join(said.split())))[:300]
        remedy = {
            "auth": f"Check {self.key_variable}, and that it may use this model.",
            "quota": "Check the account's credit and limits.",
            "not_found": "Check 'model' and 'base_url', which ends in /v1 for openai but not for anthropic.",
            "bad_request": "Check 'model' and 'params'.",
        }.get(failure.code, "Record again to resume.")
        cause = f"{status}: {said}" if said else status or failure.code
        return FairpipeError(f"the call to {self.endpoint.model} failed ({cause}).\n{remedy}")


def _check(endpoint: Endpoint, url: str) -> None:
    if fixed := endpoint.params.keys() & {"model", "messages", "stream", "n"}:
        raise ConfigError(f"'params' cannot set {listed(sorted(fixed))}, which fairpipe decides. Remove it.")
    if tools := endpoint.params.get("tools"):
        tool_definitions(tools)
    with suppress(httpx2.InvalidURL):
        if (address := httpx2.URL(url)).scheme in ("http", "https") and address.host:
            return
    given = "'base_url'" if endpoint.base_url else f"{endpoint.provider.upper()}_BASE_URL"
    raise ConfigError(f"{given} is not a valid address. Write it like http://localhost:8080.")
