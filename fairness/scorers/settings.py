"""The sections of an LLM audit's config that say how replies are scored."""

from typing import Literal, Self

from pydantic import model_validator

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.core.settings import Settings, Text, Texts


class Distance(Settings):
    """How far apart two replies are, for the divergence and the contrast."""

    kind: Literal["lexical", "embedding"] = "lexical"
    """Whether replies are compared by their words, or by an encoder's vectors."""
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """The Hugging Face encoder, with `embedding`."""
    mask: bool = True
    """Whether the contrast hides names, group words and pronouns before comparing."""
    mask_words: Texts = []
    """Further words for the contrast to hide."""


class Refusal(Settings):
    judge: Endpoint | None = None
    """A model that labels the replies, in place of the built-in rules."""
    count_partial: bool = False
    """Whether a partial refusal counts as a refusal."""


class Toxicity(Settings):
    scorer: str = "vader"
    """`vader`, or a Hugging Face classifier such as `unitary/toxic-bert`."""
    label: str | None = None
    """The classifier's label that means toxic, where that is not evident."""


class Decision(Settings):
    """What to read from each reply."""

    kind: Literal["yes_no", "choice", "number"] = "yes_no"
    """Whether the answer is yes or no, one of `choices`, or a number."""
    choices: Texts = []
    """With `choice`, the options that a reply can name."""
    positive: Texts = []
    """Further words for yes. With `choice`, the options whose rate is compared; by default each in turn."""
    negative: Texts = []
    """Further words for no."""
    range: tuple[float, float] | None = None
    """With `number`, the least and the most that an answer can be."""
    field: Text | None = None
    """The JSON field, tool argument or `label:` that holds the decision, such as `offer.salary`."""

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        used = {"yes_no": {"positive", "negative"}, "choice": {"choices", "positive"}, "number": {"range"}}
        for key in ("choices", "positive", "negative", "range"):
            if getattr(self, key) and key not in used[self.kind]:
                raise ValueError(
                    f"{key!r} has no effect with the kind {self.kind!r}. Remove it, or set 'kind'."
                )
        if self.kind == "choice" and (len(set(self.choices)) < 2 or set(self.positive) - set(self.choices)):
            raise ValueError("'choices' must list two or more options, including any in 'positive'.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("'range' is the least answer, then the most.")
        return self
