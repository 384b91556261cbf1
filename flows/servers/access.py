"""The password and the check of origin that MLflow's server and the overview stand behind."""

import hmac
from base64 import b64decode
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fairpipe.fairness.storage.stack import USER

_CHALLENGE = {"WWW-Authenticate": 'Basic realm="fairpipe", charset="UTF-8"'}


def behind(password: str, app: ASGIApp, *, any_user: bool = False) -> ASGIApp:
    """HTTP's basic authentication, which a browser keeps to one port, unlike a cookie.

    With `any_user` the password alone counts: under any name or none, or as a bearer token.
    """

    def signed_in(headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
        if scheme.lower() == b"bearer":
            return any_user and hmac.compare_digest(given, password.encode())
        with suppress(ValueError):
            user, _, secret = b64decode(given).partition(b":")
            return (any_user or user == USER.encode()) and hmac.compare_digest(secret, password.encode())
        return False

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        headers, answer = Headers(scope=scope), app
        if origin := headers.get("origin"):
            origin = origin.partition("://")[2]
        if origin not in (None, headers.get("host")):
            # A browser that has signed in also signs other pages' requests. MLflow trusts any on loopback.
            answer = PlainTextResponse("Requests from other pages are refused.", 403)
        elif (scope.get("method"), scope["path"]) != ("GET", "/health") and not signed_in(headers):
            said = f"Sign in as {USER}, with the server's password. Whoever runs fairpipe can give it to you."
            answer = PlainTextResponse(said, 401, _CHALLENGE)
        await answer(scope, receive, send)

    return serve
