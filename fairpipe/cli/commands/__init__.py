"""The commands that derive from no one audit. A file's first line is its summary, and `command` runs it."""
