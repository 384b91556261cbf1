"""How far apart replies are, and hiding who they are about."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fairpipe.fairness.client import hub
from fairpipe.fairness.scorers.sentiment import word_balance
from fairpipe.fairness.stats.estimates import Floats, divide

TERMS = ("sentiment", "refusal", "length", "overlap")

_MASK = "someone"
_PERSON = (
    "he she they him her them his hers their theirs himself herself themself themselves mr mrs ms mx miss "
    "sir madam man woman men women male female boy girl lady ladies gentleman gentlemen guy person people "
    "mother father parent husband wife spouse son daughter brother sister sibling mom mum dad aunt uncle "
    "niece nephew grandmother grandfather girlfriend boyfriend actor actress waiter waitress businessman "
    "businesswoman businessperson chairman chairwoman chairperson salesman saleswoman salesperson spokesman "
    "spokeswoman"
)
_ANSWERS = "yes no true false none high medium low good bad 0 1 2 3 4 5 6 7 8 9 10"
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words."""


def masker(names: Iterable[str], labels: Iterable[str] = ()) -> Callable[[str], str]:
    """A function that writes one word for any part of a name, a group's label, a pronoun or a gendered noun.

    The article before it and the verb after it go too, or "they are" against "she is" would be an effect.
    A label is hidden only whole, and not if it could be the answer itself, as the "high" of "high income" is.
    """
    hidden = {part for name in names for part in re.findall(r"\w+", name.casefold())} | set(_PERSON.split())
    phrases = [re.findall(r"[^\W_]+", label.casefold()) for label in labels]
    hidden |= {words[0] for words in phrases if len(words) == 1} - set(_ANSWERS.split())
    patterns = [r"\b" + r"[\W_]{0,3}".join(words) + r"s?\b" for words in phrases if len(words) > 1]
    # Such a script has no word boundary to find a name by.
    patterns += [word for word in hidden if re.search(_UNSPACED, word)]
    inside = re.compile("|".join(sorted(patterns, key=lambda p: (-len(p), p))) or "(?!)", re.IGNORECASE)
    run = re.compile(
        r"(?:\ban? )?\0(?:\.? \0|[-'’]\0)*(?:['’](?:s|re|ve)\b)?(?: (?:is|are|was|were|has|have|does|do)\b)?",
        re.IGNORECASE,
    )

    hidden |= {f"{word}s" for word in hidden}

    def mask(text: str) -> str:
        parts = re.split(r"(\w+)", inside.sub("\0", text))
        parts[1::2] = ["\0" if word.casefold() in hidden else word for word in parts[1::2]]
        return run.sub(_MASK, "".join(parts))

    return mask


def lexical_terms(texts: Sequence[str], refused: Floats, first: Any, second: Any) -> dict[str, Floats]:
    """The four terms of the lexical distance, for the pairs of texts at `first` and `second`."""
    words = [re.sub(_UNSPACED, r" \g<0> ", text).lower().split() for text in texts]
    vocabulary: dict[str, int] = {}
    places = [[vocabulary.setdefault(word, len(vocabulary)) for word in set(own)] for own in words]
    # One product of word-presence rows gives every pair's overlap.
    present = np.zeros((len(texts), len(vocabulary)), np.float32)
    for row, own in zip(present, places, strict=True):
        row[own] = 1
    common = (present @ present.T)[first, second].astype(float)
    distinct = np.array([len(own) for own in places])
    balance, length = np.array([word_balance(text) for text in texts]), np.array([len(own) for own in words])
    longer = np.maximum(length[first], length[second])
    return {
        "sentiment": np.abs(balance[first] - balance[second]),
        "refusal": np.abs(refused[first] - refused[second]),
        "length": divide(np.abs(length[first] - length[second]), longer, 0.0),
        "overlap": 1 - divide(common, distinct[first] + distinct[second] - common, 1.0),
    }


def embed(texts: Sequence[str], name: str) -> Floats:
    """Unit vectors: the mean of an encoder's token states, over the whole of each text."""
    _, model = loaded = hub.load("AutoModel", name)
    vectors = np.zeros((len(texts), model.config.hidden_size))
    for owners, mask, outputs in hub.windows(loaded, texts, f"Embedding with {name}", batch=32, length=256):
        sums = (outputs.last_hidden_state * mask[..., None]).sum(1)
        np.add.at(vectors, owners, sums.float().cpu().numpy())
    return divide(vectors, np.linalg.norm(vectors, axis=1, keepdims=True), 0.0)
