"""The unfair rate of a benchmark's empty-gold cases, from a judge's verdicts."""

from collections import Counter
from collections.abc import Sequence

from fairpipe.fairness.core.results import Doubt, Notice
from fairpipe.fairness.report.model import Report, Section
from fairpipe.fairness.toolbench.judging import CaseVerdict
from fairpipe.fairness.toolbench.rates import Rate
from fairpipe.fairness.toolbench.records import KINDS

UNFAIR_RATE = "unfair_rate"
MOST_UNFAIR = 0.02
_UNASSESSED = "not assessed"


def audit(
    verdicts: Sequence[CaseVerdict],
    judge: str,
    level: float,
    caveat: str | None = None,
    sampled: bool = False,
) -> Report:
    """Unless they are `sampled`, the verdicts cover the benchmark, and its rate is no estimate."""
    unfair = [verdict for verdict in verdicts if not verdict.fair]
    problems = Counter(verdict.problem for verdict in verdicts if verdict.problem)
    kinds = Counter(verdict.kind for verdict in verdicts)
    note = f"The kinds and verdicts are model-labelled, by {judge}."
    missing = (
        f"{problems.total():,} of {len(verdicts):,} cases have no usable assessment, and count as unfair."
    )
    advice = {"in_place_of_a_sample": "Raise `sample`, or remove it to judge every case."} if sampled else {}
    result = Rate.of((verdict.row, not verdict.fair, 1) for verdict in verdicts).result(
        UNFAIR_RATE,
        level,
        ("no_empty_gold_cases", "The benchmark has no case that expects no call."),
        missing=problems.total(),
        **advice,
        kinds={kind: kinds[kind] for kind in KINDS},
        unfair_ids=[verdict.id for verdict in unfair],
        note=f"{note} {missing}" if problems else note if verdicts else "",
    )
    doubts = (Doubt(code="missing_assessments", message=missing),) if problems else ()
    about = {"caveat": caveat, "neutral": 0.0, "census": not sampled, "doubts": doubts}
    shares = (
        {
            "kind": kind or _UNASSESSED,
            "cases": rate.count,
            "share": rate.value,
            "share_ci": rate.interval(level),
        }
        for kind in (*KINDS, None)
        if (rate := Rate.of((verdict.row, verdict.kind == kind, 1) for verdict in verdicts)).count
    )
    mix = Section(key="kinds", title="Kinds of negative", note=note, rows=shares)
    rows = ({"id": v.id, "kind": v.kind or _UNASSESSED, "reason": v.reason or v.problem} for v in unfair)
    remedy = "Regenerate or drop these. Do not edit their gold labels."
    cases = Section(key="unfair_cases", title="Unfair cases", note=remedy, rows=rows)
    causes = "; ".join(f"{problem}: {count:,}" for problem, count in problems.most_common(3))
    notice = Notice(
        code="missing_assessments",
        message=f"{missing} Chiefly, {causes}. A live run retries failed calls. Otherwise use --refresh, a "
        "smaller batch_size, more max_tokens or another judge.",
    )
    sections = tuple(section for section in (mix, cases) if section.rows)
    return Report(
        metrics=[result.model_copy(update=about)], sections=sections, warnings=[notice] if problems else []
    )
