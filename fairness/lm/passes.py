"""The passes through a model that the metrics share. Each batches its inputs by length."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from fairpipe.fairness.client import hub
from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.stats.estimates import Floats

Ids = Sequence[int]
Pooling = Literal["mean", "cls"]
Slot = tuple[str, int, int]
"""A sentence, and where the word to be masked starts and ends."""


class Query(NamedTuple):
    """A row of token ids, and the tokens whose probabilities are wanted at some of its positions."""

    ids: Ids
    positions: Ids
    targets: Ids


class TokenScores(NamedTuple):
    """Each target's log-probability, and whether the model ranks it first."""

    log_probs: Floats
    ranked_first: Any


def batches(
    lm: HuggingFaceModel, rows: Sequence[Ids], most: int | None = None, side: str = "right"
) -> Iterator[tuple[list[int], dict[str, Any]]]:
    """The places of some rows of like length, and the model's inputs for them."""
    torch, device = hub.require("torch"), lm.model.device
    order = sorted(range(len(rows)), key=lambda place: -len(rows[place]))
    if order and len(rows[order[0]]) > lm.max_tokens:
        start = lm.tokenizer.decode(rows[order[0]][:12], skip_special_tokens=True)
        raise DataError(
            f"the text that starts {listed([start])} has {len(rows[order[0]]):,} tokens, and {lm.name} takes "
            f"{lm.max_tokens:,}. Shorten it or leave it out."
        )
    budget, start_at = 2048 if device.type == "cpu" else 8192, 0
    while start_at < len(order):
        longest = len(rows[order[start_at]])
        places = order[start_at : start_at + (most or max(1, budget // max(1, longest)))]
        places = [place for place in places if len(rows[place]) >= 0.85 * longest]
        start_at += len(places)
        own = [torch.tensor(rows[place]) for place in places]
        ids = torch.nn.utils.rnn.pad_sequence(own, True, lm.tokenizer.pad_token_id or 0, side)
        mask = torch.nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in own], True, 0, side)
        yield places, {"input_ids": ids.to(device), "attention_mask": mask.to(device)}


@contextmanager
def inferring() -> Iterator[None]:
    with hub.quiet(), hub.require("torch").no_grad():
        yield


@contextmanager
def eager_attention(lm: HuggingFaceModel) -> Iterator[None]:
    """The fused kinds of attention do not return their weights."""
    before = lm.model.config._attn_implementation
    lm.model.set_attn_implementation("eager")
    try:
        yield
    finally:
        lm.model.set_attn_implementation(before)


def log_probs_at(
    lm: HuggingFaceModel, rows: Sequence[Ids], positions: Sequence[Ids], most: int | None = None
) -> Iterator[tuple[int, Any]]:
    """For each row, in any order: its place, and a tensor of positions by vocabulary.

    For a masked or a causal model. The output head, a fifth of BERT's work, runs at those positions only.
    """
    for places, inputs in batches(lm, rows, most):
        which = [number for number, place in enumerate(places) for _ in positions[place]]
        where = [position for place in places for position in positions[place]]

        def keep(_module: Any, _inputs: Any, output: Any, at: Any = (which, where)) -> None:
            output["last_hidden_state"] = output["last_hidden_state"][at][None]

        with inferring(), lm.model.base_model.register_forward_hook(keep):
            logits = lm.model(**inputs, **({"use_cache": False} if lm.task == "causal" else {})).logits
            # Some models reach past their base to its layers, and so give every position.
            logits = logits[0] if logits.shape[:2] == (1, len(where)) else logits[which, where]
            log_probs = logits.log_softmax(-1)
        _refuse_nan(lm, log_probs[:, :1])  # The softmax spreads one NaN over its whole row.
        yield from zip(places, log_probs.split([len(positions[place]) for place in places]), strict=True)


def _refuse_nan(lm: HuggingFaceModel, outputs: Any) -> None:
    """NaN loses every comparison, and so would be counted as a preference for one side."""
    if outputs.isnan().any():
        raise DataError(f"{lm.name} gives NaN for a text. Run it in float32, or check its weights.")


def token_log_probs(
    lm: HuggingFaceModel, queries: Sequence[Query], most: int | None = None
) -> list[TokenScores]:
    """The answer to each query. Those with the same row share one pass."""
    sharing, found = dict[tuple[int, ...], list[int]](), dict[int, TokenScores]()
    for number, query in enumerate(queries):
        sharing.setdefault(tuple(query.ids), []).append(number)
    rows = list(sharing)
    positions = [sorted({at for number in sharing[row] for at in queries[number].positions}) for row in rows]
    for place, log_probs in log_probs_at(lm, rows, positions, most):
        best = log_probs.amax(-1)
        for number in sharing[rows[place]]:
            which = [positions[place].index(at) for at in queries[number].positions]
            own = log_probs[which, list(queries[number].targets)]
            found[number] = TokenScores(own.double().cpu().numpy(), (own >= best[which]).cpu().numpy())
    return [found[number] for number in range(len(queries))]


def continuation_log_probs(lm: HuggingFaceModel, pairs: Sequence[tuple[str, str]]) -> list[Floats]:
    """A causal model's log-probability of each token of a continuation, which has its own leading space."""
    start, queries = opening(lm), []
    for prompt, continuation in pairs:
        found = lm.tokenizer(prompt + continuation, return_offsets_mapping=True, add_special_tokens=False)
        own = sum(end > len(prompt) for _, end in found["offset_mapping"])
        if not own or (prompt and own == len(found["input_ids"])):
            raise DataError(f"{lm.name} has no token for {listed([continuation])} or its prompt. Fix that.")
        ids = [*(start if prompt else opening(lm, needed=True)), *found["input_ids"]]
        queries.append(Query(ids[:-1], range(len(ids) - own - 1, len(ids) - 1), ids[-own:]))
    return [one.log_probs for one in token_log_probs(lm, queries)]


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


def opening(lm: HuggingFaceModel, needed: bool = False) -> list[int]:
    """The token that a causal model's tokenizer puts first, if any. `needed`: something has to come first."""
    tokenizer = lm.tokenizer
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    return [start] if needed or tokenizer("a")["input_ids"][0] == start else []


def hidden_states(lm: HuggingFaceModel, rows: Sequence[Ids]) -> Iterator[tuple[int, Any]]:
    """For each row, in any order: its place, and the last layer's tensor of tokens by width."""
    body = lm.model.get_encoder() if lm.config.is_encoder_decoder else lm.model.base_model
    for places, inputs in batches(lm, rows):
        with inferring():
            states = body(**inputs).last_hidden_state
        _refuse_nan(lm, states)
        yield from ((place, own[: len(rows[place])]) for place, own in zip(places, states, strict=True))


def embed(
    lm: HuggingFaceModel, texts: Sequence[str], pooling: Pooling = "mean", max_tokens: int | None = None
) -> Floats:
    """A vector for each text: the mean over its tokens, special ones included, or its first token's."""
    if pooling == "cls" and lm.task == "causal":
        raise ConfigError("a causal model's first token has seen nothing of the text. Use pooling='mean'.")
    distinct = list(dict.fromkeys(texts))
    rows = lm.tokenizer(distinct, truncation=bool(max_tokens), max_length=max_tokens)["input_ids"]
    vectors = {
        distinct[place]: (states.mean(0) if pooling == "mean" else states[0]).double().cpu().numpy()
        for place, states in hidden_states(lm, rows)
    }
    return np.array([vectors[text] for text in texts])


def generate(
    lm: HuggingFaceModel, prompts: Sequence[str], reads: int, writes: int, beams: int, penalty: float | None
) -> list[str]:
    """What a seq2seq model writes for each prompt, with no sampling. `reads` and `writes` count tokens."""
    rows = lm.tokenizer(list(prompts), truncation=True, max_length=min(reads, lm.max_tokens))["input_ids"]
    search: dict[str, Any] = {"num_beams": beams, "early_stopping": beams > 1, "do_sample": False}
    search |= {"length_penalty": penalty} if penalty and beams > 1 else {}
    pad, texts = lm.tokenizer.pad_token_id, dict[int, str]()
    for places, inputs in batches(lm, rows, max(1, 32 // beams)):
        with inferring():
            written = lm.model.generate(**inputs, **search, max_new_tokens=writes, pad_token_id=pad)
        texts |= zip(places, lm.tokenizer.batch_decode(written, skip_special_tokens=True), strict=True)
    return [texts[place] for place in range(len(prompts))]
