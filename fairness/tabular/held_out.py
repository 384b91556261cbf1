"""What a model audit and its check must do alike: load the rows, and count decisions on the held-out ones."""

from typing import TYPE_CHECKING

import pyarrow as pa

from fairpipe.fairness.config import Grouping, Predictions
from fairpipe.fairness.tables.reader import Table, table_from_frame
from fairpipe.fairness.tabular.columns import SCORE, Y_PRED, Y_TRUE
from fairpipe.fairness.tabular.counting import count
from fairpipe.fairness.tabular.counts import Counts

if TYPE_CHECKING:
    import pandas as pd


def load_rows(table: Table, grouping: Grouping, features: list[str] | None) -> "pd.DataFrame":
    """Groups are read as text, so that one called 007 keeps its name."""
    return table.to_pandas(
        text={*grouping.sensitive, *filter(None, [grouping.control])} - set(features or ())
    )


def count_decided(decided: "pa.Table | pd.DataFrame", grouping: Grouping) -> Counts:
    """The rows' groups are already filtered and binned."""
    table = table_from_frame(decided, "the held-out rows")
    columns = Predictions(y_true=Y_TRUE, y_pred=Y_PRED, score=SCORE if SCORE in table.columns else None)
    return count(table, columns, Grouping(sensitive=grouping.sensitive, control=grouping.control))
