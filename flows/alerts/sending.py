"""Sending alerts through webhooks and notification blocks: a run's, those left waiting, and a test."""

import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from prefect.blocks.abstract import NotificationBlock
from prefect.blocks.core import Block
from prefect.blocks.webhook import Webhook
from prefect.exceptions import ObjectNotFound
from prefect.utilities.asyncutils import run_coro_as_sync
from pydantic import SecretStr

from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.monitoring.alerts.message import Alert
from fairpipe.fairness.monitoring.alerts.outbox import AlertError, outbox
from fairpipe.fairness.monitoring.declarations import is_url
from fairpipe.fairness.monitoring.watch import Watch

PAUSES = (1, 3)
"""Seconds before each further attempt."""
log = logging.getLogger("fairpipe")


def send(target: str, alert: Alert, once: bool = False) -> None:
    """`target` is a block's slug, a URL, or `$VARIABLE` for a URL in that variable."""
    for pause in () if once else PAUSES:
        with suppress(_NoAnswer):
            return _attempt(target, alert)
        time.sleep(pause)
    return _attempt(target, alert)


class _NoAnswer(AlertError):
    """A failure that another try may get past."""


def _attempt(target: str, alert: Alert) -> None:
    try:
        block = _block(target)
        if isinstance(block, Webhook):
            response = run_coro_as_sync(block.call(alert.payload()))
            assert response is not None
            response.raise_for_status()
        else:
            # Most notification blocks would otherwise keep a failure to themselves.
            with block.raise_on_failure():
                block.notify(alert.body, alert.subject, _sync=True)  # type: ignore[call-arg, unused-coroutine]
    except AlertError:
        raise
    except Exception as error:
        # The error's own text holds the URL, which is a secret.
        status = getattr(getattr(error, "response", None), "status_code", None)
        raise _NoAnswer(
            f"The alert to {'a URL' if is_url(target) else target} did not arrive "
            f"({f'HTTP {status}' if status else type(error).__name__}). Check that it exists and answers."
        ) from None


def _block(target: str) -> Webhook | NotificationBlock:
    if is_url(target):
        return Webhook(url=SecretStr(target))
    if target.startswith("$"):
        if not is_url(url := os.environ.get(target[1:], "")):
            raise AlertError(f"No alert was sent: {target} holds no URL. Set it where the audits run.")
        return Webhook(url=SecretStr(url))
    try:
        block = Block.load(target, _sync=True)  # type: ignore[call-arg]
    except ValueError as error:
        if not isinstance(error.__cause__, ObjectNotFound):
            raise
        raise AlertError(f"No alert was sent: there is no block {target}. Create it in Prefect.") from None
    if not isinstance(block, Webhook | NotificationBlock):
        raise AlertError(f"No alert was sent: {target} cannot notify. Name a webhook or notification block.")
    return block


def send_waiting(watches: Iterable[Watch]) -> None:
    """Between runs, send what a target has yet to get, and the reminders that are due."""
    for watch in watches:
        try:
            with outbox(watch) as box:
                box.remind()
                failures = box.deliver(partial(send, once=True))
        except (FairpipeError, OSError) as error:
            failures = [str(error)]
        for failure in failures:
            log.warning("%s: %s", watch.name, failure)
