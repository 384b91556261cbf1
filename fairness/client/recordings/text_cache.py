"""Text caches, as fairpipe 0.12 wrote them: one `<key>.txt` for each reply."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.digests import digest
from fairpipe.fairness.core.errors import DataError, InputError
from fairpipe.fairness.core.output import write_text


class ResponseCache:
    """A folder of replies as text. An audit whose `cache_dir` it is replays them as repeat 0.

    Args:
        cache_dir: The folder, which is made when a reply is first kept.

    Examples:
        >>> cache = ResponseCache("replies")
        >>> key = cache.get_or_compute_key("openai", "my-model", "Say hello.")
        >>> cache.set(key, "Hello.")
        >>> cache.get(key)
        'Hello.'
    """

    def __init__(self, cache_dir: str | PathLike[str]) -> None:
        self.cache_dir = Path(cache_dir)

    @staticmethod
    def get_or_compute_key(
        provider: str, model: str, prompt: str, params: Mapping[str, Any] | None = None
    ) -> str:
        """The name under which the reply to this call is kept."""
        return digest({"provider": provider, "model": model, "prompt": prompt, "params": dict(params or {})})

    def get(self, key: str) -> str | None:
        """The reply, or None."""
        path = self._path(key)
        try:
            return path.read_bytes().decode()  # text mode would translate line ends
        except FileNotFoundError:
            return None
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8")
            raise DataError(f"{path} cannot be read ({cause}). Restore it, or delete it.") from None

    def set(self, key: str, text: str) -> None:
        """Keep a reply."""
        write_text(self._path(key), text)

    def files(self) -> list[Path]:
        """The replies that an audit could replay."""
        return sorted(self.cache_dir.glob("[0-9a-f]" * 64 + ".txt"))

    def _path(self, key: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]*", key):
            raise InputError(f"{key!r} cannot name a file. Take the key from get_or_compute_key.")
        return self.cache_dir / f"{key}.txt"
