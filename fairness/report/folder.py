"""An audit as a folder of files, with a manifest that gives the format's version and each file's digest."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from fairpipe.fairness.errors import StorageError
from fairpipe.fairness.output import atomic_path
from fairpipe.fairness.report.model import Report

FORMAT_VERSION = 1
CONFIG, MANIFEST, MODEL = "config.json", "manifest.json", "model.skops"


def report_files(report: Report, config: Mapping[str, Any]) -> dict[str, bytes]:
    """The report in each format, and the config behind it, by file name."""
    texts = {
        "report.md": report.to_markdown(),
        "report.json": report.to_json(),
        "report.html": report.to_html(),
        CONFIG: _json(config),
    }
    return {name: text.encode() for name, text in texts.items()}


def check_folder(folder: Path) -> None:
    """Refuse a folder that cannot be written, before the work is done and without creating it."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise StorageError(
            f"the output folder {folder} cannot be written ({error.strerror}). Choose a writable folder."
        ) from None


def write_folder(folder: Path, files: Mapping[str, bytes], about: Mapping[str, Any]) -> None:
    """Write every file or none. `about` goes into the manifest."""
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = _json({"format_version": FORMAT_VERSION, **about, "sha256": digests})
    stale_model = MODEL not in files and _holds_earlier_model(folder)
    with ExitStack() as drafts:
        # Drafts are renamed in reverse, once all are written, so the manifest arrives last.
        for name, content in {MANIFEST: manifest.encode(), **files}.items():
            if (folder / name).is_dir():
                raise StorageError(f"{folder / name} is a folder. Move it, or choose another output folder.")
            drafts.enter_context(atomic_path(folder / name)).write_bytes(content)
    if stale_model:
        (folder / MODEL).unlink(missing_ok=True)


def _holds_earlier_model(folder: Path) -> bool:
    """Whether the folder's model is an earlier audit's, which the new report would seem to describe."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        recorded = json.loads((folder / MANIFEST).read_bytes())["sha256"][MODEL]
        return bool(recorded == hashlib.sha256((folder / MODEL).read_bytes()).hexdigest())
    return False


def _json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
