"""The one LLM client: providers, and the recordings of what they answered."""
