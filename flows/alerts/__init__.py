"""Alerts under Prefect: those of a flow run, sending them, and trying the targets out."""
