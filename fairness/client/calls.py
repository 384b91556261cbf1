"""The one LLM client: `record` calls a model, `replay` never does, and `plan` says what it would cost."""

import json
import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from fairpipe.fairness.client import providers
from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.live import FLAG, CacheMissError, require_live
from fairpipe.fairness.client.providers.address import url_variable
from fairpipe.fairness.client.recordings.journal import Journal
from fairpipe.fairness.client.recordings.location import caveat_for_cache_dir, recording_folder
from fairpipe.fairness.client.recordings.manifest import manifest_with, read_contents
from fairpipe.fairness.client.recordings.sources import other_servers, server_of, source_id
from fairpipe.fairness.client.recordings.table import Entry, read_entries, write_entries
from fairpipe.fairness.client.recordings.text_cache import ResponseCache
from fairpipe.fairness.client.recordings.writing import exclusive
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.progress import progress
from fairpipe.fairness.core.results import Record

log = logging.getLogger("fairpipe")

_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_MESSAGE = 8


class Plan(Record):
    """What `record` would do. Identical requests count once, and the tokens are estimates."""

    requests: int
    recorded: int
    calls: int
    input_tokens: int
    max_output_tokens: int | None


class Recorded(Record):
    """What `record` did. `calls` includes retries, and the tokens are this run's."""

    folder: Path
    requests: int
    reused: int
    calls: int
    failed: int
    blocked: int = 0
    """Prompts that a filter stopped. They are kept as refusals."""
    input_tokens: int
    output_tokens: int
    kept_old: bool = False
    """Whether a refresh had failed calls, and so left the old replies in place."""
    causes: tuple[str, ...] = ()
    """Each code of failure, with its count and the server's message."""


def replay(
    endpoint: Endpoint, requests: Sequence[Request], *, command: str = "fairpipe record --config FILE"
) -> list[Reply]:
    """The recorded reply to each request, in order."""
    folder = recording_folder(endpoint)
    stored = stored_entries(endpoint, folder, requests)
    if missing := list(dict.fromkeys(request for request in requests if request not in stored)):
        raise cache_miss(endpoint, missing, len(set(requests)), bool(stored), command)
    return [stored[request].reply for request in requests]


def cache_miss(
    endpoint: Endpoint, missing: Sequence[Request], asked: int, has_others: bool, command: str
) -> CacheMissError:
    folder, prompt, repeat = recording_folder(endpoint), missing[0].prompt, missing[0].repeat
    return CacheMissError(
        f"the recording in {folder} has no reply from {endpoint.model} to {len(missing):,} of "
        f"{asked:,} requests, the first being "
        f"{prompt if len(prompt) <= 200 else prompt[:197] + '...'!r}"
        f"{f' (repeat {repeat})' if repeat else ''}.{'' if has_others else made_with(endpoint, folder)}\n"
        f"Record them with: {FLAG}=1 {command}"
    )


def plan(endpoint: Endpoint, requests: Sequence[Request], *, refresh: bool = False) -> Plan:
    """The calls and tokens that `record` would spend, retries aside."""
    work = _Work(endpoint, requests, refresh, live=True)
    most = None if providers.is_unlimited(endpoint) else len(work.to_call) * providers.max_tokens(endpoint)
    shared = sum(
        len(json.dumps(endpoint.params[key])) for key in endpoint.params.keys() & {"system", "tools"}
    )
    return Plan(
        requests=len(work.wanted),
        recorded=len(work.wanted) - len(work.to_call),
        calls=len(work.to_call),
        input_tokens=sum(
            math.ceil((len(request.prompt) + len(request.context) + shared) / _CHARACTERS_PER_TOKEN)
            + _TOKENS_PER_MESSAGE
            for request in work.to_call
        ),
        max_output_tokens=most,
    )


def record(endpoint: Endpoint, requests: Sequence[Request], *, refresh: bool = False) -> Recorded:
    """Call the model for the requests that have no reply yet, or with `refresh` for all of them."""
    work = _Work(endpoint, requests, refresh)
    if not (work.unanswered or work.ready()):
        return work.summary(calls=0)
    work.check()
    with locked(work.folder):
        work = _Work(endpoint, requests, refresh)  # another recorder may have come first
        work.check()
        calls = 0
        try:
            if work.unanswered:
                with (
                    progress(f"Recording {endpoint.model}", len(work.unanswered)) as advance,
                    providers.connect(endpoint) as provider,
                ):
                    work.said = provider.said
                    calls = provider.answer(work.unanswered, work.journal, advance)
        except BaseException:
            # Even a whole refresh stays in the journal, or repeating the command would pay for it again.
            work.save({} if work.refresh else work.ready())
            raise
        work.save(work.ready())
    return work.summary(calls)


