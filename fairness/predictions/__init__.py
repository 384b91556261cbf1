"""Audits of decisions and scores in a table."""
