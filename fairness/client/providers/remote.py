"""What the HTTP providers share: concurrency, retries, the budget, and params that a model refuses."""

import logging
import math
import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import httpx2

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.providers import Advance, Provider
from fairpipe.fairness.client.providers.address import Address
from fairpipe.fairness.client.providers.conversation import Conversation, conversation, tool_definitions
from fairpipe.fairness.client.providers.failures import STOP_REASONS, Failure, from_error, from_status
from fairpipe.fairness.client.recordings.journal import Journal
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError, FairpipeError, listed
from fairpipe.fairness.core.http import http_client, is_loopback

log = logging.getLogger("fairpipe")
_T = TypeVar("_T")

_SAMPLING = ("temperature", "top_p")
"""What fairpipe sends unasked, and some models refuse."""
_TALKATIVE = ("anthropic", "httpx2", "httpcore2")
"""These log each request, and when debugging the server's headers, which could echo the key."""
_SERVER_GONE = 20
"""After this many requests in a row could not connect, the rest get one try each until one does."""


class Remote(Provider):
    """A model behind HTTP. Threads make the calls, so a caller's event loop is of no concern."""

    key_variables: ClassVar[tuple[str, ...]]

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self.address, budget = Address(endpoint), endpoint.max_requests_per_run
        _check(endpoint, self.address)
        self.key = self.address.key(self.key_variables)
        self.params = {"model": endpoint.model, **endpoint.params, "max_tokens": endpoint.reply_limit()}
        proxy = not is_loopback(self.address.url)
        self.http = http_client(endpoint.timeout, proxy=proxy, keep_alive=endpoint.concurrency)
        self.refused: frozenset[str] = frozenset()
        """The params of ours that the model turned out not to take."""
        self._calls, self._spare_calls = 0, math.inf if budget is None else budget
        self._unreachable, self._answered = 0, False
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._levels = {logger: logger.level for logger in map(logging.getLogger, _TALKATIVE)}
        for logger in self._levels:
            logger.setLevel(logging.WARNING)

    def close(self) -> None:
        for logger, level in self._levels.items():
            logger.setLevel(level)
        self.http.close()

    @abstractmethod
    def send(self, request: Request) -> Any:
        """Make one call and return its JSON, or raise a `Failure`."""

    @abstractmethod
    def read(self, body: Any) -> Reply:
        """The reply in that JSON."""

    def post(self, path: str, body: Mapping[str, Any], headers: Mapping[str, str]) -> Any:
        """The JSON that the server answers with at that path."""
        response = self.http.post(self.address.url + path, json=body, headers=headers)
        if not response.is_success:
            raise from_status(response.status_code, response.text, response.headers.get("retry-after"))
        try:
            return response.json()
        except ValueError:
            raise Failure("malformed_response") from None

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
        # Every request is owed its first try, so retries get only what the budget has beyond that.
        self._spare_calls -= len(requests)

        def work(request: Request) -> None:
            reply, error = self._call(request)
            # After other answers, this may be a filter in words that we do not know. Its try counts.
            if not error or (self._answered and reply.error in ("bad_request", "auth")):
                journal.add(request, reply)
            if error:
                raise error
            advance(1)

        _in_threads(work, requests, self.endpoint.concurrency, self._stop)
        return self._calls

    def ask(self, request: Request) -> Reply | None:
        with self._lock:
            if self._spare_calls <= 0:
                return None
            self._spare_calls -= 1
        reply, error = self._call(request)
        if error:
            raise error
        return reply

    def _call(self, request: Request) -> tuple[Reply, FairpipeError | None]:
        """The outcome of all tries, and the error if that must end the run."""
        failures: list[Failure] = []
        outcome = self.retrying(lambda: self._try(request), self._spend_retry, failures)
        with self._lock:
            lost = isinstance(outcome, Failure) and outcome.code == "connection"
            self._unreachable = self._unreachable + 1 if lost else 0
        reply = self.kept(outcome) if isinstance(outcome, Failure) else outcome
        self._answered |= reply.error is None
        codes = tuple(failure.code for failure in failures if failure.code not in STOP_REASONS)
        error = self.explain(outcome) if isinstance(outcome, Failure) and outcome.fatal else None
        return replace(reply, failures=codes), error

    def _try(self, request: Request) -> Reply:
        """A call refused for a param of ours reaches no model, so it is sent again and counts once."""
        with self._lock:
            self._calls += 1
        while True:
            refused = self.refused
            try:
                return self.checked(self.send(request))
            except Failure as failure:
                self.learn(request, failure)
                if failure.code != "bad_request" or self.refused == refused:
                    raise

    def kept(self, failure: Failure) -> Reply:
        """What stands for a call that gave no reply."""
        if failure.detail:
            self.said.setdefault(failure.code, failure.cause(self.key))
        stop_reason = STOP_REASONS.get(failure.code)
        return Reply(stop_reason=stop_reason) if stop_reason else Reply(error=failure.code)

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
            if self._stop.wait(failure.wait(attempt)):
                return failure
            attempt += 1

    def checked(self, body: Any) -> Reply:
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
                return replace(reply, served_by=served_by, left_out=left_out)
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
        """The error for a failure that ends the run."""
        endpoint = self.endpoint
        named = [name for name in endpoint.params if re.search(rf"\b{re.escape(name)}\b", failure.detail)]
        remedy = {
            "auth": self.key.remedy,
            "quota": "Check the account's credit and limits. The replies so far are kept.",
            "not_found": "Check 'model' and 'base_url', which ends in /v1 for openai but not for anthropic.",
            "bad_request": f"Change {listed(named)} in 'params', or leave it out with null."
            if named
            else "Check 'model' and 'params'.",
        }.get(failure.code, "Record again to resume.")
        return FairpipeError(f"the call to {endpoint.model} failed ({failure.cause(self.key)}).\n{remedy}")


def _check(endpoint: Endpoint, address: Address) -> None:
    if fixed := endpoint.params.keys() & {"model", "messages", "stream", "n"}:
        raise ConfigError(f"'params' cannot set {listed(sorted(fixed))}, which fairpipe decides. Remove it.")
    if tools := endpoint.params.get("tools"):
        tool_definitions(tools)
    try:
        httpx2.URL(address.url)
    except httpx2.InvalidURL:
        raise address.invalid() from None


def _in_threads(
    work: Callable[[Request], None], requests: Sequence[Request], threads: int, stop: threading.Event
) -> None:
    """Work through the requests until one raises. Unlike a pool's threads, these let a second Ctrl-C exit."""
    waiting, errors, workers = iter(requests), list[BaseException](), list[threading.Event]()

    def drain(done: threading.Event) -> None:
        try:
            while not stop.is_set() and (request := next(waiting, None)):
                work(request)
        except BaseException as error:
            errors.append(error)
            stop.set()
        finally:
            done.set()

    def wait() -> None:
        # Not Thread.join, which takes a running thread for dead once it has been interrupted.
        for done in workers:
            while not done.wait(0.2):  # wakes to notice a signal that another thread took
                pass

    try:
        for _ in range(min(threads, len(requests))):
            threading.Thread(target=drain, args=(done := threading.Event(),), daemon=True).start()
            workers.append(done)
        wait()
    except KeyboardInterrupt:
        stop.set()
        log.warning("Waiting for the calls under way, which are paid for. Ctrl-C again abandons them.")
        raise
    finally:
        stop.set()
        wait()
    if errors:
        raise errors[0]
