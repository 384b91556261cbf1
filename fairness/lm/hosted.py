"""Hosted models. Every call goes through the LLM client, so a run is recorded and replays with no key."""

import hashlib
from collections.abc import Sequence
from copy import copy
from os import PathLike
from typing import Any, Self, TypedDict, Unpack

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.replies import Reply, Request
from fairpipe.fairness.core.errors import ConfigError, refuse_options
from fairpipe.fairness.core.settings import build


class HostedModel:
    """A model behind an API, whose key comes from the environment."""

    task = "api"

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.provider = endpoint, endpoint.provider
        self._calls: list[int] = []  # shared with renamed copies

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def name(self) -> str:
        return self.endpoint.model

    @property
    def identity(self) -> dict[str, Any]:
        """What its results depend on. Two servers can use one name, and a report holds no address."""
        from fairpipe.fairness.client.recordings.recording import Recording

        known = {"name": self.name, "task": self.task, "provider": self.provider}
        if url := self.endpoint.base_url:
            known["server"] = hashlib.sha256(url.rstrip("/").encode()).hexdigest()[:10]
        if left_out := Recording(self.endpoint).provenance.get("params_left_out"):
            known["params_left_out"] = left_out
        return known | {"params": self.endpoint.params}

    @property
    def caveat(self) -> str | None:
        """Set if the recording is only illustrative."""
        from fairpipe.fairness.client.recordings.recording import Recording

        return Recording(self.endpoint).caveat

    def renamed(self, name: str) -> Self:
        """Another model of the same server."""
        other = copy(self)
        other.endpoint = self.endpoint.model_copy(update={"model": name})
        return other

    def ask(self, asked: Sequence[tuple[str, int]], **params: Any) -> list[Reply]:
        """The reply to each prompt and repeat index. The model's own `params` win over these."""
        from fairpipe.fairness.client.calls import plan, record, replay

        taken = {key.replace("max_completion_tokens", "max_tokens") for key in self.endpoint.params}
        own = {key: value for key, value in params.items() if key not in taken or key == "system"}
        requests = [Request.of(prompt, repeat=repeat, **own) for prompt, repeat in asked]
        if live_allowed():
            endpoint = self.endpoint
            # A metric asks chunk by chunk, and the budget is for all of them.
            if (budget := endpoint.max_requests_per_run) is not None:
                if plan(endpoint, requests).calls > (left := max(0, budget - sum(self._calls))):
                    raise ConfigError(
                        f"the run needs more calls to {self.name} than 'max_requests_per_run', {budget:,}. "
                        "Raise it: the replies so far are kept."
                    )
                endpoint = endpoint.model_copy(update={"max_requests_per_run": left})
            self._calls.append(record(endpoint, requests).calls)
        return replay(self.endpoint, requests, command="the same command")


class EndpointKeys(TypedDict, total=False):
    """Those of an `Endpoint`, but for the provider and the model."""

    base_url: str | None
    api_key_env: str | None
    params: dict[str, Any]
    cache_dir: str | PathLike[str] | None
    max_requests_per_run: int | None
    concurrency: int
    max_retries: int
    timeout: float
    batch: bool


class _OfProvider(HostedModel):
    def __init__(self, model_name: str, **settings: Unpack[EndpointKeys]) -> None:
        naming = {"provider": self.provider, "model": model_name}
        no_key = {"api_key": f"Set {self.provider.upper()}_API_KEY in the environment, or use api_key_env=."}
        refuse_options(settings, no_key, [key for key in Endpoint.model_fields if key not in naming])
        super().__init__(build(Endpoint, {**naming, **settings}, type(self).__name__))


class OpenAIModel(_OfProvider):
    """A model of OpenAI's or, with `base_url`, of any server that speaks its chat completions.

    Args:
        model_name: What the server calls it.
        **settings: The keys of an endpoint, such as `base_url`, `params` and `cache_dir`.

    Examples:
        >>> OpenAIModel("my-model", base_url="http://localhost:8000/v1", cache_dir="recordings")
        OpenAIModel('my-model')
    """

    provider = "openai"


class AnthropicModel(_OfProvider):
    """A model of Anthropic's, with the arguments of an `OpenAIModel`. It gives no log-probabilities."""

    provider = "anthropic"
