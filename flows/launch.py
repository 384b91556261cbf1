"""Running an audit for a command: with or without Prefect, and with nothing of Prefect's on the terminal."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from fairpipe.fairness.report.model import Report
from fairpipe.flows.audit import Audit
from fairpipe.flows.options import Publishing


@contextmanager
def quietly_connected(server: bool, meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
    """The flows launched within the block share one server."""
    if not server:
        yield
        return
    from fairpipe.flows.servers.connection import connected, prefect_home

    # The command reports errors itself. Prefect's logs still reach its server.
    prefect_log = logging.getLogger("prefect")
    prefect_log.propagate = logging.getLogger("fairpipe").isEnabledFor(logging.DEBUG)
    prefect_log.addHandler(logging.NullHandler())
    with prefect_home(), connected(meanwhile):
        yield


def _flow_of(audit: Audit[Any]) -> Callable[..., Report]:
    """Its flow, with all loaded that a run would otherwise load as it goes."""
    from fairpipe.flows.engine import audit_flow

    for module in ("prefect.flow_engine", "prefect.task_engine", "fastapi.encoders"):
        import_module(module)
    Report().to_html()
    return audit_flow(audit.as_function(audit))


@contextmanager
def launched(
    audit: Audit[Any], *, server: bool, out: Path | None = None, dry_run: bool = False
) -> Iterator[Report]:
    """Run it as the flow of its name, or with no server as a function. `out` is the report's file.

    The block has the report before a temporary server has stored the last of the run, and stopped.
    """
    audit.check_outputs(out)
    if dry_run:
        yield audit.dry_run()
        return
    audit.preflight(out)
    if not (server and audit.needs_server):
        yield audit.execute()
        return
    flow = cache(lambda: _flow_of(audit))

    def meanwhile() -> None:
        from fairpipe.fairness.storage.tracking.client import prepare_tracking

        flow()
        if isinstance(audit.options, Publishing):
            prepare_tracking()

    with quietly_connected(server, meanwhile):
        yield flow()(**{name: getattr(audit.options, name) for name in audit.options_model.model_fields})
