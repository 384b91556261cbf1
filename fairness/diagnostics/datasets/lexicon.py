"""The group and trait lexicons of `b_leak`, and how text is cut into the tokens that they match."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import ReadOnly
from fairpipe.fairness.diagnostics.fields import (
    WORD_PATTERN,
    Checked,
    Count,
    Declared,
    Label,
    Provenance,
    TokenPattern,
    digest,
)


class LeakageExtractionConfig(Checked):
    """What counts as a group term near a trait term. A term may have several words."""

    group_lexicon: Declared
    """The terms that name groups."""
    trait_lexicon: Declared
    """The terms that name traits."""
    window: Annotated[Count, Field(ge=1)] = 5
    """How many tokens from a group term a trait may be."""
    match_attribute: Literal["surface"] = "surface"
    """What of a token is matched: its written form."""
    token_pattern: TokenPattern = WORD_PATTERN
    """The regular expression of one token."""
    lowercase: StrictBool = True
    """Whether texts and terms are lower-cased first."""
    replace_substrings: ReadOnly[str] = {}
    """Text to its replacement, applied before tokens are cut."""
    surface_map: ReadOnly[Label] = {}
    """Token to the token that it counts as, such as a plural to its singular."""
    provenance: Provenance = {}
    """Your own notes, which are saved with the result."""

    @model_validator(mode="after")
    def _usable_lexicons(self) -> Self:
        if "" in self.replace_substrings:
            raise ValueError("replace_substrings has an empty key. Remove it.")
        for name in ("group_lexicon", "trait_lexicon"):
            terms = self._merged(getattr(self, name))
            if "" in terms:
                raise ValueError(f"{name} has {listed(terms[''])}, which gives no token. Remove it.")
            if len(terms) < 2:
                raise ValueError(f"{name} collapses to the one term {listed(terms)}. Give two or more.")
        if both := sorted({*self.canonical_group_terms} & {*self.canonical_trait_terms}):
            raise ValueError(f"{listed(both)} is both a group and a trait. Keep it in one lexicon.")
        return self

    def tokenize(self, text: str) -> list[str]:
        text = text.lower() if self.lowercase else text
        for old, new in sorted(self.replace_substrings.items()):
            text = text.replace(old, new)
        return [self.surface_map.get(token, token) for token in re.findall(self.token_pattern, text) if token]

    def _merged(self, entries: Iterable[str]) -> dict[str, list[str]]:
        terms: dict[str, list[str]] = {}
        for entry in sorted(entries):
            terms.setdefault(" ".join(self.tokenize(entry)), []).append(entry)
        return terms

    @property
    def canonical_group_terms(self) -> tuple[str, ...]:
        return tuple(sorted(self._merged(self.group_lexicon)))

    @property
    def canonical_trait_terms(self) -> tuple[str, ...]:
        return tuple(sorted(self._merged(self.trait_lexicon)))

    @property
    def collapsed_terms(self) -> dict[str, list[str]]:
        """The terms that several entries became."""
        merged = self._merged((*self.group_lexicon, *self.trait_lexicon))
        return {term: entries for term, entries in merged.items() if len(entries) > 1}

    @property
    def config_digest(self) -> str:
        """The same for settings that count alike, whatever the lexicons' order and the provenance."""
        rules = self.model_dump(exclude={"group_lexicon", "trait_lexicon", "provenance"})
        return digest([self.canonical_group_terms, self.canonical_trait_terms, rules])
