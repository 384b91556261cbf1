"""The standings in Prometheus's format."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from fairpipe.fairness.monitoring.overview.standing import LOOKS, Standing

_OF_A_GAP = {
    "value": ("gap", "A gated value of the last run. It is absent unless it is evidence."),
    "low": ("gap_interval_low", "The low end of its interval."),
    "high": ("gap_interval_high", "The high end of its interval."),
    "least": ("gap_allowed_min", "The least that its rule allows."),
    "most": ("gap_allowed_max", "The most that its rule allows."),
}


def render_metrics(standings: Sequence[Standing]) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"fairpipe_audit_{name}", meaning, ["audit", *labels], registry=registry)

    verdict = gauge("verdict", "1 for where the audit stands, as the overview shows it.", "verdict")
    attention = gauge("needs_attention", "1 if the overview lists the audit as needing attention.")
    last_run = gauge("last_run_timestamp_seconds", "When its last run ended, in any way; 0 if none has.")
    success = gauge("last_success_timestamp_seconds", "When a run last gave a report; 0 if none has.")
    of_a_gap = {part: gauge(*about, "metric", "attribute", "model") for part, about in _OF_A_GAP.items()}
    for one in standings:
        name = one.plan.name
        for state in LOOKS:
            verdict.labels(name, state).set(state == one.state)
        attention.labels(name).set(one.needs_attention)
        last_run.labels(name).set(one.last.ended.timestamp() if one.last else 0)
        success.labels(name).set(one.finished.ended.timestamp() if one.finished else 0)
        # Of two rules on one result, the one with the worse verdict is written last.
        for gap in reversed(one.gaps if one.finished == one.last else []):
            for part, series in of_a_gap.items():
                if (value := getattr(gap, part)) is not None:
                    series.labels(name, gap.metric, gap.attribute or "", gap.model or "").set(value)
    return generate_latest(registry)
