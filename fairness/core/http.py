"""The one HTTP client. A call goes straight to its address, unless the caller allows a proxy or redirects."""

import ipaddress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    import httpx2


def http_client(
    timeout: float, *, proxy: bool = False, redirects: bool = False, keep_alive: int = 1
) -> "httpx2.Client":
    """A client that threads can share. With `proxy`, the environment's proxies and certificates apply."""
    import httpx2

    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=keep_alive)
    return httpx2.Client(timeout=timeout, limits=limits, trust_env=proxy, follow_redirects=redirects)


def is_healthy(url: str, timeout: float, *, proxy: bool = False) -> bool:
    """Whether a server's health check succeeds."""
    import httpx2

    try:
        with http_client(timeout, proxy=proxy) as http:
            return http.get(url).is_success
    except httpx2.HTTPError:
        return False


def is_loopback(url: str) -> bool:
    """Whether an address is on this machine, where no proxy can reach it."""
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
