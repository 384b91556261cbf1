"""The providers. Each is imported only when it is called."""

import ipaddress
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol
from urllib.parse import urlsplit

from fairpipe.fairness.errors import ConfigError
from fairpipe.fairness.llm.endpoint import Endpoint
from fairpipe.fairness.llm.journal import Journal
from fairpipe.fairness.llm.recording_table import Entry
from fairpipe.fairness.llm.replies import Request

Advance = Callable[[int], None]

_HOSTED = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


class Provider(Protocol):
    def answer(self, requests: Sequence[Request], journal: Journal, advance: Advance) -> int:
        """Put a reply or a coded failure in the journal for each request. Return the number of calls."""

    def ask(self, request: Request) -> Entry | None:
        """One reply or coded failure, or None once the budget is spent. Threads may call this at once."""


def max_tokens(endpoint: Endpoint) -> int:
    """The longest reply. There always is a limit, so that a run's cost has one."""
    default = 256 if endpoint.provider == "huggingface" else 1024
    limit = endpoint.params.get("max_completion_tokens", endpoint.params.get("max_tokens", default))
    if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
        raise ConfigError(f"'max_tokens' in 'params' is {limit!r}. Give a whole number of 1 or more.")
    return limit


def base_url(endpoint: Endpoint) -> str:
    """Where an HTTP provider is called: the config says, or else the variable that its own SDK reads."""
    from_environment = os.environ.get(f"{endpoint.provider.upper()}_BASE_URL")
    return (endpoint.base_url or from_environment or _HOSTED[endpoint.provider]).rstrip("/")


def is_loopback(url: str) -> bool:
    """Whether an address is on this machine."""
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def connect(endpoint: Endpoint) -> AbstractContextManager[Provider]:
    """The only way to a live model."""
    if endpoint.provider == "huggingface":
        from fairpipe.fairness.llm.providers.huggingface import HuggingFace

        return nullcontext(HuggingFace(endpoint))
    if endpoint.provider == "openai":
        from fairpipe.fairness.llm.providers.openai import OpenAI

        return OpenAI(endpoint)
    from fairpipe.fairness.llm.providers.anthropic import Anthropic

    return Anthropic(endpoint)
