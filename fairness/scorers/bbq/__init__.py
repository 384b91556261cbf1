"""BBQ's items, answers and scores."""
