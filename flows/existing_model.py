"""The stages by which an existing model stands in for a column of predictions."""

from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.models.model_files import find_model
from fairpipe.fairness.models.own_code import run_key
from fairpipe.fairness.predictions.favourable import ask_about_harm
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.store import Artifact
from fairpipe.fairness.training.mitigation.aim import cut_metrics
from fairpipe.flows.request import Request
from fairpipe.tasks.cutoffs import sweep_cutoffs
from fairpipe.tasks.existing_model import count_decisions, predict

_NO_EVIDENCE = "Figures on rows that a model was trained on are no evidence of how it treats new people."


def count_with_model(request: Request) -> tuple[Report, Artifact]:
    """The heading, with what the report must say of the model, and the counts of its decisions."""
    config, data = request.config, request.data
    assert config.predictions
    assert config.predictions.model
    model = find_model(config.predictions.model)
    # Where the model is kept is no part of the cache key.
    asked = config.predictions.model_copy(update={"model": model.digest})
    decided = predict(
        model,
        data,
        asked,
        config.grouping(),
        config.features,
        config.positive_label,
        config.lower_is_better,
        run_key(asked.trusted),
    )

    notices = [] if config.lower_is_better else ask_about_harm([asked.y_true], None, config.positive_label)
    same_file = model.origin is not None and model.origin.data_digest == data.digest
    if trained_on_rows := same_file or decided.details()["trained_on_rows"]:
        message = f"The model was trained on rows of this very table. {_NO_EVIDENCE} Audit it on other rows."
        notices.append(Notice(code="training_rows", message=message))
    elif request.for_training:
        message = f"Every row was audited, and none held out. {_NO_EVIDENCE} Check that it saw none of these."
        notices.append(Notice(code="maybe_training_rows", message=message))
    about = {"model_source": model.name, "model_digest": model.digest}
    heading = request.heading.extended(warnings=notices, provenance=about).merged(decided.findings())
    settings = request.measurement
    counts = count_decisions(
        decided, config.grouping(), trained_on_rows, config.lower_is_better, settings.min_group_size
    )
    curve = sweep_cutoffs({"": counts}, cut_metrics(config.gate_policy()), settings)
    return heading.merged(curve.findings()), counts
