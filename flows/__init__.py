"""A Prefect flow for each audit. Prefect is imported only when one is first asked for."""

from typing import TYPE_CHECKING

from fairpipe.fairness.core.environment import switch_off_telemetry
from fairpipe.flows import audits

if TYPE_CHECKING:
    from fairpipe.flows.engine import AuditFlow

__all__ = audits.names()

switch_off_telemetry()


def __getattr__(name: str) -> "AuditFlow":
    if name not in audits.names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fairpipe.flows.engine import audit_flow

    flow: AuditFlow = globals().setdefault(name, audit_flow(audits.load(name).as_function()))
    return flow
