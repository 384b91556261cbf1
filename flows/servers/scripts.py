"""Adding a script to the page of Prefect's or MLflow's web app, for what neither has a setting for."""

import re
from pathlib import Path

from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def with_script(app: ASGIApp, script: str, index: Path, paths: str) -> ASGIApp:
    """Serve the app's `index` at the `paths`, a pattern, with this folder's `script` ahead of its own."""
    if not index.exists():  # It was installed without its web app.
        return app
    code = Path(__file__).with_name(script).read_text(encoding="utf-8")
    html = index.read_text(encoding="utf-8").replace("</head>", f"<script>{code}</script></head>", 1)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "GET" and re.fullmatch(paths, scope["path"]):
            await HTMLResponse(html, headers={"Cache-Control": "no-cache"})(scope, receive, send)
        else:
            await app(scope, receive, send)

    return serve
