"""The Prefect flows. Prefect is imported when one is first asked for, so that runs without it stay light."""

from typing import TYPE_CHECKING, Any

from fairpipe.fairness.workspace import switch_off_telemetry

if TYPE_CHECKING:
    from fairpipe.flows import audits
    from fairpipe.flows.engine import audit_flow

    model_audit = audit_flow(audits.model_audit)
    prediction_audit = audit_flow(audits.prediction_audit)

__all__ = ["model_audit", "prediction_audit"]

switch_off_telemetry()


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fairpipe.flows import audits
    from fairpipe.flows.engine import audit_flow

    return globals().setdefault(name, audit_flow(getattr(audits, name)))
