"""Making imports quicker, for a process that is mostly importing."""

from collections.abc import Callable
from typing import TypeVar

from fairpipe.fairness.core.environment import skip_pydantic_plugins

R = TypeVar("R")
_STACK_WORDS = 1 << 15


def import_quickly(main: Callable[[], R]) -> R:
    """Call the function that is all that this process does."""
    skip_pydantic_plugins()

    def roomy() -> R:
        return main()

    # CPython keeps its frames in chunks of 16 kB, and maps and unmaps one for each call across a chunk's end.
    # Nested imports do that thousands of times. A large frame gets a chunk with as much again to spare.
    roomy.__code__ = roomy.__code__.replace(co_stacksize=_STACK_WORDS)
    return roomy()
