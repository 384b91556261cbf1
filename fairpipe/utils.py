"""Helpers for the results of language-model metrics."""

from fairpipe.fairness.lm.results_csv import results_to_csv as results_to_csv
