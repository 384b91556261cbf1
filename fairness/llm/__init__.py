"""Audits of language models by their replies: prompts, transcripts and evaluators."""
