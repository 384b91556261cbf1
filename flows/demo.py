"""The demo: the model audit on generated data."""

from pathlib import Path

from fairpipe.fairness.output import write_text
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.results import Notice
from fairpipe.fairness.workspace import workspace
from fairpipe.fixtures import lending
from fairpipe.flows.launch import launch_audit

SYNTHETIC = Notice(
    code="synthetic_data",
    message="The data is synthetic: generated loan applications with a planted bias against women. "
    "No row is a real person, and these numbers describe no real lender.",
)


def run_demo(output_dir: Path | None, *, server: bool, refresh: bool) -> Report:
    data = workspace() / "demo" / "synthetic-lending.csv"
    text = lending.generate_lending().to_csv(index=False, lineterminator="\n")
    # Another demo may be reading the file.
    if not data.is_file() or data.read_bytes() != text.encode():
        write_text(data, text)
    return launch_audit(
        Path(lending.__file__).with_suffix(".yml"),
        data,
        server=server,
        output_dir=output_dir,
        mlflow_experiment="fairpipe-demo",
        refresh=refresh,
        notices=[SYNTHETIC],
    )
