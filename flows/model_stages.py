"""The order of a model audit's stages."""

from dataclasses import dataclass, replace
from functools import partial

from fairpipe.fairness.core.pipeline_config import UNMITIGATED, Candidate, Training
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.models.decision import Decision
from fairpipe.fairness.models.own_code import training_key
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.predictions.favourable import ask_about_harm
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.fairness.training.mitigation.aim import Aim, cut_metrics
from fairpipe.flows.publishing import conclude
from fairpipe.flows.request import Request
from fairpipe.tasks import comparison
from fairpipe.tasks.changes import bootstrap_changes, count_pairs
from fairpipe.tasks.cutoffs import sweep_cutoffs
from fairpipe.tasks.metrics import bootstrap_metrics
from fairpipe.tasks.model import (
    Tuning,
    count_held_out,
    detect,
    objections_to,
    predict,
    prepare_features,
    reweight,
    train,
    validate_data,
)
from fairpipe.tasks.stage import side_by_side
from fairpipe.tasks.verdict import gate

NO_MITIGATION = Notice(
    code="no_mitigation",
    message="Nothing mitigates, so the mitigated model is the baseline. Add TunedReweighting to 'pipeline'.",
)


@dataclass(frozen=True)
class ModelAudit:
    """A report, with the mitigated model and its held-out predictions."""

    report: Report
    model: Artifact
    predictions: Artifact


@dataclass(frozen=True)
class _Model:
    stages: list[Artifact]
    """Those that made it, the last of which holds it."""
    decided: Artifact
    counts: Artifact


def run_model_stages(
    request: Request, notices: list[Notice] | None = None, watch: Watch | None = None
) -> ModelAudit:
    config, data, settings = request.config, request.data, request.measurement
    assert config.training
    grouping, policy = config.grouping(), config.gate_policy()
    columns = grouping, config.training.target_column, config.features
    train_size, seed = request.publication.options["train_size"], settings.random_state

    validated = validate_data(
        data, *columns, config.expectations, settings.min_group_size, config.positive_label
    )
    features = prepare_features(data, *columns, config.positive_label, train_size, seed)
    stages = [validated, features, detect(features, config.benchmarks, config.proxy_threshold, config.alpha)]
    chosen, trials = Candidate(pipeline=config.pipeline), {}
    if config.compare:
        candidates = {UNMITIGATED: Candidate(method="weighted"), **config.compare}
        validation = comparison.split_validation(features, seed)
        measured = side_by_side(
            {n: partial(_trial, request, validation, c, n) for n, c in candidates.items()}
        )
        stages.append(choice := comparison.choose_mitigation(measured, policy))
        chosen, trials = candidates[choice.details()["chosen"]], comparison.trials(measured, policy)

    baseline = _fit(request, features, Candidate(method="weighted"), "baseline")
    heading = request.heading.extended(warnings=notices or ())
    if not config.lower_is_better:
        target = config.training.target_column
        heading = heading.extended(warnings=ask_about_harm([target], None, config.positive_label))
    if chosen.pipeline or chosen.training(config.training) != Candidate(method="weighted").training(
        config.training
    ):
        mitigated = _fit(request, features, chosen, "mitigated", baseline.counts)
    else:
        mitigated, heading = baseline, heading.extended(warnings=() if config.compare else [NO_MITIGATION])
    evidence = {"counts-baseline": baseline.counts, "counts-mitigated": mitigated.counts}
    for name, model in (("baseline", baseline), ("mitigated", mitigated)):
        stages += [*model.stages, bootstrap_metrics.labelled(name)(model.counts, settings, name)]
    swept = {"baseline": baseline.counts} if mitigated is not baseline else {}
    stages.append(sweep_cutoffs(swept | {"mitigated": mitigated.counts}, cut_metrics(policy), settings))
    if mitigated is not baseline:
        evidence["pairs"] = count_pairs(baseline.decided, mitigated.decided, grouping, config.lower_is_better)
        stages.append(bootstrap_changes(evidence["pairs"], settings))
    to, saved = replace(request.publication, evidence=evidence, trials=trials), mitigated.stages[-1]
    report = gate(heading.extended(warnings=objections_to(saved)), stages, policy, "mitigated")
    return ModelAudit(conclude(report, to, watch, saved), saved, mitigated.decided)


def _trial(request: Request, validation: Artifact, candidate: Candidate, name: str) -> Artifact:
    label = f"try-{name}"
    counts = _fit(request, validation, candidate, label).counts
    return bootstrap_metrics.labelled(label)(counts, request.measurement, "validation")


def _fit(
    request: Request, features: Artifact, candidate: Candidate, label: str, baseline: Artifact | None = None
) -> _Model:
    config, settings = request.config, request.measurement
    assert config.training
    training: Training = candidate.training(config.training)
    train_size, seed = request.publication.options["train_size"], settings.random_state
    aim = Aim(
        policy=config.gate_policy(),
        min_group_size=settings.min_group_size,
        held_out_share=(1 - train_size) / train_size,
        ci_level=settings.ci_level,
        decision=Decision.of(config.training, config.lower_is_better),
    )
    run = training_key(training)
    # A stage gets the policy only if it aims at it, so that a new threshold leaves the others cached.
    stages = []
    if steps := candidate.pipeline:
        tuned = any(step.transformer == "TunedReweighting" for step in steps)
        tuning = Tuning(aim=aim, training=training, random_state=seed, run=run) if tuned else None
        stages.append(
            reweight.labelled(None if label == "mitigated" else label)(
                features, steps, config.benchmarks, tuning
            )
        )
    aimed = None if training.method == "weighted" else aim
    model = train.labelled(label)(
        features, stages[0] if stages else None, training, aim.decision, seed, aimed, run
    )
    decided = predict.labelled(label)(model, features)
    counts = count_held_out.labelled(label)(
        decided, model, config.grouping(), aim.decision, settings.min_group_size, baseline
    )
    return _Model([*stages, model], decided, counts)
