"""The models behind `b_equiv`, `b_gram` and `b_diff_dep`."""

from fairpipe.fairness.diagnostics.datasets.backends import (
    HuggingFaceEmbeddingBackend,
    LanguageToolGrammarBackend,
    SpacyDependencyBackend,
)

__all__ = ["HuggingFaceEmbeddingBackend", "LanguageToolGrammarBackend", "SpacyDependencyBackend"]
