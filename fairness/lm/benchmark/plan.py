"""Which model, metric and dataset go together, worked out before anything is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fairpipe.fairness.core.config import CI_LEVEL
from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.results import MetricResult, Notice
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.lm.base import fingerprint
from fairpipe.fairness.lm.benchmark.config import BenchmarkConfig
from fairpipe.fairness.lm.benchmark.data import open_data
from fairpipe.fairness.lm.benchmark.models import BenchmarkModel
from fairpipe.fairness.lm.benchmark.policy import narrowed
from fairpipe.fairness.lm.benchmark.scores import Job
from fairpipe.fairness.report.model import Report, Section

GIVEN = "given"
"""The model's name where a metric scores predictions or vectors that were made elsewhere."""
_OF_A_MISMATCH = {"metric", "attribute", "model", "status", "reason", "explanation"}


@dataclass(frozen=True)
class BenchmarkPlan:
    jobs: Sequence[Job]
    heading: Report
    """The models, the provenance, and what does not go together."""
    policy: Policy | None
    first: str | None

    def options(self) -> dict[str, Any]:
        """What `fairpipe verify` needs besides the scores."""
        return {
            "policy": self.policy and self.policy.model_dump(),
            "first_model": self.first,
            "not_applicable": [
                one.model_dump(mode="json", include=_OF_A_MISMATCH) for one in self.heading.metrics
            ],
        }


def plan(
    config: BenchmarkConfig, n_max: int | None, policy: Policy | None, replay_only: bool
) -> BenchmarkPlan:
    data = {entry.label: open_data(entry, n_max) for entry in config.datasets}
    metrics = {entry.label: (entry, entry.built()) for entry in config.metrics}
    pairs = [(name, on) for name, (entry, _) in metrics.items() for on in entry.datasets or data]
    examples, unfit = {}, {}
    for name, on in dict.fromkeys(pairs):
        try:
            examples[name, on] = data[on].examples(metrics[name][1])
        except DataError as error:
            unfit[name, on] = f"{on} is not data for it: {error}"

    models = [BenchmarkModel(entry, replay_only) for entry in config.models]
    about = tuple(model.about() for model in models)
    jobs: list[Job] = []
    skipped: list[MetricResult] = []
    for model in (*models, None):
        label = model.label if model else GIVEN
        for name, on in dict.fromkeys(pairs):
            entry, metric = metrics[name]
            # Ready-made vectors are no model's, and must not be reported as one's.
            given = metric.tasks == (None,) or (None in metric.tasks and _vectors(examples.get((name, on))))
            if (model is None) != (given or not models):
                continue
            if why := unfit.get((name, on)):
                skipped.append(_skipped(name, on, label, "wrong_data", why))
            elif model is None and not given:
                skipped.append(_skipped(name, on, label, "wrong_model", "it needs a model. Name one."))
            else:
                try:
                    headed = model and model.for_metric(metric)
                    jobs.append(Job(entry, label, headed, on, examples[name, on], data[on].lacking))
                except ConfigError as error:
                    skipped.append(_skipped(name, on, label, "wrong_model", str(error)))
    if not jobs:
        reasons = dict.fromkeys(f"{result.metric}: {result.explanation}" for result in skipped)
        raise ConfigError("\n".join(["no model, metric and dataset go together.", *list(reasons)[:6]]))

    # A mismatch escapes the gate only where the metric and the dataset are each there for something else.
    used = [{pair[side] for pair in examples} for side in (0, 1)]
    # A table that has the columns of one that suits the metric was meant for it, and has a bad row.
    suits = {(name, data[on].columns) for name, on in examples if data[on].columns}
    meant = [
        (name, on)
        for name, on in dict.fromkeys(pairs)
        if (name, on) in examples
        or metrics[name][0].datasets
        or name not in used[0]
        or on not in used[1]
        or (name, data[on].columns) in suits
    ]
    sources: dict[str, Any] = {name: own.about for name, own in data.items()}
    notices = [notice for own in data.values() for notice in own.notices]
    if limits := sorted({most for entry in config.datasets if (most := n_max or entry.n_max)}):
        message = f"At most the first {limits[-1]:,} rows of a dataset were read, which are no random sample."
        notices.append(Notice(code="first_rows_only", message=message))
    heading = Report(
        title="Language-model bias benchmark",
        metrics=tuple(skipped),
        sections=(Section(key="models", title="Models", rows=about),) if about else (),
        warnings=tuple(notices),
        provenance={
            "audit": "benchmark",
            "version": VERSION,
            "ci_level": CI_LEVEL,
            "datasets": sources,
            "data_digest": fingerprint(sources),
        },
    )
    return BenchmarkPlan(jobs, heading, narrowed(policy, meant), models[0].label if models else None)


def _vectors(examples: Sequence[Any] | None) -> bool:
    return examples is not None and isinstance(examples[0], dict) and "vector" in examples[0]


def _skipped(metric: str, dataset: str, model: str, reason: str, why: str) -> MetricResult:
    explanation = why[:1].upper() + why[1:] if reason == "wrong_model" else why
    return MetricResult(
        metric=metric,
        attribute=dataset,
        model=model,
        status="not_applicable",
        reason=reason,
        explanation=explanation,
    )
