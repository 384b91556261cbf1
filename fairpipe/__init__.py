"""Fairness audits for ML models and LLMs."""

__version__ = "1.0.0.dev0"
