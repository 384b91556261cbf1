"""A model's replies as they are kept on disk."""
