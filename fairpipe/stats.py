"""Statistics on counts."""

from fairpipe.fairness.stats.intervals import rate_gap_interval, rate_ratio_interval, risk_ratio

__all__ = ["rate_gap_interval", "rate_ratio_interval", "risk_ratio"]
