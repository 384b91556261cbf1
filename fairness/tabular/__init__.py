"""Audits of tabular models: counts, metrics, features, mitigation and training."""
