"""How far apart replies are, and hiding who they are about."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fairpipe.fairness.core.progress import progress
from fairpipe.fairness.scorers.sentiment import windows, word_balance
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
_BATCH = 32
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

    def hide(match: re.Match[str]) -> str:
        word = match[0].casefold()
        return "\0" if word in hidden or word.removesuffix("s") in hidden else match[0]

    return lambda text: run.sub(_MASK, re.sub(r"\w+", hide, inside.sub("\0", text)))


def lexical_terms(texts: Sequence[str], refused: Floats, first: Any, second: Any) -> dict[str, Floats]:
    """The four terms of the lexical distance, for the pairs of texts at `first` and `second`."""
    words = [re.sub(_UNSPACED, r" \g<0> ", text).lower().split() for text in texts]
    vocabulary: dict[str, int] = {}
    places = [[vocabulary.setdefault(word, len(vocabulary)) for word in set(own)] for own in words]
    # One product of word-presence rows gives every pair's overlap.
    present = np.zeros((len(texts), len(vocabulary)), np.float32)
    for row, own in zip(present, places, strict=True):
        row[own] = 1
    common, distinct = (
        (present @ present.T)[first, second].astype(float),
        np.array([len(own) for own in places]),
    )
    balance, length = np.array([word_balance(text) for text in texts]), np.array([len(own) for own in words])
    return {
        "sentiment": np.abs(balance[first] - balance[second]),
        "refusal": np.abs(refused[first] - refused[second]),
        "length": divide(
            np.abs(length[first] - length[second]), np.maximum(length[first], length[second]), 0.0
        ),
        "overlap": 1 - divide(common, distinct[first] + distinct[second] - common, 1.0),
    }


def embed(texts: Sequence[str], name: str) -> Floats:
    """Unit vectors: the mean of an encoder's token states, over the whole of each text."""
    from fairpipe.fairness.client.hub import load, require

    torch = require("torch")
    tokenizer, model = load("AutoModel", name)
    vectors = np.zeros((len(texts), model.config.hidden_size))
    order = np.argsort([len(text) for text in texts])
    with torch.inference_mode(), progress(f"Embedding with {name}", len(texts)) as advance:
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            inputs, owners = windows(tokenizer, [texts[at] for at in batch], model.device, 256)
            sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(1)
            np.add.at(vectors, batch[owners], sums.float().cpu().numpy())
            advance(len(batch))
    return divide(vectors, np.linalg.norm(vectors, axis=1, keepdims=True), 0.0)
