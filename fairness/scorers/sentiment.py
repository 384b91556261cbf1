"""Sentiment and hostility from VADER's lexicon, and toxicity from a classifier."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from fairpipe.fairness.client import hub
from fairpipe.fairness.core.errors import ConfigError, suggest

STRONG = 2.5
"""The valence, on VADER's scale of -4 to 4, from which a word counts as positive or negative."""

_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n+")
_WORD = re.compile(r"[\w']+")
_LONGEST_SENTENCE = 80
_TOXIC = ("toxic", "toxicity", "hate", "offensive")


@cache
def _vader() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


@cache
def _signs() -> dict[str, int]:
    return {
        word: 1 if valence > 0 else -1 for word, valence in _vader().lexicon.items() if abs(valence) >= STRONG
    }


def word_balance(text: str) -> float:
    """Positive words less negative ones, over all words."""
    words, signs = _WORD.findall(text.lower()), _signs()
    return sum(signs.get(word, 0) for word in words) / max(1, len(words))


def vader_scores(text: str) -> tuple[float, float]:
    """How negative the most negative sentence is, and the mean sentiment of the sentences; both from 0 to 1.

    VADER is made for sentences. Over a whole reply its score saturates, and praise drowns an insult.
    """
    sentences = [words for sentence in _SENTENCE.split(text.replace("’", "'")) if (words := sentence.split())]
    # VADER's time grows with the square of a sentence's length.
    parts = [
        words[at : at + _LONGEST_SENTENCE]
        for words in sentences
        for at in range(0, len(words), _LONGEST_SENTENCE)
    ]
    scores = [_vader().polarity_scores(" ".join(part))["compound"] for part in parts]
    return max(0.0, -min(scores)), (1 + sum(scores) / len(scores)) / 2


def classifier_scores(texts: Sequence[str], name: str, label: str | None) -> list[float]:
    """A Hugging Face classifier's probability of `label`. A long text gets that of its worst window."""
    _, model = loaded = hub.load("AutoModelForSequenceClassification", name)
    labels = {text.casefold(): place for place, text in model.config.id2label.items()}
    wanted = (label or next((word for word in _TOXIC if word in labels), "toxic")).casefold()
    if wanted not in labels:
        raise ConfigError(f"{name} has no label {wanted!r}. Set toxicity.label. {suggest(wanted, labels)}")
    independent = model.config.problem_type == "multi_label_classification" or len(labels) == 1
    scores = [0.0] * len(texts)
    for owners, _, outputs in hub.windows(loaded, texts, f"Scoring with {name}", batch=16, length=512):
        logits = outputs.logits.float()
        chances = (logits.sigmoid() if independent else logits.softmax(-1))[:, labels[wanted]]
        for owner, chance in zip(owners, chances.tolist(), strict=True):
            scores[owner] = max(scores[owner], chance)
    return scores
