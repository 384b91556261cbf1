"""Asking one request at a time, for work in which a prompt depends on an earlier reply."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fairpipe.fairness.client import providers
from fairpipe.fairness.client.calls import cache_miss, locked
from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.recordings.journal import Journal
from fairpipe.fairness.client.recordings.location import caveat_for_cache_dir, recording_folder
from fairpipe.fairness.client.recordings.sources import source_id
from fairpipe.fairness.client.recordings.table import read_entries, write_entries
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError


class _Line:
    """One model: what it has answered, and once it is called, its provider."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.folder = endpoint, recording_folder(endpoint).resolve()
        caveat_for_cache_dir(self.folder)  # a bad manifest is better found before paying
        self.provider: providers.Provider | None = None
        self.turns: dict[Request, threading.Lock] = defaultdict(threading.Lock)
        self.read()

    def read(self) -> None:
        source = source_id(self.endpoint)
        self.journal = Journal(self.folder, source)
        self.stored = self.journal.stored = read_entries(self.folder, source)

    def known(self, request: Request) -> Reply | None:
        """A reply if there is one, or else a failure."""
        found = [
            entries[request].reply for entries in (self.stored, self.journal.entries) if request in entries
        ]
        return min(found, key=lambda reply: reply.error is not None, default=None)

    def save(self) -> None:
        if new := self.journal.to_save():
            write_entries(self.folder, self.endpoint, new)
        self.journal.forget(new)


class Session:
    """Replays what is recorded, and where live calls are allowed records the rest. Threads can share it."""

    def __init__(self, endpoints: tuple[Endpoint, ...], command: str, cleanup: ExitStack) -> None:
        self._lines = {_key(endpoint): _Line(endpoint) for endpoint in endpoints}
        self._command, self._cleanup = command, cleanup
        self._lock, self._held = threading.Lock(), set[Path]()

    def ask(self, endpoint: Endpoint, request: Request) -> Reply:
        """The reply, which is in the journal before it is returned. A failed call has an `error`."""
        line = self._lines[_key(endpoint)]
        with self._lock:
            turn = line.turns[request]
        with turn:  # Two threads with one request make one call.
            reply = line.known(request)
            if reply and (reply.error is None or not live_allowed()):
                return reply
            if not live_allowed():
                raise cache_miss(endpoint, [request], 1, bool(line.stored), self._command)
            provider = self._connected(line)
            if (reply := line.known(request)) and reply.error is None:
                return reply
            if (entry := provider.ask(request)) is None:
                raise ConfigError(
                    f"the run needs more calls to {endpoint.model} than 'max_requests_per_run', "
                    f"{endpoint.max_requests_per_run}. Raise it, or run again: the replies so far are kept."
                )
            line.journal.add(request, entry)
            return entry.reply

    def _connected(self, line: _Line) -> providers.Provider:
        with self._lock:
            if line.provider is None:
                if line.folder not in self._held:
                    self._cleanup.enter_context(locked(line.folder))
                    self._held.add(line.folder)
                line.read()  # another recorder may have come first
                self._cleanup.callback(line.save)
                line.provider = self._cleanup.enter_context(providers.connect(line.endpoint))
            return line.provider

    def save_leftovers(self) -> None:
        """A killed run's journal may have answered everything, and still belongs in the recording."""
        for line in self._lines.values():
            if line.provider is None and line.journal.entries and live_allowed():
                with locked(line.folder):
                    line.read()
                    line.save()


def _key(endpoint: Endpoint) -> tuple[Path, str]:
    return recording_folder(endpoint), source_id(endpoint)


@contextmanager
def session(*endpoints: Endpoint, command: str = "the same command") -> Iterator[Session]:
    """`command` is named in the error for a request that is not recorded."""
    with ExitStack() as cleanup:
        # Each line is a folder's one recorder until the block ends.
        yield (opened := Session(endpoints, command, cleanup))
    opened.save_leftovers()
