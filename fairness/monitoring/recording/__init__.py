"""The recording of a watched LLM audit: whether it is stale, and requests to make it again."""
