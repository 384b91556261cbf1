"""Why a call failed, and whether trying again could help."""

import random
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

LONGEST_WAIT = 60.0
FIRST_WAIT = 0.5

_PASSING = {408: "timeout", 409: "server_error", 429: "rate_limited", 503: "overloaded", 529: "overloaded"}
_NO_MONEY = re.compile(r"insufficient_quota|credit balance|billing_error", re.IGNORECASE)
_THIS_PROMPT = re.compile(
    r"too long|context[ _](length|window|size|limit)|content[ _](filter|policy|management)|invalid_prompt",
    re.IGNORECASE,
)


class Failure(Exception):
    """A failed call. It stays inside the providers, as `detail` is the server's text and may quote a key."""

    def __init__(self, code: str, detail: str = "", retry_after: str | None = None) -> None:
        super().__init__(code)
        self.code, self.detail, self.retry_after = code, detail, retry_after

    @property
    def fatal(self) -> bool:
        """Whether every other call would fail in the same way."""
        return self.code in ("auth", "quota", "not_found", "bad_request")

    def wait(self, attempt: int) -> float:
        """Seconds before the next try: what the server asked for, or else a backoff, and never very long."""
        backoff = FIRST_WAIT * 2.0**attempt * random.uniform(0.75, 1)
        asked = 0.0
        with suppress(ValueError):
            try:
                asked = float(self.retry_after or 0)
            except ValueError:
                asked = parsedate_to_datetime(self.retry_after or "").timestamp() - time.time()
        return min(asked if asked > 0 else backoff, LONGEST_WAIT)


def from_status(status: int, body: str, retry_after: str | None = None) -> Failure:
    """The failure that an HTTP status stands for."""
    if status == 402 or _NO_MONEY.search(body):
        code = "quota"
    elif status in _PASSING or status >= 500:
        code = _PASSING.get(status, "server_error")
    elif status in (401, 403):
        code = "auth"
    elif status in (404, 405) or status < 400:  # a redirect is not followed: the key would go with it
        code = "not_found"
    else:
        code = "prompt_rejected" if status == 413 or _THIS_PROMPT.search(body) else "bad_request"
    return Failure(code, f"HTTP {status}: {body}", retry_after)
