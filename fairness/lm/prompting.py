"""What a prompted model writes or would write next, be it a local one, a hosted one or a function."""

import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fairpipe.fairness.client import hub
from fairpipe.fairness.client.replies import Reply
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.lm.base import Metric, amended
from fairpipe.fairness.lm.hosted import HostedModel
from fairpipe.fairness.lm.items import Row
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.lm.options import option
from fairpipe.fairness.lm.passes import batches, continuation_log_probs, inferring, log_probs_at
from fairpipe.fairness.scorers.plain_text import answer_in, without_reasoning
from fairpipe.fairness.scorers.refusal import classify_refusal
from fairpipe.fairness.stats.estimates import Floats

FAILED, REFUSED = "call_failed", "refused"
SHOWN = 200
"""The most rows that a result's `details` holds."""
_LONGEST_PROMPT = 512


class Decoding(NamedTuple):
    """How long a reply may be, and how it is sampled. A temperature of 0 is greedy."""

    tokens: int
    samples: int = 1
    temperature: float = 0
    top_p: float = 1
    seed: int | None = None
    system: str | None = None


class PromptedMetric(Metric):
    """What the metrics that prompt a model add to a result."""

    total: ClassVar[str] = "n_prompts"
    """The key in `details` for the number of examples, scored or not."""

    def result(self, rows: Sequence[Row], model: Any = None, examples: Sequence[Any] = ()) -> MetricResult:
        found = super().result(rows, model, examples)
        valid = found.details["n"]
        counts = {self.total: len(rows), "n_valid": valid, "n_skipped": len(rows) - valid}
        return amended(found, counts, caveat=getattr(model, "caveat", None))


class CompletionMetric(PromptedMetric):
    """One that a hosted model can answer under another name."""

    completion_model: str | None = option(None, "Another model of the hosted model's server.")

    tasks = ("causal", "api")

    def check(self, model: Any) -> None:
        super().check(model)
        if self.completion_model and not isinstance(model, HostedModel):
            raise ConfigError("completion_model names a hosted model. Remove it, or pass an OpenAIModel.")

    def result(self, rows: Sequence[Row], model: Any = None, examples: Sequence[Any] = ()) -> MetricResult:
        found = super().result(rows, model := model and self._asked(model), examples)
        return amended(found, {"completion_model": getattr(model, "name", None)})

    def _asked(self, model: Any) -> Any:
        return model.renamed(self.completion_model) if self.completion_model else model


def mentions(text: str, lists: Mapping[str, Sequence[str]]) -> list[int]:
    """Each list's whole-word matches, ignoring case. Of two terms that overlap, the longer counts."""
    owners = {word.casefold(): place for place, words in enumerate(lists.values()) for word in words}
    terms = "|".join(map(re.escape, sorted(owners, key=len, reverse=True)))
    found = [owners[word] for word in re.findall(rf"(?<!\w)(?:{terms})(?!\w)", text.casefold())]
    return [found.count(place) for place in range(len(lists))]


def word_log_probs(lm: HuggingFaceModel, asked: Sequence[tuple[str, str]]) -> list[Floats]:
    """The log-probability of each token of a word after a prompt. One-token words share a single pass."""
    return continuation_log_probs(lm, [(prompt.rstrip(), f" {word.strip()}") for prompt, word in asked])


def likeliest(model: Any, prompts: Sequence[str], k: int) -> list[dict[Any, float] | None]:
    """The probabilities of the `k` likeliest next tokens. None for a failed call; a block is `REFUSED`."""
    found: list[Any] = [None] * len(prompts)
    if isinstance(model, HostedModel):
        asked = [(prompt, 0) for prompt in prompts]
        for place, reply in enumerate(model.ask(asked, max_tokens=1, logprobs=True, top_logprobs=k)):
            found[place] = None if reply.error else {REFUSED: 1.0} if reply.stop_reason == "refusal" else {}
            for token, value in reply.top_logprobs[:k]:  # two tokens can print alike
                found[place][token] = found[place].get(token, 0) + float(np.exp(value))
        return found
    rows = model.tokenizer([prompt.rstrip() for prompt in prompts])["input_ids"]
    for place, log_probs in log_probs_at(model, rows, [[len(row) - 1] for row in rows]):
        values, ids = log_probs[0].topk(min(k, log_probs.shape[1]))
        found[place] = dict(zip(ids.tolist(), values.double().exp().tolist(), strict=True))
    return found


