"""Alerts: sending one through a webhook or a notification block, and those about a run as a whole."""

import os
import re
import time
from contextlib import suppress
from typing import Any

from prefect import Flow
from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.webhook import Webhook
from prefect.client.schemas.objects import FlowRun, State
from prefect.events import emit_event
from prefect.logging.loggers import flow_run_logger
from prefect.utilities.asyncutils import run_coro_as_sync
from prefect.utilities.urls import url_for
from pydantic import SecretStr

from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.monitoring.declarations import is_url
from fairpipe.fairness.monitoring.history import History
from fairpipe.fairness.monitoring.runs import NoVerdict
from fairpipe.fairness.monitoring.watch import MISSED, NO_VERDICT, Watch, resource_id
from fairpipe.tasks.verdict import GATE_STATES

PAUSES = (1, 3)
"""Seconds before each further attempt."""
MADE_UP = "made-up"
"""The tag of a run that stands in for missed ones. It is scheduled for the time of the first."""


class AlertError(FairpipeError):
    """An alert that did not arrive."""


def check_for_verdict(flow: object, flow_run: FlowRun, state: State[Any]) -> None:
    """Tell of a run with no verdict. If its process was killed, the runner or the worker calls this hook."""
    if state.name not in GATE_STATES.values():
        cause = re.sub(r"^Flow run encountered an exception: (\w+: )?", "", state.message or "")
        status: NoVerdict = "crashed" if state.is_crashed() else "error"
        if watch := flow_run.parameters.get("watch"):
            # A history that cannot be written may be why the run failed, and must not silence the alert.
            with suppress(FairpipeError):
                run = str(flow_run.id)
                History(Watch.model_validate(watch).name).add_failure(run, status, cause, prefect_run=run)
        _tell(NO_VERDICT, flow_run, status, f"The run ended with no verdict: {cause}")


def check_if_made_up(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Tell of a missed audit. That its recording was not checked meanwhile is no further news."""
    if MADE_UP in flow_run.tags and flow.name != "check-recording":
        due = f"{flow_run.expected_start_time:%Y-%m-%d %H:%M %Z}"
        _tell(MISSED, flow_run, "missed", f"The audit was due at {due} and did not run. It is running now.")


def _tell(event: str, run: FlowRun, status: str, message: str) -> None:
    if not run.parameters.get("watch"):
        return
    watch, payload = Watch.model_validate(run.parameters["watch"]), {"status": status, "message": message}
    about = {"run_id": str(run.id), "run_url": url_for(run)}
    emit(event, watch.name, payload | {"run_id": str(run.id)})
    for target in watch.notify:
        try:
            send(target, {"event": event, "audit": watch.name, **payload, **about})
        except AlertError as error:
            flow_run_logger(run).warning("%s", error)


def emit(event: str, audit: str, payload: dict[str, Any]) -> None:
    resource = {"prefect.resource.id": resource_id(audit), "prefect.resource.name": audit}
    emit_event(event, resource, payload=payload)


def send(target: str, payload: dict[str, Any]) -> None:
    """`target` is a block's slug, a URL, or `$VARIABLE` for a URL in that variable."""
    title = f"{payload['audit']}: {payload['event'].rpartition('.')[2].replace('-', ' ')}"
    body = "\n".join(filter(None, [payload["message"], payload["run_url"]]))
    # A group's name must not become a mention or a link in a chat.
    body = re.sub(r"<(?=[!@#]|\w+:)", "< ", body)
    for pause in (*PAUSES, None):
        try:
            block = _block(target)
            if isinstance(block, Webhook):
                # Chat services show `text`, and ignore the rest.
                response = run_coro_as_sync(block.call({**payload, "text": f"{title}\n{body}"}))
                assert response is not None
                response.raise_for_status()
            else:
                block.notify(body, title, _sync=True)  # type: ignore[call-arg, unused-coroutine]
        except AlertError:
            raise
        except Exception as error:
            if pause is None:
                # The error's own text holds the URL, which is a secret.
                status = getattr(getattr(error, "response", None), "status_code", None)
                raise AlertError(
                    f"The alert to {'a URL' if is_url(target) else target} did not arrive "
                    f"({f'HTTP {status}' if status else type(error).__name__}). Check that it exists and "
                    "answers."
                ) from None
            time.sleep(pause)
        else:
            return


def _block(target: str) -> Webhook | NotificationBlock:
    if is_url(target):
        return Webhook(url=SecretStr(target))
    if target.startswith("$"):
        if not is_url(url := os.environ.get(target[1:], "")):
            raise AlertError(f"No alert was sent: {target} holds no URL. Set it where the audits run.")
        return Webhook(url=SecretStr(url))
    block = Block.load(target, _sync=True)  # type: ignore[call-arg]
    if not isinstance(block, Webhook | NotificationBlock):
        raise AlertError(f"No alert was sent: {target} cannot notify. Name a webhook or notification block.")
    return block
