"""Which folder, and which replies in it, are those of one model with one set of params on one server."""

import hashlib
import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.live import live_allowed
from fairpipe.fairness.client.providers.address import address, is_providers, named_url
from fairpipe.fairness.client.recordings.manifest import Server, Source, read_contents
from fairpipe.fairness.core.workspace import workspace_folder
from fairpipe.fairness.data.files import file_digest
from fairpipe.fairness.storage.cache import RECORDINGS

JOURNALS = ".journal-*.jsonl"
_WEIGHTS = ("*.safetensors", "*config.json", "chat_template.*")


def recording_folder(endpoint: Endpoint) -> Path:
    """`cache_dir`, or else a folder in the workspace that is the same for every audit of this model."""
    if endpoint.cache_dir is not None:
        return endpoint.cache_dir
    # Two servers can serve different models under one name.
    identity = json.dumps([endpoint.provider, endpoint.model, (endpoint.base_url or "").rstrip("/")])
    slug = re.sub(r"[^a-z0-9]+", "-", endpoint.model.lower())[-40:].strip("-")
    return workspace_folder(RECORDINGS) / f"{slug}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}"


def server_of(endpoint: Endpoint) -> Server | None:
    """Where the endpoint's calls go. None for a model of the Hub, and for a folder that is not here."""
    if endpoint.provider == "huggingface":
        found_files = sorted(path for pattern in _WEIGHTS for path in Path(endpoint.model).glob(pattern))
        stamps = tuple(
            (path.resolve(), path.stat().st_size, path.stat().st_ctime_ns)
            for path in found_files
            if path.is_file()
        )
        return Server(weights_digest=_weights_digest(stamps)) if stamps else None
    found = address(endpoint)
    # A gateway's path can choose the model. It can also hold a secret, and a manifest is committed.
    return Server(
        host=found.host,
        path_digest=_digest(found.path) if found.path else None,
        from_environment=not (endpoint.base_url or is_providers(endpoint)),
    )


def source_id(endpoint: Endpoint, *, live: bool = False) -> str:
    """The key of the endpoint's replies in its folder. With `live`, as if calls were allowed."""
    model, server = _model_id(endpoint), server_of(endpoint)
    contents = read_contents(folder := recording_folder(endpoint))
    sources = contents.sources if contents else {}
    alike = {key: source.server for key, source in sources.items() if _model_id(source) == model}
    if server is None:  # A replay in CI need not have the weights.
        return next(iter(alike)) if len(alike) == 1 else model
    for key, recorded in alike.items():
        if recorded and recorded.place == server.place:
            return key
    # A recording that names no server answers for any, and so does the journal of its first run.
    if (alike[model] is None) if model in alike else (folder / JOURNALS.replace("*", model)).exists():
        return model
    # A replay in CI has the config, but not the variable that gave the address.
    if not (named_url(endpoint) or live or live_allowed()):
        from_environment = [key for key, recorded in alike.items() if recorded and recorded.from_environment]
        if len(from_environment) == 1:
            return from_environment[0]
    return _digest(json.dumps([model, *server.place]))


def other_servers(endpoint: Endpoint) -> list[Server]:
    """The servers, but for the endpoint's, from which the folder has this model's replies."""
    contents, own = read_contents(recording_folder(endpoint)), source_id(endpoint)
    return [
        source.server
        for key, source in (contents.sources.items() if contents else ())
        if key != own and source.server and _model_id(source) == _model_id(endpoint)
    ]


@lru_cache(maxsize=8)
def _weights_digest(stamps: tuple[tuple[Path, int, int], ...]) -> str:
    """Weights are large, so they are read again only once a file's size or time has changed."""
    return _digest(" ".join(file_digest(path) for path, _, _ in stamps))


def _model_id(model: Endpoint | Source) -> str:
    """A temperature of 0 and one of 0.0 are the same."""
    params: Any = json.loads(
        json.dumps(model.params), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n
    )
    return _digest(json.dumps([model.provider, model.model, params], sort_keys=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
