"""A model, how to call it, and the check that its config holds no credential."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, PrivateAttr, field_validator, model_validator

from fairpipe.fairness.client.providers import PROVIDERS
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.settings import Settings, Text

if TYPE_CHECKING:
    _ProviderName = str
else:
    _ProviderName = Literal[*PROVIDERS]

_CREDENTIAL = re.compile(
    r"(api|access|secret|private|subscription)_?key|(^|_)(key|token|auth|authorization|bearer|cookie)$"
    r"|secrets?($|_)|password|passwd|credential"
)
_TOKEN_PARAMETERS = re.compile(r"(bos|eos|pad|stop|unk|sep|mask)_token$|cache_key$")
_FREE_TEXT = ("counterfactual", "decision")
"""Sections whose keys are the user's own words."""
_LIMITS = ("max_completion_tokens", "max_tokens")
_USE_ENVIRONMENT = (
    "Set ANTHROPIC_API_KEY or OPENAI_API_KEY in the environment instead, or name a variable in 'api_key_env'."
)


def _refuse_credentials(value: Any) -> None:
    """Whatever is in a config ends up in manifests, reports and MLflow. The message never quotes a value."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            word = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", str(key)).lower()
            if key == "api_key_env":
                # A key that was pasted in place of the name has small letters or dashes.
                if item is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", str(item)):
                    raise ValueError(
                        "'api_key_env' takes the name of a variable, such as MY_API_KEY, and never the key."
                    )
            elif _CREDENTIAL.search(word) and not _TOKEN_PARAMETERS.search(word):
                raise ValueError(f"the key {key!r} looks like a credential. {_USE_ENVIRONMENT}")
            if key not in (*_FREE_TEXT, "tools", "response_format", "output_config", "logit_bias"):
                _refuse_credentials(item)
    elif isinstance(value, list | tuple):
        for item in value:
            _refuse_credentials(item)
    elif isinstance(value, str) and re.match(
        r"(Bearer\s+\S{8,}$|sk-[\w-]{16,}$|hf_[A-Za-z0-9]{30,}$)", value
    ):
        raise ValueError(f"a value looks like a credential. {_USE_ENVIRONMENT}")


class Endpoint(Settings):
    """A model, how to call it, and where its replies are kept."""

    provider: _ProviderName
    """Who runs the model. `openai` is any compatible server, and `huggingface` is this process."""
    model: Text
    """The provider's name for the model; for `huggingface`, a Hub name or a folder."""
    base_url: str | None = None
    """The server's address, in place of the provider's own."""
    api_key_env: str | None = None
    """The variable that holds the server's key. The provider's own key never goes to another server."""
    params: dict[str, JsonValue] = {}
    """What goes with every call, such as `max_tokens`, `temperature` and `system`. A null leaves one out."""
    cache_dir: Path | None = None
    """The recording. With none, the workspace has one for each provider, model and `base_url`."""
    max_requests_per_run: int | None = Field(None, ge=0)
    """The most calls that one run may make, retries included."""
    concurrency: int = Field(8, ge=1, le=256)
    """Calls at once; for a local model, prompts in a batch."""
    max_retries: int = Field(4, ge=0, le=20)
    """Further tries of a call whose failure may pass."""
    timeout: float = Field(120, gt=0)
    """Seconds to wait for the server in one call."""
    batch: bool = False
    """Record through Anthropic's Message Batches, and wait for them: up to 24 hours."""
    _defaults: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="before")
    @classmethod
    def _no_credentials(cls, data: Any) -> Any:
        _refuse_credentials(data)
        return data

    @field_validator("base_url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        address = urlsplit(url or "")
        if url is not None and (address.scheme not in ("http", "https") or not address.hostname):
            raise ValueError("it must start with http:// or https:// and name a host.")
        if "@" in address.netloc or address.query:
            raise ValueError(f"a password or a query there could hold a credential. {_USE_ENVIRONMENT}")
        return url

    @model_validator(mode="after")
    def _fits_the_provider(self) -> Self:
        if self.batch and not PROVIDERS[self.provider].batches:
            raise ValueError("'batch' uses Anthropic's Message Batches. Remove it for this provider.")
        if (self.base_url or self.api_key_env) and self.is_local:
            raise ValueError(
                f"{self.provider!r} runs the model here. For a server, use the provider 'openai'."
            )
        return self

    @property
    def is_local(self) -> bool:
        """Whether the model runs in this process."""
        return PROVIDERS[self.provider].local

    def reply_limit(self) -> int | None:
        """The most tokens in a reply, or None where the provider lets a null leave that out."""
        provider = PROVIDERS[self.provider]
        given = [self.params[key] for key in _LIMITS if key in self.params]
        if provider.optional_limit and given and all(limit is None for limit in given):
            return None
        limit = next((limit for limit in given if limit is not None), provider.max_tokens)
        if isinstance(limit, bool) or not isinstance(limit, int) or limit < 1:
            raise ConfigError(f"'max_tokens' in 'params' is {limit!r}. Give a whole number of 1 or more.")
        return limit

    def with_defaults(self, **defaults: JsonValue) -> Self:
        """With params of ours beneath the user's. A model that refuses such a one is asked without it."""
        params = {name: value for name, value in (defaults | self.params).items() if value is not None}
        other = self.model_copy(update={"params": params})
        other._defaults = frozenset(defaults.keys() - self.params.keys())
        return other

    def sets(self, name: str) -> bool:
        """Whether the user gave this param a value."""
        return self.params.get(name) is not None and name not in self._defaults

    def endpoint(self) -> "Endpoint":
        """The part of a config that reaches the model."""
        return Endpoint(**{key: getattr(self, key) for key in Endpoint.model_fields})


def described(endpoint: Endpoint) -> dict[str, Any]:
    """Whose the replies are, for a report. It holds no address or folder."""
    return endpoint.model_dump(include={"provider", "model", "params"})
