"""Intervals, permutation tests and sample sizes, all computed from counts."""
