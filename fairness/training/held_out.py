"""What a model audit and its check must do alike: load the rows, and count decisions on the held-out ones."""

from typing import TYPE_CHECKING

import pyarrow as pa

from fairpipe.fairness.core.config import Grouping, Predictions
from fairpipe.fairness.data.table import Table, table_from_frame
from fairpipe.fairness.predictions.columns import SCORE, Y_PRED, Y_TRUE
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.favourable import turned_round

if TYPE_CHECKING:
    import pandas as pd


def load_rows(table: Table, grouping: Grouping, features: list[str] | None) -> "pd.DataFrame":
    """Groups are read as text, so that one called 007 keeps its name."""
    from fairpipe.fairness.training.screens.leakage import is_identifier

    frame = table.to_pandas(text={*grouping.sensitive, *grouping.controls} - set(features or ()))
    table.check_measures(list(grouping.bins))
    table.check_features(
        frame[features or [n for n in frame.columns if not is_identifier(n, frame[n], len(frame))]]
    )
    return frame


def count_decided(
    decided: "pa.Table | pd.DataFrame", grouping: Grouping, lower_is_better: bool = False
) -> Counts:
    """The rows' groups are already filtered and binned."""
    table = table_from_frame(decided, "the held-out rows")
    columns = Predictions(y_true=Y_TRUE, y_pred=Y_PRED, score=SCORE if SCORE in table.columns else None)
    # A word such as `Unknown` is still here only if the filter named it as a group.
    kept = {name: list(_values(table, name)) for name in grouping.groups}
    counts = count(
        table, columns, Grouping(sensitive=grouping.sensitive, control=grouping.control, groups=kept)
    )
    return turned_round(counts, None) if lower_is_better else counts


def _values(table: Table, column: str) -> set[str]:
    return {name for batch in table.batches([column]) for name in batch[column].unique().to_pylist() if name}
