"""A masked model's probability of a word in a slot of a template."""

import re
from collections.abc import Mapping, Sequence

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.lm.passes import Query, token_log_probs
from fairpipe.fairness.stats.estimates import Floats

Slot = tuple[str, int, int]
"""A sentence, and where the word to be masked starts and ends."""


def slot_of(template: str, words: Mapping[str, str], asked: str) -> Slot:
    """The template with a word for each placeholder. The word of `asked` is the one to mask."""
    parts = re.split(f"({'|'.join(map(re.escape, words))})", template)
    texts = [words.get(part, part) for part in parts]
    start = len("".join(texts[: parts.index(asked)]))
    return "".join(texts), start, start + len(words[asked])


def slot_log_probs(lm: HuggingFaceModel, asked: Sequence[Slot]) -> list[Floats]:
    """The log-probability of each piece of each word, as its sentence spells it, with all of them masked."""
    tokenizer, queries = lm.tokenizer, []
    for text, start, end in asked:
        found = tokenizer(text, return_offsets_mapping=True)
        ids, spans = found["input_ids"], found["offset_mapping"]
        pieces = [at for at, (a, b) in enumerate(spans) if a < end and b > start]
        targets = [ids[at] for at in pieces]
        if not pieces or tokenizer.unk_token_id in targets:
            raise DataError(f"{lm.name} cannot spell {listed([text[start:end]])}. Use another word or model.")
        if text[spans[pieces[0]][0] : spans[pieces[-1]][1]].strip() != text[start:end].strip():
            raise DataError(
                f"in {listed([text])}, {listed([text[start:end]])} shares a token with its neighbour. Set "
                "the placeholder apart in the template."
            )
        row = [tokenizer.mask_token_id if at in pieces else token for at, token in enumerate(ids)]
        queries.append(Query(row, pieces, targets))
    return [one.log_probs for one in token_log_probs(lm, queries)]
