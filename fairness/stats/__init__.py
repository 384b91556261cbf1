"""Intervals and permutation tests, all computed from counts."""
