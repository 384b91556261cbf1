"""Who may call the service, and with how large a body."""

import hmac
from dataclasses import dataclass

from fastapi import HTTPException
from fastapi.datastructures import Headers
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fairpipe.fairness.core.http import is_loopback
from fairpipe.fairness.service.limits import MIB


@dataclass
class Access:
    """Middleware that refuses a request before its body is read, or as soon as that is too long."""

    app: ASGIApp
    token: str | None
    body_bytes: int

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            self._check_size(received := received + len(message.get("body", b"")))
            return message

        try:
            self._check(scope["path"], Headers(scope=scope))
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, send)
        else:
            await self.app(scope, counted, send)

    def _check(self, path: str, headers: Headers) -> None:
        if self.token is None:
            # Any web page can reach loopback. Its origin, or the name it made resolve here, gives it away.
            own = f"http://{headers.get('host', '')}"
            if not is_loopback(own) or headers.get("origin", own) != own:
                raise HTTPException(403, "with no token set, the Host and Origin must be this machine's own.")
        elif path != "/health":
            scheme, _, given = headers.get("authorization", "").partition(" ")
            matches = hmac.compare_digest(given.strip().encode("latin-1"), self.token.encode())
            if scheme.lower() != "bearer" or not matches:
                message = "the token is missing or wrong. Send `Authorization: Bearer TOKEN`."
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        if headers.get("content-encoding", "identity").lower() != "identity":
            raise HTTPException(415, "Content-Encoding is not read. Compress the uploaded file instead.")
        self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self.body_bytes:
            raise HTTPException(413, f"the body is over {self.body_bytes // MIB:,} MiB. Send less.")
