"""How each kind of audit is recomputed from its folder. A new kind adds one function to `KINDS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa

from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.core.metric_registry import METRICS
from fairpipe.fairness.core.pipeline_config import load_config
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.predictions.changes import changes
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.pairs import Pairs
from fairpipe.fairness.predictions.measure import measure
from fairpipe.fairness.predictions.quantities import LACKS, RATES
from fairpipe.fairness.report.model import GroupRow, Report
from fairpipe.fairness.storage.evidence import details_of

_OF_SCORES = tuple(name for name in LACKS if name not in RATES)


@dataclass(frozen=True)
class Evidence:
    """What a folder says that its audit was given."""

    config: dict[str, Any]
    options: dict[str, Any]
    tables: Mapping[str, pa.Table]
    """By their names in `Publication.evidence`."""


@dataclass(frozen=True)
class Recomputed:
    """As much of the report as the evidence gives, and how it was to be gated."""

    findings: Report
    policy: Policy | None
    model: str | None = None


def _tabular(evidence: Evidence) -> Recomputed:
    config, tables = load_config(obj=evidence.config), evidence.tables
    settings = config.measurement(evidence.options["min_group_size"], evidence.options["random_state"])
    parts = [
        _measured(table, settings, name.partition("-")[2] or None)
        for name, table in tables.items()
        if name.partition("-")[0] == "counts"
    ]
    if "pairs" in tables:
        parts.append(Report(sections=(changes(Pairs.from_arrow(tables["pairs"]), settings),)))
    model = "mitigated" if config.training else None
    return Recomputed(reduce(Report.merged, parts, Report()), config.gate_policy(), model)


def _measured(table: pa.Table, settings: Measurement, model: str | None) -> Report:
    counts = Counts.from_arrow(table)
    report = measure(counts, settings, model)
    if not details_of(table).get("scores_withheld"):
        return report

    def decided(row: GroupRow) -> GroupRow:
        cells = row.model_dump().items()
        return GroupRow(
            **{key: v for key, v in cells if not key.removeprefix("crude_").startswith(_OF_SCORES)}
        )

    left = {
        "metrics": tuple(r for r in report.metrics if METRICS[r.metric].quantities[0] in RATES),
        "groups": tuple(map(decided, report.groups)),
        "sections": () if counts.layout.regression else report.sections,
    }
    return report.model_copy(update=left)


def _llm(evidence: Evidence) -> Recomputed:
    from fairpipe.fairness.llm.evidence import read_answer
    from fairpipe.fairness.llm.measure import measure_bbq, measure_replies, with_caveat
    from fairpipe.fairness.llm.panel import LLMMeasurement
    from fairpipe.fairness.llm.scoring import Scores

    design = evidence.tables["design"]
    given = details_of(design)
    settings = LLMMeasurement(**given["settings"] | evidence.options)
    scores = {}
    for name in given["scores"]:
        table = evidence.tables[f"scores-{name}"]
        scores[name] = Scores.load(table, details_of(table))
    parts = [measure_replies(design, scores, settings)] if scores else []
    if design["item"].null_count < len(design):
        parts.append(measure_bbq(design, settings, read_answer))
    report = with_caveat(reduce(Report.merged, parts, Report()), given["caveat"])
    # Any other section may quote the replies, which the folder does not hold.
    counted = tuple(
        section for section in report.sections if section.key in ("refusal_kinds", "bbq", "distances")
    )
    policy = given["policy"] and Policy.model_validate(given["policy"])
    return Recomputed(report.model_copy(update={"sections": counted}), policy)


def _toolbench(evidence: Evidence) -> Recomputed:
    from fairpipe.fairness.toolbench.evidence import recompute

    return recompute(evidence)


def _benchmark(evidence: Evidence) -> Recomputed:
    from fairpipe.fairness.lm.benchmark.findings import recompute

    return recompute(evidence)


def _diagnosis(evidence: Evidence) -> Recomputed:
    from fairpipe.fairness.diagnostics.recompute import recompute

    return Recomputed(*recompute(evidence.config, evidence.options["random_state"], evidence.tables))


KINDS: dict[str, Callable[[Evidence], Recomputed]] = {
    "benchmark": _benchmark,
    "prediction": _tabular,
    "model": _tabular,
    "llm": _llm,
    "dataset": _diagnosis,
    "scorer": _diagnosis,
    "toolbench_audit": _toolbench,
    "toolbench_eval": _toolbench,
}
"""By `audit` in a report's provenance."""
