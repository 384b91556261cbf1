"""The temporary server's process. A command starts it first of all, since its imports take the longest."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fairpipe.fairness.core.workspace import workspace_path
from fairpipe.fairness.storage.stack import ADDRESSES


class ServerProcess(NamedTuple):
    """A process of `temporary.py`, and the address that it will answer at."""

    process: "subprocess.Popen[bytes]"
    api: str


_started: list[ServerProcess] = []


def server_process() -> ServerProcess:
    """One that has not been given its settings yet."""
    if _started:
        return _started.pop()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # Without this, which connections inherit, a reply's body can wait 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # In a session of its own, Ctrl-C leaves it up to record that the run was interrupted.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "fairpipe.flows.servers.temporary", str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")},
            pass_fds=[listener.fileno()],
            bufsize=0,
            start_new_session=True,
        )
        return ServerProcess(process, f"http://127.0.0.1:{listener.getsockname()[1]}/api")


@contextmanager
def head_start() -> Iterator[None]:
    """Have a process importing while the block reads its options, unless a server seems to be there."""
    if not (os.environ.get("PREFECT_API_URL") or os.path.exists(workspace_path() / ADDRESSES)):  # noqa: PTH110
        _started.append(server_process())
    try:
        yield
    finally:
        while _started:
            with _started.pop().process as unused:
                unused.kill()
