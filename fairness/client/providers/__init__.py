"""The providers. Each is imported only when it is called."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.providers.address import base_url
from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.http import is_loopback

if TYPE_CHECKING:
    from fairpipe.fairness.client.recordings.journal import Journal
    from fairpipe.fairness.client.recordings.table import Entry

__all__ = ["Advance", "Provider", "base_url", "connect", "is_loopback", "is_unlimited", "max_tokens"]

Advance = Callable[[int], None]

_LIMITS = ("max_completion_tokens", "max_tokens")


class Provider(Protocol):
    said: dict[str, str]
    """What the server first said with each code of failure, without the key."""

    def answer(self, requests: Sequence[Request], journal: "Journal", advance: Advance) -> int:
        """Put a reply or a coded failure in the journal for each request. Return the number of calls."""

    def ask(self, request: Request) -> "Entry | None":
        """One reply or coded failure, or None once the budget is spent. Threads may call this at once."""


def max_tokens(endpoint: Endpoint) -> int:
    """The longest reply. There is a limit by default, so that a run's cost has one."""
    default = 256 if endpoint.provider == "huggingface" else 1024
    limit = next((given for name in _LIMITS if (given := endpoint.params.get(name)) is not None), default)
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise ConfigError(f"'max_tokens' in 'params' is {limit!r}. Give a whole number of 1 or more.")
    return limit


def is_unlimited(endpoint: Endpoint) -> bool:
    """Whether the config leaves the limit out with a null, which only OpenAI's API allows."""
    given = [endpoint.params[name] for name in _LIMITS if name in endpoint.params]
    return endpoint.provider == "openai" and bool(given) and all(limit is None for limit in given)


def connect(endpoint: Endpoint) -> AbstractContextManager[Provider]:
    """The only way to a live model."""
    if endpoint.provider == "huggingface":
        from fairpipe.fairness.client.providers.huggingface import HuggingFace

        return nullcontext(HuggingFace(endpoint))
    if endpoint.provider == "openai":
        from fairpipe.fairness.client.providers.openai import OpenAI

        return OpenAI(endpoint)
    from fairpipe.fairness.client.providers.anthropic import Anthropic

    return Anthropic(endpoint)
