"""Models that run in this process, through transformers."""

import hashlib
import json
import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from fairpipe.fairness.client import hub
from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.providers import Advance, Provider
from fairpipe.fairness.client.providers.conversation import conversation, openai_tools
from fairpipe.fairness.client.providers.written_calls import written_calls
from fairpipe.fairness.client.recordings.journal import Journal
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError, FairpipeError
from fairpipe.fairness.core.settings import Settings, build

log = logging.getLogger("fairpipe")
_TOOLS = (
    "You can use the tools below. To use one, reply with "
    '<tool_call>{"name": "the tool", "arguments": {"a parameter": "its value"}}</tool_call>. '
    "If none of them fits the request, reply in words."
)


class LocalParams(Settings):
    max_tokens: int
    """The longest reply."""
    temperature: float = Field(0, ge=0, allow_inf_nan=False)
    """How freely tokens are sampled; 0 is greedy."""
    top_p: float = Field(1, gt=0, le=1)
    """The share of the probability that is sampled from."""
    seed: int | None = None
    """Makes sampled replies repeatable."""
    system: str | None = None
    """The system message."""


class HuggingFace(Provider):
    """Generates `concurrency` replies at a time."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        given = {**endpoint.params, "max_tokens": endpoint.reply_limit()}
        self.params = build(LocalParams, given, "'params' of a local model")
        self.seed = secrets.randbits(63) if self.params.seed is None else self.params.seed
        self._one_at_a_time, self._asked = threading.Lock(), 0
        self.torch = hub.require("torch")
        self.seq2seq = hub.pretrained("AutoConfig", endpoint.model).is_encoder_decoder
        auto_class = "AutoModelForSeq2SeqLM" if self.seq2seq else "AutoModelForCausalLM"
        # A folder can be trained again while the process lives, so its model is not the shared one.
        load = hub.load.__wrapped__ if Path(endpoint.model).is_dir() else hub.load
        self.tokenizer, self.model = load(auto_class, endpoint.model)
        self.revision = hub.revision(endpoint.model)
        ends = self.model.generation_config.eos_token_id
        self.ends = sorted(
            {*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id} - {None}
        )
        self.pad = self.tokenizer.pad_token_id or 0
        positions = getattr(self.model.config, "max_position_embeddings", None) or 2**31
        self.room = positions - (0 if self.seq2seq else self.params.max_tokens)
        if self.room < 1:
            raise ConfigError(
                f"{endpoint.model} holds {positions:,} tokens, prompt included. Lower 'max_tokens'."
            )

    def answer(self, requests: Sequence[Request], journal: Journal, advance: Advance) -> int:
        if not self.params.temperature and any(request.repeat for request in requests):
            log.warning("At temperature 0 every repeat gets the same reply. Set 'temperature' in 'params'.")
        with hub.quiet():
            for request, reply in self._replies(requests):
                journal.add(request, reply)
                advance(1)
        return len(requests)

    def ask(self, request: Request) -> Reply | None:
        with self._one_at_a_time, hub.quiet():
            if self._asked == self.endpoint.max_requests_per_run:
                return None
            self._asked += 1
            return dict(self._replies([request]))[request]

    def _replies(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        tokens = {request: self._encode(request) for request in requests}
        for request in requests:
            if not 0 < len(tokens[request]) <= self.room:
                del tokens[request]
                yield request, Reply(error="prompt_rejected")
        # Prompts of like length share a batch, so that little of it is padding.
        order, size = sorted(tokens, key=lambda request: len(tokens[request])), self.endpoint.concurrency
        for start in range(0, len(order), size):
            batch = order[start : start + size]
            for request, reply in zip(batch, self._generate(batch, tokens), strict=True):
                yield request, replace(reply, revision=self.revision)

    def _encode(self, request: Request) -> list[int]:
        call = conversation({"system": self.params.system}, request)
        system = call.system_with_schema() if call.json_schema else call.system
        tools = openai_tools(call.tools) if call.tools else None
        text = self._worded(system, call.messages, tools)
        # Some chat templates drop the tools without a word.
        if tools and text == self._worded(system, call.messages, None):
            listed = f"{_TOOLS}\n{json.dumps([tool['function'] for tool in tools])}"
            text = self._worded(f"{system}\n\n{listed}" if system else listed, call.messages, None)
        return list(self.tokenizer(text, add_special_tokens=not self.tokenizer.chat_template)["input_ids"])

    def _worded(self, system: str | None, messages: list[dict[str, Any]], tools: Any) -> str:
        from jinja2 import TemplateError

        messages = [*([{"role": "system", "content": system}] if system else []), *messages]
        if not self.tokenizer.chat_template:
            return "\n\n".join(message["content"] for message in messages)
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages, tools=tools, add_generation_prompt=True, tokenize=False
                )
            )
        except TemplateError as error:
            raise ConfigError(
                f"the chat template of {self.endpoint.model} refuses the messages ({error}). "
                "If 'params' has 'system', move that text into the prompts."
            ) from None

    def _generate(self, batch: Sequence[Request], tokens: dict[Request, list[int]]) -> list[Reply]:
        torch = self.torch

        def padded(rows: list[Any], filler: int) -> Any:
            side = "right" if self.seq2seq else "left"
            return torch.nn.utils.rnn.pad_sequence(rows, True, filler, side).to(self.model.device)

        rows = [torch.tensor(tokens[request]) for request in batch]
        inputs = padded(rows, self.pad)
        try:
            output = self.model.generate(
                input_ids=inputs,
                attention_mask=padded([torch.ones_like(row) for row in rows], 0),
                max_new_tokens=self.params.max_tokens,
                do_sample=False,
                num_beams=1,
                eos_token_id=self.ends or None,
                pad_token_id=self.pad,
                logits_processor=[self._sampler(batch)] if self.params.temperature else [],
            )
        except torch.OutOfMemoryError:
            raise FairpipeError(
                f"{self.endpoint.model} ran out of memory on {len(batch)} prompts. Lower 'concurrency'."
            ) from None
        replies = []
        # A model that only continues text has no end of its own to reach.
        at_limit = "max_tokens" if self.seq2seq or self.tokenizer.chat_template else "continuation"
        written = output[:, 1 if self.seq2seq else inputs.shape[1] :].tolist()
        for request, row, new in zip(batch, rows, written, strict=True):
            end = next((place for place, token in enumerate(new) if token in self.ends), None)
            text = self.tokenizer.decode(new[:end], skip_special_tokens=True)
            calls = written_calls(text) if conversation({}, request).tools else ()
            stop_reason = at_limit if end is None else "tool_use" if calls else "end_turn"
            replies.append(Reply(text, calls, stop_reason, len(row), len(new) if end is None else end + 1))
        return replies

    def _sampler(self, batch: Sequence[Request]) -> Callable[[Any, Any], Any]:
        """Sample each request from a random stream of its own, and leave greedy search that one token.

        With torch's one stream, a reply would depend on its batch, and so on where a run was resumed.
        """
        torch, top_p = self.torch, self.params.top_p
        nucleus = hub.require("transformers").TopPLogitsWarper(top_p) if top_p < 1 else None
        streams = []
        for request in batch:
            digest = hashlib.sha256(
                json.dumps([self.seed, request.prompt + request.context, request.repeat]).encode()
            ).digest()
            streams.append(torch.Generator(self.model.device).manual_seed(int.from_bytes(digest[:7])))

        def sample(input_ids: Any, scores: Any) -> Any:
            scores = scores / self.params.temperature
            weights = (nucleus(input_ids, scores) if nucleus else scores).softmax(-1)
            chosen = [torch.multinomial(row, 1, generator=s) for row, s in zip(weights, streams, strict=True)]
            return torch.full_like(scores, -torch.inf).scatter(1, torch.stack(chosen), 0.0)

        return sample
