"""Most of a short run is importing. These make that quicker, and give the other cores work meanwhile."""

import atexit
import gc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from pathlib import Path

from fairpipe.fairness.core.environment import rest_idle_blas_threads
from fairpipe.fairness.core.importing import import_quickly

_FLOWS = {"audit", "benchmark", "demo", "diagnose", "llm-eval", "monitor", "record", "run-pipeline"}
_NO_FLOW = {"--no-server", "--dry-run", "--help", "-h"}


def run_quickly(run: Callable[[Sequence[str]], int], arguments: Sequence[str]) -> int:
    """Call `run` in a process that will do nothing else."""
    # Collecting among the objects that imports make, now or at exit, is time lost.
    gc.set_threshold(1_000_000, 20, 100)
    atexit.register(gc.freeze)
    rest_idle_blas_threads()
    _begin_digest(arguments)
    with _begin_server(arguments):
        return import_quickly(lambda: run(arguments))


def _begin_server(arguments: Sequence[str]) -> AbstractContextManager[None]:
    """If this misreads the arguments, a head start is lost or a process is started in vain."""
    if _FLOWS.isdisjoint(arguments[:1]) or not _NO_FLOW.isdisjoint(arguments):
        return nullcontext()
    from fairpipe.flows.servers.head_start import head_start

    return head_start()


def _begin_digest(arguments: Sequence[str]) -> None:
    """The parser is not loaded yet. If this misreads the arguments, only the head start is lost."""
    if "validate" in arguments[:1]:
        from fairpipe.fairness.core.digests import begin_sha256

        for word, following in pairwise([*arguments, ""]):
            flag, _, value = word.partition("=")
            if flag in ("--data", "--csv", "--join"):
                begin_sha256(Path(value or following))
