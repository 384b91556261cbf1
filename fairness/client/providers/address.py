"""Where a hosted model is called, and whether its provider's key may go there."""

import os
from typing import NamedTuple
from urllib.parse import urlsplit

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.core.errors import ConfigError

_HOSTED = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


class Address(NamedTuple):
    """A server, however its URL is spelled."""

    secure: bool
    host: str
    """With its port, unless that is the usual one: two ports of one machine are two servers."""
    path: str


def url_variable(endpoint: Endpoint) -> str:
    """The variable in which the provider's own SDK looks for an address."""
    return f"{endpoint.provider.upper()}_BASE_URL"


def named_url(endpoint: Endpoint) -> str | None:
    """The address that the config gives, or else the environment."""
    return endpoint.base_url or os.environ.get(url_variable(endpoint)) or None


def base_url(endpoint: Endpoint) -> str:
    """Where an HTTP provider is called."""
    return (named_url(endpoint) or _HOSTED[endpoint.provider]).rstrip("/")


def address(endpoint: Endpoint) -> Address:
    """The server at `base_url`."""
    if found := _parsed(base_url(endpoint)):
        return found
    raise invalid_address(endpoint)


def invalid_address(endpoint: Endpoint) -> ConfigError:
    given = "'base_url'" if endpoint.base_url else url_variable(endpoint)
    return ConfigError(f"{given} is not a valid address. Write it like http://localhost:8080.")


def is_providers(endpoint: Endpoint) -> bool:
    """Whether the server is the provider's own, in any of its regions."""
    server, own = address(endpoint), urlsplit(_HOSTED[endpoint.provider]).netloc
    return server.secure and f".{server.host}".endswith(f".{own}")


def is_trusted(endpoint: Endpoint) -> bool:
    """Whether the provider's key may go to the server. A config alone cannot send it elsewhere."""
    return is_providers(endpoint) or address(endpoint) == _parsed(os.environ.get(url_variable(endpoint), ""))


def _parsed(url: str) -> Address | None:
    try:
        parts = urlsplit(url)
        name, port = parts.hostname, parts.port
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not name:
        return None
    secure = parts.scheme == "https"
    name = "localhost" if name in ("127.0.0.1", "::1") else name
    host = name if port in (None, 443 if secure else 80) else f"{name}:{port}"
    return Address(secure, host, parts.path.rstrip("/").removesuffix("/v1"))
