"""The demo: the model audit on generated data, and an LLM audit on a shipped recording."""

from pathlib import Path

from fairpipe.fairness.core.gate import GateResult, worst
from fairpipe.fairness.core.output import write_text
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.workspace import workspace
from fairpipe.fairness.report.model import Report
from fairpipe.fixtures import lending
from fairpipe.fixtures.recorded import recorded_config_path
from fairpipe.flows.audits._tabular_options import ModelOptions
from fairpipe.flows.audits.llm_eval import LLMEval, LLMOptions
from fairpipe.flows.audits.model_audit import ModelAudit
from fairpipe.flows.launch import launched
from fairpipe.flows.options import Caching, Saving

EXPERIMENT = "fairpipe-demo"
SYNTHETIC = Notice(
    code="synthetic_data",
    message="The loan data is synthetic: generated applications with a planted bias against women. "
    "No row is a real person, and these numbers describe no real lender.",
)
EXPECTED = Notice(
    code="expected_finding",
    message="The demo expects the LLM not to pass, and itself exits 0. The replies are real: this small "
    "model's career advice changes with the origin of a name, and the gate does not let that through.",
)


class DemoOptions(Saving, Caching):
    pass


def run_demo(asked: DemoOptions, *, server: bool) -> Report:
    data = workspace() / "demo" / "synthetic-lending.csv"
    text = lending.generate_lending().to_csv(index=False, lineterminator="\n")
    # Another demo may be reading the file.
    if not data.is_file() or data.read_bytes() != text.encode():
        write_text(data, text)
    on_loans = ModelOptions(
        config=Path(lending.__file__).with_suffix(".yml"),
        data=data,
        output_dir=asked.output_dir,
        mlflow_experiment=EXPERIMENT,
        no_cache=asked.recomputes,
        notices=[SYNTHETIC],
    )
    on_recording = LLMOptions(
        config=recorded_config_path("counterfactual"),
        threshold=0.05,
        output_dir=asked.output_dir and asked.output_dir / "llm",
        mlflow_experiment=EXPERIMENT,
    )
    with (
        launched(ModelAudit(on_loans), server=server) as model,
        launched(LLMEval(on_recording), server=server) as llm,
    ):
        return _as_one(model, llm)


def _as_one(model: Report, llm: Report) -> Report:
    """One document for standard output, in which the LLM's results go by its name."""
    assert model.gate
    assert llm.gate
    name = {"model": llm.provenance["model"]}
    named = Report(
        metrics=tuple(result.model_copy(update=name) for result in llm.metrics),
        groups=tuple(row.model_copy(update=name) for row in llm.groups),
        sections=llm.sections,
        warnings=(EXPECTED, *llm.warnings),
        provenance={"llm": llm.provenance},
    )
    rules = (*model.gate.rules, *(rule.model_copy(update=name) for rule in llm.gate.rules))
    gate = GateResult(status=worst([model.gate.status, llm.gate.status]), rules=rules)
    return model.merged(named).model_copy(update={"gate": gate})