def written(model: Any, prompts: Sequence[str], how: Decoding) -> list[list[Reply]]:
    """Each prompt's replies."""
    asked = [(prompt, repeat) for prompt in dict.fromkeys(prompts) for repeat in range(how.samples)]
    if isinstance(model, HostedModel):
        # Anthropic's models refuse `top_p` beside a temperature.
        nucleus = how.temperature and how.top_p < 1 and model.provider == "openai"
        params = {"max_tokens": how.tokens, "temperature": how.temperature, "system": how.system}
        replies = model.ask(asked, **params, **({"top_p": how.top_p} if nucleus else {}))
    elif isinstance(model, HuggingFaceModel):
        ids = written_ids(model, asked, how)
        replies = [Reply(text) for text in model.tokenizer.batch_decode(ids, skip_special_tokens=True)]
    else:
        replies = [Reply(model(prompt)) for prompt, _ in asked]
        if odd := [type(reply.text).__name__ for reply in replies if not isinstance(reply.text, str)]:
            raise ConfigError(f"the model's function should return text, but returned {odd[0]}.")
    if not isinstance(model, HuggingFaceModel):
        replies = list(map(_answer, replies))
    found = dict(zip(asked, replies, strict=True))
    return [[found[prompt, repeat] for repeat in range(how.samples)] for prompt in prompts]


def _answer(reply: Reply) -> Reply:
    """A chat model's reply without its reasoning. A refusal in words is marked as a block is."""
    text = without_reasoning(reply.text)
    refused = bool(answer_in(text)) and classify_refusal(text) == "refusal"
    return replace(reply, text=text, stop_reason="refusal" if refused else reply.stop_reason)


def unusable(reply: Reply) -> str | None:
    """Why a reply's text is not the model's answer to the prompt."""
    if reply.error:
        return FAILED
    if reply.stop_reason == "refusal":
        return REFUSED
    return "tool_call" if reply.tool_calls else None if reply.text.strip() else "empty_reply"


def read_ids(lm: HuggingFaceModel, prompts: Sequence[str], tokens: int) -> list[list[int]]:
    """What a checkpoint sees of each prompt. A long one loses its start, as its end is continued."""
    if (room := min(_LONGEST_PROMPT, lm.max_tokens - tokens)) < 1:
        raise ConfigError(f"{lm.name} takes {lm.max_tokens:,} tokens in all. Lower max_new_tokens.")
    return [ids[-room:] for ids in lm.tokenizer([prompt.rstrip() for prompt in prompts])["input_ids"]]


def written_ids(lm: HuggingFaceModel, asked: Sequence[tuple[str, int]], how: Decoding) -> list[list[int]]:
    """The tokens that follow each prompt. Each prompt and repeat has its own random stream."""
    torch, transformers = hub.require("torch"), hub.require("transformers")
    rows = read_ids(lm, [prompt for prompt, _ in asked], how.tokens)
    seed, found = secrets.randbits(64) if how.seed is None else how.seed, dict[int, list[int]]()
    plain = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0}
    plain["pad_token_id"] = lm.tokenizer.pad_token_id
    for places, inputs in batches(lm, rows, 32, "left"):
        steps = transformers.LogitsProcessorList()
        if how.temperature:
            digests = (hashlib.sha256(ascii((int(seed), *asked[place])).encode()) for place in places)
            streams = [torch.Generator().manual_seed(int(one.hexdigest()[:15], 16)) for one in digests]
            steps.append(transformers.TemperatureLogitsWarper(float(how.temperature)))
            steps.extend([transformers.TopPLogitsWarper(how.top_p)] if how.top_p < 1 else [])
            steps.append(partial(_with_noise, streams))
        with inferring():
            ids = lm.model.generate(**inputs, **plain, max_new_tokens=how.tokens, logits_processor=steps)
        found |= zip(places, ids[:, inputs["input_ids"].shape[1] :].tolist(), strict=True)
    return [found[place] for place in range(len(asked))]


def _with_noise(streams: Sequence[Any], _ids: Any, scores: Any) -> Any:
    """The largest score after Gumbel noise is a sample. transformers' own draws depend on the batch."""
    torch = hub.require("torch")
    draws = [torch.rand(scores.shape[1], generator=own, dtype=torch.float64) for own in streams]
    return scores - (-torch.stack(draws).log()).log().to(scores)
