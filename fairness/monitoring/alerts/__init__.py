"""Alerts: what a run shows, what of that is news, the message, and its way to each target."""
