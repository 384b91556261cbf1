"""The stages that generate a tool-calling benchmark, audit one, and run models on one."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fairpipe.fairness.client import calls as client
from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.policy import Decide
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact, Output
from fairpipe.fairness.toolbench.audit import audit
from fairpipe.fairness.toolbench.cases import Suite
from fairpipe.fairness.toolbench.evaluation import evaluate, request_for
from fairpipe.fairness.toolbench.generation.generate import generate
from fairpipe.fairness.toolbench.generation.plan import Generation
from fairpipe.fairness.toolbench.judging import CaseVerdict, batches, judge_request, verdicts
from fairpipe.fairness.toolbench.scoring import Cell, Scoring, score
from fairpipe.tasks.llm import recorded
from fairpipe.tasks.metrics import measured
from fairpipe.tasks.stage import Done, stage, step


@step
def generate_benchmark(job: Generation, resume: bool) -> Done[Report]:
    """Synthesize, check and review each row. The recording and the checkpoint are this task's cache."""
    report = generate(job, resume)
    written = report.sections[0].rows[0]
    return Done(report, f"{written['rows']} of {written['slots']} rows are in {job.config.output}.")


@step
def record_calls(requests: Sequence[Request], endpoint: Endpoint, refresh: bool) -> Done[client.Recorded]:
    """Call the model for what its recording lacks."""
    return recorded(requests, endpoint, refresh)


@stage
def read_assessments(suite: Suite, batch_size: int, source: Recording) -> Output:
    """Replay the judge's replies, and match its assessments to the cases."""
    asked = batches(suite.cases, batch_size)
    replies = client.replay(source.endpoint, list(map(judge_request, asked)), command=source.command)
    found = [one for batch, reply in zip(asked, replies, strict=True) for one in verdicts(batch, reply)]
    return Output(_table(found), f"{len(found):,} cases in {len(asked):,} batches.")


@stage
def measure_unfair_rate(
    assessed: Artifact, judge: str, level: float, caveat: str | None, sampled: bool
) -> Output:
    """Compute the unfair rate and the mix of kinds."""
    found = [CaseVerdict(**row) for row in assessed.read().to_pylist()]
    return measured(audit(found, judge, level, caveat, sampled))


@stage
def score_cells(suite: Suite, rules: Scoring, source: Recording) -> Output:
    """Replay a model's replies, and score each against its gold actions."""
    replies = client.replay(source.endpoint, list(map(request_for, suite.cases)), command=source.command)
    cells = [score(case, reply, rules) for case, reply in zip(suite.cases, replies, strict=True)]
    return Output(_table(cells), f"{sum(cell.passed for cell in cells):,} of {len(cells):,} cells pass.")


@stage
def measure_rates(cells: Artifact, model: str, level: float, decide: Decide, caveat: str | None) -> Output:
    """Compute a model's rates, with their intervals."""
    return measured(evaluate([Cell(**row) for row in cells.read().to_pylist()], model, level, decide, caveat))


def _table(records: Sequence[Any]) -> pa.Table:
    return pa.Table.from_pylist([vars(record) for record in records])
