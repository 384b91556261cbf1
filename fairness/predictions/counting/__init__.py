"""From rows to counts, in one pass."""
