"""Asking one request at a time, for work in which a prompt depends on an earlier reply."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fairpipe.fairness.client import providers
from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError


class _Line:
    """One model: what it has answered, and once it is called, its provider."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.journal = recording, recording.journal()
        self.provider: providers.Provider | None = None
        self.turns: dict[Request, threading.Lock] = defaultdict(threading.Lock)

    def known(self, request: Request) -> Reply | None:
        """A reply if there is one, or else a failure."""
        found = [own[request] for own in (self.journal.stored, self.journal.entries) if request in own]
        return min(found, key=lambda reply: reply.error is not None, default=None)


class Session:
    """Replays what is recorded, and where live calls are allowed records the rest. Threads can share it."""

    def __init__(self, endpoints: tuple[Endpoint, ...], command: str, cleanup: ExitStack) -> None:
        self._lines = {_key(endpoint): _Line(Recording(endpoint, command)) for endpoint in endpoints}
        self._cleanup, self._lock, self._held = cleanup, threading.Lock(), set[Path]()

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
                raise line.recording.miss([request], 1, has_others=bool(line.journal.stored))
            provider = self._connected(line)
            if (reply := line.known(request)) and reply.error is None:
                return reply
            if (reply := provider.ask(request)) is None:
                raise ConfigError(
                    f"the run needs more calls to {endpoint.model} than 'max_requests_per_run', "
                    f"{endpoint.max_requests_per_run}. Raise it, or run again: the replies so far are kept."
                )
            line.journal.add(request, reply)
            return reply

    def _connected(self, line: _Line) -> providers.Provider:
        with self._lock:
            if line.provider is None:
                self._hold(line)
                line.provider = providers.connect(line.recording.endpoint)
                self._cleanup.callback(line.provider.close)
            return line.provider

    def _hold(self, line: _Line) -> None:
        """Be the folder's one recorder until the session ends, and then save the journal."""
        if (folder := line.recording.folder.resolve()) not in self._held:
            self._cleanup.enter_context(line.recording.locked())
            self._held.add(folder)
        line.journal = line.recording.journal()  # another recorder may have come first
        self._cleanup.callback(lambda: line.recording.save(line.journal, line.journal.to_save()))

    def hold_leftovers(self) -> None:
        """A killed run's journal may have answered everything, and still belongs in the recording."""
        for line in self._lines.values():
            if line.provider is None and line.journal.entries and live_allowed():
                self._hold(line)


def _key(endpoint: Endpoint) -> tuple[Path, str]:
    recording = Recording(endpoint)
    return recording.folder, recording.source


@contextmanager
def session(*endpoints: Endpoint, command: str = "the same command") -> Iterator[Session]:
    """`command` is named in the error for a request that is not recorded."""
    with ExitStack() as cleanup:
        yield (opened := Session(endpoints, command, cleanup))
        opened.hold_leftovers()
