"""Counting an audit's data again, as its flow did."""

from collections.abc import Mapping
from typing import Any

from fairpipe.fairness.core.pipeline_config import PipelineConfig
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.models.formats.skops_files import loads
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.training.held_out import count_decided, load_rows


def recount(table: Table, config: PipelineConfig, options: Mapping[str, Any], model: bytes | None) -> Counts:
    """The counts of the table's predictions, or of the saved model's decisions on the same held-out rows."""
    grouping = config.grouping()
    if config.predictions:
        return count(
            table, config.predictions, grouping, config.positive_label, lower_is_better=config.lower_is_better
        )

    from fairpipe.fairness.training.features import prepare
    from fairpipe.fairness.training.fitting import predict

    assert config.training
    assert model is not None
    # Only fairpipe's own types are trusted: a folder that is being checked must not choose what is loaded.
    loaded = loads(model)
    # The model names its own features: which ones are chosen unasked may change between releases.
    own = [name for name in loaded.feature_names_in_ if name not in grouping.sensitive]
    prepared = prepare(
        load_rows(table, grouping, config.features),
        grouping=grouping,
        target=config.training.target_column,
        positive_label=config.positive_label,
        features=config.features or own,
        train_size=options["train_size"],
        random_state=options["random_state"],
    )
    return count_decided(predict(loaded, prepared.test, prepared.plan), grouping, config.lower_is_better)
