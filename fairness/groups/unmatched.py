"""Whose rows a join left without a match."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from fairpipe.fairness.core.config import Grouping
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.arrow.batches import Floats, raw_values
from fairpipe.fairness.groups.naming import MISSING, cell_text, encode_groups, name_groups, resolve_grouping

if TYPE_CHECKING:
    from fairpipe.fairness.data.table import Table

_MOST_GROUPS = 20


def reading_notices(table: "Table", grouping: Grouping) -> list[Notice]:
    """The notices of a table that has been read, with each count of unmatched rows given by group."""
    notices = list(table.notices)
    if not any(joined.notice for joined in table.matches):
        return notices
    grouping, marked = resolve_grouping(table, grouping), table.with_matches()
    among = ", among the rows that the filter keeps" if table.reading.where else ""
    for joined, marker in zip(table.matches, marked.columns[len(table.columns) :], strict=True):
        if joined.notice is None or joined.notice not in notices:
            continue
        said = [joined.notice.message]
        for column in grouping.sensitive:
            if column in joined.columns:
                said.append(f"That table holds {column!r}, so their group is {MISSING}.")
            else:
                shares = _shares(_rows_by_group(marked, column, marker, grouping))
                said.append(f"By {column!r}{among}: {shares}.")
        notices[notices.index(joined.notice)] = Notice(code=joined.notice.code, message=" ".join(said))
    return notices


def _rows_by_group(table: "Table", column: str, marker: str, grouping: Grouping) -> dict[str, Floats]:
    """Each group's unmatched rows and its matched ones."""
    written: dict[str | None, Floats] = defaultdict(lambda: np.zeros(2))
    for batch, times in table.counted([column, marker], numeric={column} & grouping.bins.keys()):
        codes, values = encode_groups(batch, column, grouping)
        cells = 2 * codes.astype(np.int64) + raw_values(batch.column(marker).cast("int8"))
        for value, rows in zip(
            values, np.bincount(cells, times, 2 * len(values)).reshape(-1, 2), strict=True
        ):
            written[cell_text(value)] += rows
    groups = name_groups(column, list(written), [rows.sum() for rows in written.values()], grouping)
    found = {name: np.zeros(2) for name in (*groups.names, MISSING)}
    for code, kept, both in zip(groups.codes, groups.kept, written.values(), strict=True):
        found[groups.names[code] if code >= 0 else MISSING] += kept * both
    return {name: rows for name, rows in found.items() if rows.any()}


def _shares(groups: dict[str, Floats]) -> str:
    """The groups that lack the largest share come first."""
    ranked = sorted(groups.items(), key=lambda item: -item[1][0] / item[1].sum())
    said = [
        f"{name!r} {rows[0]:,.0f} of {rows.sum():,.0f} ({rows[0] / rows.sum():.1%})"
        for name, rows in ranked[:_MOST_GROUPS]
    ]
    return ", ".join(said) + f", and {len(ranked) - _MOST_GROUPS:,} more groups" * (
        len(ranked) > _MOST_GROUPS
    )
