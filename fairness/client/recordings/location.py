"""Where a model's recording is, and what can be said of it without reading the replies."""

import hashlib
import json
from typing import Any

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.recordings.manifest import (
    caveat_for_cache_dir,
    manifest_with,
    read_contents,
    read_manifest,
)
from fairpipe.fairness.client.recordings.sources import recording_folder, source_id
from fairpipe.fairness.client.recordings.text_cache import ResponseCache

__all__ = [
    "ResponseCache",
    "caveat_for_cache_dir",
    "recording_digest",
    "recording_folder",
    "recording_provenance",
]


def recording_digest(endpoint: Endpoint) -> str:
    """Changes whenever a replay or its caveat could. It hashes the files' bytes and parses no reply."""
    folder = recording_folder(endpoint)
    contents = read_contents(folder)
    described = [contents and contents.model_dump(), caveat_for_cache_dir(folder), source_id(endpoint)]
    digest = hashlib.sha256(json.dumps([*described, recording_provenance(endpoint)]).encode())
    # The bytes too, or a cached stage would hide that the file has since been damaged.
    for path in [*([folder / contents.file] if contents else []), *ResponseCache(folder).files()]:
        try:
            digest.update(path.name.encode() + hashlib.sha256(path.read_bytes()).digest())
        except OSError:
            digest.update(b"unreadable")  # replay says why
    return digest.hexdigest()


def recording_provenance(endpoint: Endpoint) -> dict[str, Any]:
    """When the replies were recorded and by what, for a report. It holds no address or folder."""
    folder = recording_folder(endpoint)
    contents = read_contents(folder)
    if contents and (source := contents.sources.get(source_id(endpoint))):
        known = {
            "recorded_at": source.recorded_at,
            "format": f"parquet, version {read_manifest(folder)['format_version']}",
            "served_model": ", ".join(source.served_models),
            "revision": ", ".join(source.revisions),
            "params_left_out": ", ".join(source.left_out),
            "sha256": contents.sha256,
        }
        return {key: value for key, value in known.items() if value}
    if not ResponseCache(folder).files():
        return {}
    recorded_at = manifest_with("recorded_at", folder)[1].get("recorded_at")
    return {**({"recorded_at": recorded_at} if isinstance(recorded_at, str) else {}), "format": "text"}
