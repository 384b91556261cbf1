"""What MLflow's UI shows of a report besides its numbers: a description, a table and a dataset."""

import json
from typing import TYPE_CHECKING, Any

from fairpipe.fairness.report.markdown import render_summary
from fairpipe.fairness.report.model import GroupRow, Report

if TYPE_CHECKING:
    from mlflow.entities import DatasetInput

GROUPS = "groups.json"
_MAX_VERDICT, _MAX_NAME, _MAX_DIGEST = 5000, 500, 36


def verdict_markdown(report: Report) -> str:
    """The top of the report, in as many whole lines as fit in a tag."""
    top = render_summary(report)
    return top if len(top) <= _MAX_VERDICT else top[:_MAX_VERDICT].rpartition("\n")[0] + "\n- …\n"


def view_tags(report: Report) -> dict[str, str]:
    """The tags from which the UI takes a run's description, and learns that a file is a table."""
    tables = [{"path": GROUPS, "type": "table"}] if report.groups else []
    return {"mlflow.note.content": verdict_markdown(report), "mlflow.loggedArtifacts": json.dumps(tables)}


def group_table(report: Report) -> bytes:
    """The per-group rows in the layout of `log_table`, which would round them and make floats of counts."""
    rows = [_cells(row) for row in report.groups]
    columns = list(dict.fromkeys(key for row in rows for key, cell in row.items() if cell is not None))
    data = [[row.get(key) for key in columns] for row in rows]
    return json.dumps({"columns": columns, "data": data}).encode()


def _cells(row: GroupRow) -> dict[str, Any]:
    cells = {}
    for key, cell in json.loads(row.model_dump_json()).items():
        if key.endswith("_ci"):
            cells[f"{key}_low"], cells[f"{key}_high"] = cell or (None, None)
        else:
            cells[key] = cell
    return cells


def dataset_input(report: Report) -> "DatasetInput | None":
    """The data by name and digest alone. An LLM audit's data is its model's recorded replies."""
    from mlflow.entities import Dataset, DatasetInput, InputTag

    about = report.about
    if not (digest := about.data_digest):
        return None
    name = (about.data or f"replies of {about.model}")[:_MAX_NAME]
    dataset = Dataset(name, digest[:_MAX_DIGEST], "local", json.dumps({"uri": name}))
    return DatasetInput(dataset, [InputTag("mlflow.data.context", "audit")])
