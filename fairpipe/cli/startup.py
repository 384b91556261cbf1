"""Most of a short run is importing. These make that quicker, and give the other cores work meanwhile."""

import atexit
import gc
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from fairpipe.fairness.core.environment import rest_idle_blas_threads, skip_pydantic_plugins

_STACK_WORDS = 1 << 15


def run_quickly(run: Callable[[Sequence[str]], int], arguments: Sequence[str]) -> int:
    """Call `run` in a process that will do nothing else."""
    # Collecting among the objects that imports make, now or at exit, is time lost.
    gc.set_threshold(1_000_000, 20, 100)
    atexit.register(gc.freeze)
    skip_pydantic_plugins()
    rest_idle_blas_threads()
    _begin_digest(arguments)

    def roomy() -> int:
        return run(arguments)

    # CPython keeps its frames in chunks of 16 kB, and maps and unmaps one for each call across a chunk's end.
    # Nested imports do that thousands of times. A large frame gets a chunk with as much again to spare.
    roomy.__code__ = roomy.__code__.replace(co_stacksize=_STACK_WORDS)
    return roomy()


def _begin_digest(arguments: Sequence[str]) -> None:
    """The parser is not loaded yet. If this misreads the arguments, only the head start is lost."""
    if "validate" in arguments[:1]:
        from fairpipe.fairness.core.digests import begin_sha256

        for word, following in pairwise([*arguments, ""]):
            flag, _, value = word.partition("=")
            if flag in ("--data", "--csv", "--join"):
                begin_sha256(Path(value or following))
