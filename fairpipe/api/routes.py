"""The routes. A body goes to disk unread, so that parsing a large one holds up nobody else."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException as ParserError
from starlette.requests import ClientDisconnect

from fairpipe import __version__
from fairpipe.api.access import Access
from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.core.gate import GateStatus
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.service.bodies import body_of
from fairpipe.fairness.service.limits import Limits, TooLargeError
from fairpipe.fairness.service.results import load_result
from fairpipe.fairness.service.workers import run_job, without_paths
from fairpipe.flows import audits

JOBS = "fairpipe.flows.service"
"""Only workers import it."""

_FORM = {
    "type": "object",
    "required": ["config"],
    "properties": {
        "file": {"type": "string", "format": "binary", "description": "By default, the config's `data`."},
        "config": {"type": "string", "description": "YAML, JSON, or a file's name in the service's folder."},
    },
}
_REFUSALS = {
    401: "The token is missing or wrong",
    403: "A forbidden live call, or a foreign Host or Origin",
    404: "A missing recording or result",
    413: "Too large a body, or too much work",
    422: "Bad input",
}


# These only describe the answers, for OpenAPI. Nothing builds one.
class Problem(BaseModel):
    """Why there is no verdict."""

    detail: str


class Verdict(Report):
    """A report, with its id and its gate's outcome. `gate_status` is null when nothing was gated."""

    run_id: str
    gate_status: GateStatus | None
    passed: bool | None


class Weights(Verdict):
    """A reweighting report, with the kept rows' positions in the table and the weight of each."""

    rows: list[int]
    sample_weight: list[float]
    columns: list[str]
    repaired: dict[str, list[float | None]]


def create_app(limits: Limits, token: str | None) -> FastAPI:
    # The interactive pages would load their scripts from another site.
    app = FastAPI(title="fairpipe", version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(Access, token=token, body_bytes=limits.body_bytes)
    documented: dict[str, Any] = {
        "responses": {code: {"model": Problem, "description": text} for code, text in _REFUSALS.items()},
        "dependencies": [Depends(HTTPBearer(auto_error=False))] if token else [],
    }
    # Two queues, so that a quick check never waits behind training or recording.
    quick, slow = asyncio.Semaphore(limits.workers), asyncio.Semaphore(limits.workers)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "version": __version__}

    @app.get("/results/{run_id}", response_model=Verdict, **documented)
    def results(run_id: str) -> Response:
        try:
            if (result := load_result(run_id)) is None:
                raise HTTPException(404, "no run has that id. Give the run_id of an earlier answer.")
        except StorageError as error:
            raise HTTPException(500, without_paths(str(error))) from None
        return JSONResponse(result)

    def audit(job: str, summary: str, body: type[BaseModel] | None, answer: type[Verdict] = Verdict) -> None:
        receive: Callable[[Request, Path], Awaitable[None]] = _receive_json if body else _receive_form

        async def endpoint(request: Request) -> Response:
            if request.url.query:
                raise HTTPException(422, "a query string is not read. Put every option in the body.")
            with TemporaryDirectory(prefix="fairpipe-", ignore_cleanup_errors=True) as scratch:
                try:
                    await receive(request, Path(scratch))
                    async with quick if job == "validate" else slow:
                        status, content = await run_job(JOBS, job, Path(scratch), limits)
                except TooLargeError as error:
                    raise HTTPException(413, str(error)) from None
                except ClientDisconnect:
                    raise HTTPException(422, "the body was cut short.") from None
            return Response(content, status, media_type="application/json")

        kind = "application/json" if body else "multipart/form-data"
        content = {kind: {"schema": body.model_json_schema() if body else _FORM}}
        app.post(
            f"/{job.replace('_', '-')}",
            operation_id=job,
            summary=summary,
            response_model=answer,
            openapi_extra={"requestBody": {"required": True, "content": content}},
            **documented,
        )(endpoint)

    for kind in filter(lambda kind: kind.served, audits.every()):
        audit(kind.name, audits.summary(kind.__module__), body_of(kind.name, kind.options_model, kind.served))
    audit("workflow", "Train, reweight and audit a model", None)
    audit("pipeline", "Weigh a table's rows", None, Weights)
    return app


async def _receive_json(request: Request, parts: Path) -> None:
    with (parts / "body").open("wb") as file:
        async for chunk in request.stream():
            file.write(chunk)


async def _receive_form(request: Request, parts: Path) -> None:
    expected = "Send a multipart form with the fields 'file' and 'config', once each."
    try:
        async with request.form(max_files=2, max_fields=2) as form:
            if sorted(name for name, _ in form.multi_items()) not in (["config"], ["config", "file"]):
                raise HTTPException(422, f"the form has other fields than it should. {expected}")
            # A part is stored under its field's name, never under the name that its sender gave it.
            for name, value in form.items():
                with (parts / name).open("wb") as file:
                    if isinstance(value, str):
                        file.write(value.encode())
                    else:
                        await asyncio.to_thread(shutil.copyfileobj, value.file, file)
    except HTTPException:
        raise
    except (ParserError, ValueError):
        raise HTTPException(422, f"the form cannot be read, or a text is over 1 MiB. {expected}") from None
