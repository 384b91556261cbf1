"""Gating in pytest, and verifying a saved audit."""
