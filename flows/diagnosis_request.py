"""What a dataset or scorer audit was asked to do, after the checks that need no pass over the rows."""

from dataclasses import dataclass, replace
from pathlib import Path

from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.locations import expand_home, locate
from fairpipe.fairness.core.policy import Metrics, Policy, Thresholds, not_gated
from fairpipe.fairness.core.reading import Reading, with_reading
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.diagnostics.axis_audit import LLMScores, heading
from fairpipe.fairness.diagnostics.cells import locate_field
from fairpipe.fairness.diagnostics.config import LLMSource, load_table_config
from fairpipe.fairness.diagnostics.entries import named_fields
from fairpipe.fairness.diagnostics.plan import AxisPlan, gate_policy, plan_axes
from fairpipe.fairness.diagnostics.scores.llm_scores import read_transcripts
from fairpipe.fairness.report.model import Report
from fairpipe.flows.publishing import as_written, destination
from fairpipe.tasks.dataset import Dataset, open_dataset
from fairpipe.tasks.verdict import Publication


@dataclass(frozen=True)
class Diagnosis:
    source: Dataset | LLMScores
    plans: list[AxisPlan]
    policy: Policy | None
    heading: Report
    publication: Publication
    inputs: tuple[object, ...]
    """What it reads, other than its config."""


def check_diagnosis(
    config: Path,
    data: Path | str | None = None,
    output_dir: Path | None = None,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
    random_state: int = 42,
    mlflow_experiment: str | None = None,
    mlflow_run_name: str | None = None,
    reading: Reading | None = None,
) -> Diagnosis:
    """Check the spec, the options, the file, its fields and the output folder."""
    spec, source = load_table_config(Path(config)), None
    given = {key: value for key, value in reading or () if value}
    if spec.llm and (data is not None or given):
        raise ConfigError(
            f"{config} reads an LLM audit, and no table. Leave --{next(iter(given), 'csv')} out."
        )
    spec = with_reading(spec, given)
    replies = spec.llm and _llm_scores(spec.llm)
    plans = plan_axes(spec, str(config), random_state, replies.dimensions() if replies else ())
    policy = gate_policy(spec, plans, metric, threshold)
    if replies is None:
        if (named := data or spec.data) is None:
            raise ConfigError("no data was named. Give --csv, or set 'data' in the spec.")
        fields = [
            (n, f) for plan in plans for n, view in plan.axis.views().items() for f in named_fields(view)
        ]
        source = open_dataset(place := locate(named), **spec.reading(), needs=[field for _, field in fields])
        kept = place if isinstance(place, str) or str(place) == "-" else expand_home(place).absolute()
        spec = spec.model_copy(update={"data": kept})
        for name, field in fields:
            locate_field(source.table, field, f"{config}: {name}")
    evidence = replies or source
    assert evidence
    about = {"fairpipe_version": VERSION, "data": source.table.name if source else replies and replies.name}
    opening = heading(spec, plans).extended(provenance=about | {"data_digest": evidence.digest})
    if metric and threshold is None:
        opening = opening.extended(warnings=[not_gated()])
    publication = replace(
        destination(config, "diagnose", output_dir, mlflow_experiment, mlflow_run_name),
        config=as_written(spec.model_copy(update={"policy": policy})),
        options={"random_state": random_state},
        data_digest=evidence.digest,
    )
    inputs = (spec.llm.config, spec.llm.transcripts) if spec.llm else (spec.data,)
    return Diagnosis(evidence, plans, policy, opening, publication, inputs)


def _llm_scores(source: LLMSource) -> LLMScores:
    """A config is replayed from its recording. No model is called."""
    if source.transcripts:
        return LLMScores(source.transcripts.name, source, read_transcripts(source.transcripts))
    assert source.config
    from fairpipe.flows.llm_audits import run_llm_stages
    from fairpipe.flows.llm_request import check_llm_request

    audit = run_llm_stages(check_llm_request(source.config), may_record=False)
    return LLMScores(source.config.name, source, audit.transcripts())
