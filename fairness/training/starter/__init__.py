"""Guessing a first config from a table."""
