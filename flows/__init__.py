"""The Prefect flows. Prefect is imported when one is first asked for, so that runs without it stay light."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairpipe.fairness.core.environment import switch_off_telemetry

if TYPE_CHECKING:
    from fairpipe.flows import audits, benchmarking, diagnosis, llm_audits, rerecording, toolbench
    from fairpipe.flows.engine import audit_flow

    model_audit = audit_flow(audits.model_audit)
    prediction_audit = audit_flow(audits.prediction_audit)
    llm_eval = audit_flow(llm_audits.llm_eval)
    record = audit_flow(llm_audits.record)
    check_recording = audit_flow(rerecording.check_recording)
    rerecord = audit_flow(rerecording.rerecord)
    benchmark = audit_flow(benchmarking.benchmark)
    diagnose = audit_flow(diagnosis.diagnose)
    toolbench_audit = audit_flow(toolbench.toolbench_audit)
    toolbench_eval = audit_flow(toolbench.toolbench_eval)
    toolbench_generate = audit_flow(toolbench.toolbench_generate)

__all__ = [
    "benchmark",
    "check_recording",
    "diagnose",
    "llm_eval",
    "model_audit",
    "prediction_audit",
    "record",
    "rerecord",
    "toolbench_audit",
    "toolbench_eval",
    "toolbench_generate",
]

_HOMES = {
    "check_recording": "rerecording",
    "llm_eval": "llm_audits",
    "model_audit": "audits",
    "prediction_audit": "audits",
    "record": "llm_audits",
    "rerecord": "rerecording",
    "benchmark": "benchmarking",
    "diagnose": "diagnosis",
    "toolbench_audit": "toolbench",
    "toolbench_eval": "toolbench",
    "toolbench_generate": "toolbench",
}

switch_off_telemetry()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fairpipe.flows.engine import audit_flow

    body = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals().setdefault(name, audit_flow(body))
