"""Recomputing a saved audit or evaluation from its verdicts or cells, for `fairpipe verify`."""

from functools import reduce

from fairpipe.fairness.checks.recompute import Evidence, Recomputed
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.report.model import EVERY_MODEL, Report
from fairpipe.fairness.toolbench.audit import audit
from fairpipe.fairness.toolbench.evaluation import evaluate
from fairpipe.fairness.toolbench.judging import Verdict
from fairpipe.fairness.toolbench.scoring import Cell


def recompute(evidence: Evidence) -> Recomputed:
    options, tables = evidence.options, evidence.tables
    policy, level = options["policy"] and Policy.model_validate(options["policy"]), options["ci_level"]
    models = list(zip(options["model_names"], options["caveats"], strict=True))
    if "verdicts" in tables:
        [(judge, caveat)] = models
        verdicts = [Verdict(**row) for row in tables["verdicts"].to_pylist()]
        return Recomputed(audit(verdicts, judge, level, caveat, options.get("sampled", False)), policy)
    decide = policy.decide if policy else "point"
    parts = (
        evaluate([Cell(**row) for row in tables[f"cells-{place}"].to_pylist()], name, level, decide, caveat)
        for place, (name, caveat) in enumerate(models, 1)
    )
    return Recomputed(reduce(Report.merged, parts), policy, EVERY_MODEL)
