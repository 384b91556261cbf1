"""The stages that turn a table and a model that exists already into counts."""

from fairpipe.fairness.config import Grouping, Predictions
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.store import Artifact, Output
from fairpipe.fairness.tables.reader import table_from_frame
from fairpipe.fairness.tabular import counting
from fairpipe.fairness.tabular.model_files import ModelFile
from fairpipe.tasks.dataset import Dataset
from fairpipe.tasks.metrics import counted
from fairpipe.tasks.stage import stage


@stage
def predict(
    model: ModelFile,
    data: Dataset,
    predictions: Predictions,
    grouping: Grouping,
    features: list[str] | None,
    positive_label: str | None,
) -> Output:
    """Decide on every row. The table holds groups, labels, decisions and scores, and no features."""
    from fairpipe.fairness.tabular.existing_model import decide

    with data.reading() as table:
        decided = decide(model, table, predictions, grouping, features, positive_label)
    return Output(
        decided.rows,
        f"Decided {len(decided.rows):,} rows.",
        Report(warnings=tuple(decided.notices), provenance={"features": decided.features}),
        {"predictions": decided.predictions.model_dump(mode="json")},
    )


@stage
def count_decisions(decided: Artifact, grouping: Grouping, trained_on_rows: bool) -> Output:
    """Reduce a model's decisions to counts."""
    table = table_from_frame(decided.read(), "the model's decisions")
    counts = counting.count(table, Predictions(**decided.details()["predictions"]), grouping)
    return counted(counts.noting(trained_on_rows=trained_on_rows))
