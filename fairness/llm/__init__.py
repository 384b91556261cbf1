"""Audits of language models: prompts, providers, recordings, scorers and evaluators."""
