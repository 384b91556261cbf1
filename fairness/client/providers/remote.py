"""What the HTTP providers share: concurrency, retries, the budget, and params that a model refuses."""

import logging
import math
import re
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeVar

import httpx2

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.providers import Advance
from fairpipe.fairness.client.providers.address import base_url, invalid_address
from fairpipe.fairness.client.providers.conversation import Conversation, conversation, tool_definitions
from fairpipe.fairness.client.providers.failures import STOP_REASONS, Failure, from_error
from fairpipe.fairness.client.providers.keys import key_for
from fairpipe.fairness.client.providers.messages import cause, explained
from fairpipe.fairness.client.recordings.journal import Journal
from fairpipe.fairness.client.recordings.table import Entry
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError, FairpipeError, listed
from fairpipe.fairness.core.http import http_client, is_loopback

log = logging.getLogger("fairpipe")
_T = TypeVar("_T")

_SAMPLING = ("temperature", "top_p")
"""What fairpipe sends unasked, and some models refuse."""
_SERVER_GONE = 20
"""After this many requests in a row could not connect, the rest get one try each until one does."""


class Remote(ABC):
    """A model behind HTTP. Threads make the calls, so a caller's event loop is of no concern."""

    key_variables: ClassVar[tuple[str, ...]]
    params: dict[str, Any]

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.url = endpoint, base_url(endpoint)
        _check(endpoint)
        self.key = key_for(endpoint, self.key_variables)
        self.http = http_client(
            endpoint.timeout, proxy=not is_loopback(self.url), keep_alive=endpoint.concurrency
        )
        self.stop = threading.Event()
        self.calls = 0
        self._spare_calls = (
            math.inf if endpoint.max_requests_per_run is None else endpoint.max_requests_per_run
        )
        self.refused: frozenset[str] = frozenset()
        """The params of ours that the model turned out not to take."""
        self.said: dict[str, str] = {}
        self._unreachable = 0
        self._answered = False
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

    def conversation(self, request: Request) -> Conversation:
        """The parts of one call, without the sampling params that the model has refused."""
        call = conversation(self.params, request)
        for name in self.refused.intersection(_SAMPLING):
            if call.params.get(name, 0) <= 1:  # more than that was somebody's choice, and may be out of range
                call.params.pop(name, None)
        return call

    def learn(self, request: Request, failure: Failure) -> None:
        """Note the params that a server's complaint names, unless the user set them."""
        names = self.refusals(failure.detail) if failure.code == "bad_request" else set()
        names &= conversation(self.params, request).params.keys()
        with self._lock:
            self.refused |= names

    def refusals(self, said: str) -> set[str]:
        return {name for name in _SAMPLING if name in said.lower() and not self.endpoint.sets(name)}

    def answer(self, requests: Sequence[Request], journal: Journal, advance: Advance) -> int:
        if self.endpoint.max_requests_per_run is not None:
            # Every request is owed its first try, so retries get only what the budget has beyond that.
            self._spare_calls = self.endpoint.max_requests_per_run - self.calls - len(requests)
        waiting, errors = deque(requests), list[BaseException]()

        def work(done: threading.Event) -> None:
            try:
                while not self.stop.is_set() and (request := take()):
                    entry, error = self._call(request)
                    # After other answers, this may be a filter in words that we do not know. Its try counts.
                    if not error or (self._answered and entry.reply.error in ("bad_request", "auth")):
                        journal.add(request, entry)
                    if error:
                        raise error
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
        entry, error = self._call(request)
        if error:
            raise error
        return entry

    def _call(self, request: Request) -> tuple[Entry, FairpipeError | None]:
        """The outcome of all tries, and the error if that must end the run."""
        failures: list[Failure] = []
        outcome = self.retrying(lambda: self._try(request), self._spend_retry, failures)
        with self._lock:
            lost = isinstance(outcome, Failure) and outcome.code == "connection"
            self._unreachable = self._unreachable + 1 if lost else 0
        entry = self.kept(outcome) if isinstance(outcome, Failure) else outcome
        self._answered |= entry.reply.error is None
        codes = tuple(failure.code for failure in failures if failure.code not in STOP_REASONS)
        error = self.explain(outcome) if isinstance(outcome, Failure) and outcome.fatal else None
        return replace(entry, reply=replace(entry.reply, failures=codes)), error

    def _try(self, request: Request) -> Entry:
        """A call refused for a param of ours reaches no model, so it is sent again and counts once."""
        with self._lock:
            self.calls += 1
        while True:
            refused = self.refused
            try:
                return self.entry(self.send(request))
            except Failure as failure:
                self.learn(request, failure)
                if failure.code != "bad_request" or self.refused == refused:
                    raise

    def kept(self, failure: Failure) -> Entry:
        """What stands for a call that gave no reply."""
        if failure.detail:
            self.said.setdefault(failure.code, cause(failure, self.key))
        if stop_reason := STOP_REASONS.get(failure.code):
            return Entry(Reply(stop_reason=stop_reason))
        return Entry(Reply(error=failure.code))

    def _spend_retry(self) -> bool:
        with self._lock:
            allowed = self._spare_calls > 0 and self._unreachable < _SERVER_GONE
            self._spare_calls -= allowed
            return allowed

    def retrying(
        self,
        action: Callable[[], _T],
        may_retry: Callable[[], bool] = lambda: True,
        failures: list[Failure] | None = None,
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
            if failures is not None:
                failures.append(failure)
            if not failure.passing or attempt == self.endpoint.max_retries or not may_retry():
                return failure
            if self.stop.wait(failure.wait(attempt)):
                return failure
            attempt += 1

    def entry(self, body: Any) -> Entry:
        """What is kept of a response."""
        try:
            body = self._clean(body)
            if body.get("error"):
                raise from_error(body["error"])
            reply, model = self.read(body), body.get("model")
            counts = (reply.input_tokens, reply.output_tokens)
            if (
                isinstance(reply.text, str)
                and isinstance(reply.stop_reason, str | None)
                and all(n is None or (type(n) is int and 0 <= n < 2**63) for n in counts)
            ):
                # A local server names its model by a path, which is no use elsewhere.
                served_by = re.sub(r"^(/|\w:\\).*[/\\]", "", model) if model else None
                left_out = tuple(name for name in _SAMPLING if name in self.refused)
                return Entry(replace(reply, served_by=served_by), left_out=left_out)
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
            return self.key.hidden_in_reply(value.encode(errors="replace").decode())
        return value

    def explain(self, failure: Failure) -> FairpipeError:
        return explained(failure, self.endpoint, self.key)


def _check(endpoint: Endpoint) -> None:
    if fixed := endpoint.params.keys() & {"model", "messages", "stream", "n"}:
        raise ConfigError(f"'params' cannot set {listed(sorted(fixed))}, which fairpipe decides. Remove it.")
    if tools := endpoint.params.get("tools"):
        tool_definitions(tools)
    with suppress(httpx2.InvalidURL):
        if (address := httpx2.URL(base_url(endpoint))).scheme in ("http", "https") and address.host:
            return
    raise invalid_address(endpoint)
