"""The SHA-256 digest of a value."""

import hashlib
import json
from collections.abc import Callable
from typing import Any


def digest(value: Any, default: Callable[[Any], Any] | None = None) -> str:
    """The digest of a value's JSON, whatever the order of its keys. `default` describes what is not JSON.

    Text caches and toolbench checkpoints hold these digests, so the encoding cannot change.
    """
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), default=default)
    return hashlib.sha256(text.encode()).hexdigest()
