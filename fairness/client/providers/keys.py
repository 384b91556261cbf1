"""Which key goes to a server, if any."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.providers.address import address, base_url, is_trusted
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.http import is_loopback

_SHORTEST = 12
"""Anything shorter is a placeholder such as `EMPTY`, and a word that a reply may well hold."""


@dataclass(frozen=True)
class Key:
    """What is sent, which may be nothing, and what to tell a user whose server refuses it."""

    remedy: str
    variable: str = ""
    value: str = field(default="", repr=False)

    def hidden_in_reply(self, text: str) -> str:
        return text.replace(self.value, "[key]") if len(self.value) >= _SHORTEST else text

    def hidden_in_error(self, text: str) -> str:
        text = text.replace(self.value, "[key]") if self.value else text
        return re.sub(r"\bsk-[\w*.-]+", "[key]", text)  # servers also quote a key's two ends


def key_for(endpoint: Endpoint, defaults: Sequence[str]) -> Key:
    """The variable that the config names, or else the first of the provider's own that is set."""
    if not (endpoint.api_key_env or is_trusted(endpoint)):
        return Key(
            f"No key was sent, as {defaults[0]} is not meant for {address(endpoint).host}. "
            "Give 'api_key_env' the name of the variable that holds this server's key."
        )
    names = [endpoint.api_key_env] if endpoint.api_key_env else defaults
    variable = next((name for name in names if os.environ.get(name, "").strip()), names[0])
    value = os.environ.get(variable, "").strip()
    if not value and (endpoint.api_key_env or not is_loopback(base_url(endpoint))):
        raise ConfigError(
            f"calling {endpoint.model} needs a key. Set {variable} in the environment, "
            "to any word if the server checks none."
        )
    if not re.fullmatch(r"[!#-\[\]-~]*", value):
        raise ConfigError(f"{variable} holds a space, a quote or an odd character. Set it again.")
    return Key(f"Check {variable}, and that it may use this model.", variable, value)
