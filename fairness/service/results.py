"""The service's answers, kept in the workspace under their run ids."""

import json
import re
import secrets
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.errors import StorageError
from fairpipe.fairness.core.output import write_text
from fairpipe.fairness.core.workspace import workspace_folder
from fairpipe.fairness.report.model import Report

FORMAT_VERSION = 1


def save_result(report: Report) -> dict[str, Any]:
    """Keep the report under a new id, and return its JSON values under that id and the gate's outcome."""
    run_id, gate = secrets.token_hex(16), report.gate
    outcome = {"run_id": run_id, "gate_status": gate and gate.status, "passed": gate and gate.passed}
    result = outcome | dict(json.loads(report.to_json()))
    write_text(_path(run_id), json.dumps({"format_version": FORMAT_VERSION, "result": result}))
    return result


def load_result(run_id: str) -> dict[str, Any] | None:
    """What `save_result` returned, or None if no run has that id."""
    if not re.fullmatch(r"[0-9a-f]{32}", run_id):
        return None
    try:
        stored = json.loads(_path(run_id).read_bytes())
        if stored["format_version"] == FORMAT_VERSION:
            return dict(stored["result"])
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError):
        raise StorageError("the stored result is damaged or cannot be read. Run the audit again.") from None
    raise StorageError("the result was stored by another version of fairpipe. Read it with that version.")


def _path(run_id: str) -> Path:
    return workspace_folder("results") / f"{run_id}.json"
