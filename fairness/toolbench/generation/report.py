"""What a generation reports. Every count describes the rows that were written."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from fairpipe.fairness.client.endpoint import described
from fairpipe.fairness.client.recordings.reports import recordings_caveat
from fairpipe.fairness.core.digests import digest
from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import MetricResult, Notice
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.toolbench.benchmark import Benchmark, Call
from fairpipe.fairness.toolbench.generation.attempts import SlotOutcome
from fairpipe.fairness.toolbench.generation.config import COVERAGE, FILLED
from fairpipe.fairness.toolbench.generation.plan import Generation
from fairpipe.fairness.toolbench.wording import refusal_lint


def provenance(job: Generation) -> dict[str, Any]:
    """Who made the rows. It holds no time, address or folder, so a replay writes the same bytes."""
    config = job.config
    caveat = recordings_caveat(config.generator, config.reviewer)
    return {
        "fairpipe_version": VERSION,
        "labels": "model-labelled",
        "generator": described(config.generator),
        "reviewer": described(config.reviewer),
        **({"caveat": caveat} if caveat else {}),
    }


def failures(outcomes: Sequence[SlotOutcome]) -> str:
    failed = [outcome for outcome in outcomes if outcome.row is None]
    first = " ".join(f"[{outcome.slot.id}] {outcome.reason}" for outcome in failed[:5])
    return (
        f"{len(failed):,} of {len(outcomes):,} slots failed{', the first five' * (len(failed) > 5)}: {first}"
    )


def generation_report(job: Generation, benchmark: Benchmark, outcomes: Sequence[SlotOutcome]) -> Report:
    eligible, coverage = len(job.catalogue.eligible(job.config.exclude)), benchmark.coverage
    shares = {
        COVERAGE: (coverage.scheduled_action_count, eligible),
        FILLED: (benchmark.case_count, len(outcomes)),
    }
    caveat = benchmark.provenance.get("caveat")
    metrics = tuple(
        MetricResult(metric=name, value=count / total, caveat=caveat, details={"count": count, "of": total})
        for name, (count, total) in shares.items()
    )
    negatives = sum(len(row.negatives()) for row in benchmark.rows)
    written = {
        "status": benchmark.status,
        "slots": len(outcomes),
        "rows": benchmark.case_count,
        "positives": sum(1 for _ in benchmark.probes()) - negatives,
        "negatives": negatives,
        "tools": coverage.action_count,
        "eligible_tools": eligible,
        "covered_tools": coverage.scheduled_action_count,
        "complete": coverage.complete,
    }
    note = f"Written to {job.config.output.name}. Each row's seed counts as a positive."
    return Report(
        title="Tool benchmark generation",
        metrics=metrics,
        sections=(Section(key="benchmark", title="Benchmark", note=note, rows=(written,)), *_work(outcomes)),
        warnings=tuple(Notice(code=code, message=text) for code, text in _warnings(job, benchmark, outcomes)),
        provenance={
            "audit": "toolbench_generate",
            **benchmark.provenance,
            "catalogue_digest": coverage.catalog_digest,
            "data_digest": digest(benchmark.plain()),
        },
    )


def _work(outcomes: Sequence[SlotOutcome]) -> Iterator[Section]:
    attempts = [attempt for outcome in outcomes for attempt in outcome.attempts]
    calls = {
        "generator": [attempt.generator for attempt in attempts],
        "reviewer": [attempt.reviewer for attempt in attempts if attempt.reviewer],
    }
    yield Section(
        key="usage",
        title="Calls and tokens",
        note="Of every slot's attempts, replayed ones too. Work that a collision undid is not counted.",
        rows=tuple({"role": role, "model": own[0].model, **_totals(own)} for role, own in calls.items()),
    )
    kinds = Counter(
        assessment.kind
        for attempt in attempts
        if attempt.review
        for assessment in attempt.review.negative_assessments
    )
    yield Section(
        key="kinds",
        title="Kinds of negative (model-labelled)",
        note="As the reviewer labelled them, in rejected candidates too. Only pure refusals are written.",
        rows=tuple({"kind": kind, "assessments": count} for kind, count in kinds.most_common()),
    )
    if codes := Counter(issue.code for attempt in attempts for issue in attempt.issues):
        rows = ({"code": code, "issues": count} for code, count in codes.most_common())
        yield Section(key="issues", title="Why attempts were rejected", rows=rows)


def _totals(calls: list[Call]) -> dict[str, Any]:
    """A total is unknown, and not smaller, if any part of it is."""
    totals: dict[str, Any] = {"calls": len(calls)}
    for name in ("input_tokens", "output_tokens", "cost"):
        parts = [getattr(call, name) for call in calls]
        totals[name] = None if None in parts else sum(parts)
    return totals


def _warnings(
    job: Generation, benchmark: Benchmark, outcomes: Sequence[SlotOutcome]
) -> Iterator[tuple[str, str]]:
    config, catalogue = job.config, job.catalogue
    yield (
        "model_labelled",
        f"The cases were written by {config.generator.model}, and their kinds and reviews are model-labelled "
        f"by {config.reviewer.model}. The benchmark is a draft until a person approves it.",
    )
    if benchmark.case_count < len(outcomes):
        yield "partial_generation", failures(outcomes)
    covered = {row.target.route for row in benchmark.rows}
    if left := [tool.name for tool in catalogue.eligible(config.exclude) if tool.route not in covered]:
        yield "incomplete_coverage", f"No row has the target {listed(left)}."
    if shared := sorted(
        {tool.name for tool in catalogue.tools} - {tool.name for tool in catalogue.eligible()}
    ):
        yield "ambiguous_tools", f"Several schemas have {listed(shared)}, so those are loaded but no target."
    if config.generator.model == config.reviewer.model:
        yield "self_review", f"{config.reviewer.model} reviewed its own cases. Prefer a different reviewer."
    linted = [
        f"{row.id}/{case.id} ({fault})"
        for row in benchmark.rows
        for case in row.negatives().values()
        if (fault := refusal_lint(case.utterance))
    ]
    if linted:
        yield (
            "refusal_wording",
            f"{len(linted):,} accepted negative(s) do not have the shape of an English refusal. Read them "
            f"before approving, starting with {', '.join(linted[:5])}.",
        )
