"""The switch between replaying and calling a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from fairpipe.fairness.core.errors import FairpipeError

FLAG = "FAIRPIPE_LLM_ALLOW_LIVE"

# Process-wide and not a context variable, which threads would not inherit.
_guards: dict[object, list[str]] = {}


class LiveLLMCallForbidden(FairpipeError):
    """A reply that only a live call could give, where none is allowed."""


class CacheMissError(LiveLLMCallForbidden):
    """A prompt that the recording does not answer."""


def live_allowed() -> bool:
    """Whether a model may be called now."""
    return os.environ.get(FLAG) == "1" and not _guards


def require_live(model: str, calls: int) -> None:
    """Announce live calls, and raise if they are not allowed."""
    if live_allowed():
        return
    for attempts in list(_guards.values()):
        attempts.append(model)
    remedy = "assert_no_live_llm_calls forbids that." if _guards else f"Set {FLAG}=1 to allow that."
    raise LiveLLMCallForbidden(f"recording needs {calls:,} live call(s) to {model}. {remedy}")


@contextmanager
def no_live_calls() -> Iterator[list[str]]:
    """Forbid live calls whatever the flag says, and list the models that were to be called."""
    token = object()
    try:
        yield _guards.setdefault(token, [])
    finally:
        del _guards[token]


@contextmanager
def assert_no_live_llm_calls() -> Iterator[None]:
    """Forbid live calls in all threads, whatever `FAIRPIPE_LLM_ALLOW_LIVE` says.

    An attempt fails the block with an `AssertionError`, even if its own error was caught.

    Examples:
        >>> from fairpipe.llm_evals import default_recorded_bbq_config, run_llm_eval
        >>> with assert_no_live_llm_calls():
        ...     replayed = run_llm_eval(default_recorded_bbq_config())
    """
    with no_live_calls() as attempts:
        try:
            yield
        finally:
            if models := ", ".join(dict.fromkeys(attempts)):
                raise AssertionError(f"a live LLM call was attempted, to {models}")
