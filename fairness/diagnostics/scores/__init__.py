"""Audits of scorers."""
