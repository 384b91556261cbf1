"""Anthropic's Message Batches. The journal knows of a batch before it is sent, so none is paid for twice."""

import json
import logging
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

from fairpipe.fairness.client.providers import Advance
from fairpipe.fairness.client.providers.failures import Failure, from_error
from fairpipe.fairness.client.recordings.journal import Journal
from fairpipe.fairness.client.replies import Reply, Request

if TYPE_CHECKING:
    from fairpipe.fairness.client.providers.anthropic import Anthropic

log = logging.getLogger("fairpipe")
_T = TypeVar("_T")

MOST_REQUESTS = 10_000
MOST_BYTES = 100_000_000
FIRST_POLL, LONGEST_POLL = 1.0, 60.0
_CLOCK_SKEW = 600


class Batches:
    def __init__(
        self, provider: "Anthropic", journal: Journal, wanted: set[Request], advance: Advance
    ) -> None:
        self.provider, self.journal, self.wanted, self.advance = provider, journal, wanted, advance
        self.api = provider.sdk.messages.batches

    def submit(self, requests: Sequence[Request]) -> None:
        for chunk in self._chunks(requests):
            tag = secrets.token_hex(8)
            outcome = self.provider.retrying(partial(self._create, tag, chunk))
            if isinstance(outcome, Failure):
                raise self.provider.explain(outcome)

    def _chunks(self, requests: Sequence[Request]) -> Iterator[list[Request]]:
        chunk, size = list[Request](), 0
        for request in requests:
            chunk.append(request)
            size += len(json.dumps(self.provider.body(request)))
            if len(chunk) == MOST_REQUESTS or size > MOST_BYTES:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk

    def _create(self, tag: str, chunk: list[Request]) -> None:
        if tag in self.journal.batches and self._candidates(self.journal.batches[tag]):
            return  # the last try arrived, and only its answer was lost
        self.journal.note_batch(tag, requests=list(map(astuple, chunk)), at=time.time())
        lines = [{"custom_id": f"{tag}-{n}", "params": self.provider.body(r)} for n, r in enumerate(chunk)]
        try:
            with self.provider.translated():
                batch = self.api.create(requests=[], extra_body={"requests": lines})
        except Failure as failure:
            if failure.code not in ("timeout", "connection", "server_error", "malformed_response"):
                self.journal.note_batch(tag, closed=True)  # refused for certain
            raise
        self.journal.note_batch(tag, id=batch.id)
        log.info(
            "Submitted the batch %s. It can take up to 24 hours; it is safe to stop and resume.", batch.id
        )

    def _candidates(self, noted: dict[str, Any]) -> list[str]:
        """The batches that could be one whose id never reached us. Their results will tell."""
        known, found = {batch.get("id") for batch in self.journal.batches.values()}, []
        with self.provider.translated():
            for batch in self.api.list(limit=100):  # newest first
                if batch.created_at.timestamp() < noted["at"] - _CLOCK_SKEW:
                    break
                size = sum(batch.request_counts.model_dump().values())
                if size == len(noted["requests"]) and batch.id not in known:
                    found.append(batch.id)
        return found

    def collect(self) -> list[Request]:
        """Journal the results of each open batch that holds a wanted request, once it has ended.

        Returns the requests that were refused for a param of ours, which are worth sending again.
        """
        again, refused = [], self.provider.refused
        for tag, noted in list(self.journal.batches.items()):
            requests = {f"{tag}-{n}": Request(*pair) for n, pair in enumerate(noted["requests"])}
            if self.wanted.isdisjoint(requests.values()):
                continue
            results: dict[str, Any] = {}
            batch_ids = [noted["id"]] if "id" in noted else self._ask(partial(self._candidates, noted))
            for batch_id in batch_ids or ():
                if not (results := self._results(batch_id)).keys().isdisjoint(requests):
                    break
            fatal = None
            for custom_id, request in requests.items():
                try:
                    self.journal.add(request, self._reply(results.get(custom_id)))
                except Failure as failure:
                    self.provider.learn(request, failure)
                    if failure.code == "bad_request" and self.provider.refused != refused:
                        again += [request] if request in self.wanted else []
                        continue
                    if failure.fatal:
                        fatal = failure
                    else:
                        self.journal.add(request, self.provider.kept(failure))
                self.advance(request in self.wanted)
            self.journal.note_batch(tag, closed=True)
            if fatal:
                raise self.provider.explain(fatal)
        return again

    def _results(self, batch_id: str) -> dict[str, Any]:
        """By `custom_id`, as they come in any order. Empty once the provider has dropped the batch."""
        pause, retrieve = FIRST_POLL, partial(self.api.retrieve, batch_id)
        while (batch := self._ask(retrieve)) and batch.processing_status != "ended":
            time.sleep(pause)
            pause = min(pause * 2, LONGEST_POLL)
        if not (batch and batch.results_url):
            return {}
        # The SDK would fetch `results_url`, and so take the key to whatever host the server names.
        path = f"/v1/messages/batches/{quote(batch_id, safe='')}/results"
        fetch = partial(self.provider.sdk.get, path, cast_to=bytes)
        lines = self._ask(lambda: [json.loads(line) for line in fetch().splitlines() if line])
        return {str(line.get("custom_id")): line.get("result") for line in lines or ()}

    def _ask(self, question: Callable[[], _T]) -> _T | None:
        """A free call about a batch. If it fails, the batch stays open for the next run."""
        outcome = self.provider.retrying(self.provider.translated()(question))
        if not isinstance(outcome, Failure):
            return outcome
        if outcome.code == "not_found":
            return None
        raise self.provider.explain(outcome)

    def _reply(self, result: Any) -> Reply:
        match result:
            case {"type": "succeeded", "message": message}:
                return self.provider.checked(message)
            case {"type": "errored", "error": {"error": error}}:
                raise from_error(error)
            case {"type": "expired" | "canceled" as kind}:
                raise Failure(f"batch_{kind}")
        raise Failure("malformed_response" if result else "batch_lost")