class _Work:
    """The requests of one run, set against the recording and the journal."""

    def __init__(
        self, endpoint: Endpoint, requests: Sequence[Request], refresh: bool, live: bool = False
    ) -> None:
        self.endpoint, self.folder = endpoint, recording_folder(endpoint)
        self.wanted = list(dict.fromkeys(requests))
        caveat_for_cache_dir(self.folder)  # a bad manifest is better found before paying
        source = source_id(endpoint, live=live)
        self.journal = Journal(self.folder, source)
        self.stored = stored_entries(endpoint, self.folder, [*self.wanted, *self.journal.entries], source)
        self.journal.stored = self.stored
        good = _succeeded(self.stored)
        self.refresh = refresh and not good.isdisjoint(self.wanted)
        done = _succeeded(self.journal.entries) | (set() if self.refresh else good)
        self.unanswered = [request for request in self.wanted if request not in done]
        submitted = self.journal.submitted()
        self.to_call = [request for request in self.unanswered if request not in submitted]
        self.failures: Counter[str] = Counter()
        self.kept_old = False
        self.said: Mapping[str, str] = {}

    def check(self) -> None:
        """Refuse what must not start, before anything is written or called."""
        if not self.unanswered:
            return
        budget, calls = self.endpoint.max_requests_per_run, len(self.to_call)
        if budget is not None and calls > budget:
            raise ConfigError(
                f"recording needs {calls:,} call(s) to {self.endpoint.model}, but 'max_requests_per_run' is "
                f"{budget:,}. Raise it, or use fewer prompts or repeats."
            )
        for request in self.to_call:
            if request.prompt.encode(errors="replace").decode() != request.prompt:
                raise DataError(f"the prompt {listed([request.prompt])} is not valid Unicode. Mend its text.")
        require_live(self.endpoint.model, len(self.unanswered))

    def ready(self) -> dict[Request, Entry]:
        """The part of the journal that belongs in the recording now."""
        if not self.refresh:
            return self.journal.to_save()
        entries = self.journal.snapshot()
        # A prompt that never had a reply, such as one that is too long, must not hold the others back.
        lost = _succeeded(self.stored).intersection(self.wanted) - _succeeded(entries)
        whole = not lost and entries.keys() >= set(self.wanted)
        return {request: entries[request] for request in self.wanted} if whole else {}

    def save(self, ready: Mapping[Request, Entry]) -> None:
        if ready:
            write_entries(self.folder, self.endpoint, ready)
        self.failures = Counter(
            error
            for request in self.unanswered
            if request in self.journal.entries and (error := self.journal.entries[request].reply.error)
        )
        self.kept_old = self.refresh and not ready
        self.journal.forget(ready)

    def summary(self, calls: int) -> Recorded:
        replies = [entry.reply for entry in self.journal.added]
        failures = self.failures
        causes = tuple(
            f"{code}: {count:,}" + (f", {self.said[code]}" if code in self.said else "")
            for code, count in failures.most_common()
        )
        if failures:
            log.warning(
                "%s of %s calls to %s failed (%s). %s",
                f"{failures.total():,}",
                f"{len(self.unanswered):,}",
                self.endpoint.model,
                "; ".join(causes),
                how_to_retry(self.kept_old),
            )
        return Recorded(
            folder=self.folder,
            requests=len(self.wanted),
            reused=len(self.wanted) - len(self.unanswered),
            calls=calls,
            failed=failures.total(),
            blocked=sum(reply.stop_reason == "refusal" and not reply.text for reply in replies),
            input_tokens=sum(reply.input_tokens or 0 for reply in replies),
            output_tokens=sum(reply.output_tokens or 0 for reply in replies),
            kept_old=self.kept_old,
            causes=causes,
        )


def how_to_retry(kept_old: bool) -> str:
    if kept_old:
        return "The old replies stay until the refresh is whole. Run it again, with --refresh, to retry them."
    return "Record again to retry only those."


def _succeeded(entries: Mapping[Request, Entry]) -> set[Request]:
    return {request for request, entry in entries.items() if entry.reply.error is None}


def stored_entries(
    endpoint: Endpoint, folder: Path, requests: Sequence[Request], source: str | None = None
) -> dict[Request, Entry]:
    """The model's recorded replies, and those from a text cache for the requests that they leave open."""
    stored, texts = read_entries(folder, source or source_id(endpoint)), ResponseCache(folder)
    for request in requests:
        if not (request.repeat or request.context) and (request not in stored or stored[request].reply.error):
            key = texts.get_or_compute_key(endpoint.provider, endpoint.model, request.prompt, endpoint.params)
            if (text := texts.get(key)) is not None:
                stored[request] = Entry(Reply(text))
    return stored


def made_with(endpoint: Endpoint, folder: Path) -> str:
    """Why a recording that has replies has none for this endpoint."""
    if (others := other_servers(endpoint)) and (own := server_of(endpoint)):
        if own.weights_digest:
            return f" It was made with other weights than {endpoint.model} holds."
        hosts = [f"another path of {one.host}" if one.host == own.host else str(one.host) for one in others]
        return (
            f" It was made with the server {' and '.join(dict.fromkeys(hosts))}, not {own.host}. "
            f"To replay it, name that server in 'base_url' or {url_variable(endpoint)}."
        )
    contents = read_contents(folder)
    sources = [source.model_dump() for source in contents.sources.values()] if contents else []
    if ResponseCache(folder).files():
        sources.append(manifest_with("model", folder)[1])
    # The nearest first, as a judge can share the folder.
    for source in sorted(sources, key=lambda source: source.get("model") != endpoint.model)[:1]:
        for key in ("model", "provider", "params"):
            ours = getattr(endpoint, key)
            made, asked = (json.dumps(value, sort_keys=True) for value in (source.get(key, ours), ours))
            if made != asked:
                return f" It was made with the {key} {made[:200]}, not {asked[:200]}."
    return ""


def locked(folder: Path) -> AbstractContextManager[None]:
    """One recorder to a folder; the others wait."""
    return exclusive(
        folder, folder / ".lock", lambda: log.warning("Waiting for another recorder to finish in %s.", folder)
    )
