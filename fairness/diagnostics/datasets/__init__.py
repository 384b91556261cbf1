"""Audits of benchmark datasets."""
