"""Models that exist already: rows in, scores out."""
