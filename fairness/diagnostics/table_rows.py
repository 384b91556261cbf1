"""A view's entries, read from a wide or a long table: an id, a label and a value each."""

import re
from collections.abc import Mapping, Sequence

import pyarrow as pa

from fairpipe.fairness.diagnostics.table_cells import Cells
from fairpipe.fairness.diagnostics.table_views import Match, View
from fairpipe.fairness.errors import listed
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.results import Notice
from fairpipe.fairness.tables.table import Table

SCHEMA = pa.schema(
    {
        "view": pa.string(),
        "id": pa.string(),
        "label": pa.string(),
        "text": pa.large_string(),
        "number": pa.float64(),
    }
)


def named_fields(view: View) -> list[str]:
    named = [view.id, *view.label_fields, *view.value_fields, view.trait, view.match and view.match.among]
    return [field for field in named if isinstance(field, str)]


def read_axis(
    table: Table, axis: str, views: Mapping[str, View], where: Mapping[str, Sequence[str]]
) -> tuple[pa.Table, Report, int]:
    """Every view's entries, what the reader must know of them, and the number of rows used."""
    cells = Cells(table)
    first = next(iter(views))
    every = cells.rows(named_fields(views[first])[0], first)
    rows = cells.kept(every, where, "where")
    entries = pa.concat_tables(_read_view(cells, name, view, rows) for name, view in views.items())
    notices = list(table.notices)
    if len(rows) < len(every):
        message = f"By {axis}, the filter keeps {len(rows):,} of {len(every):,} rows, by {listed(where)}."
        notices.append(Notice(code="rows_filtered", message=message))
    return entries, Report(warnings=tuple(notices)), len(rows)


def _read_view(cells: Cells, name: str, view: View, rows: Sequence[int]) -> pa.Table:
    """Each row gives one entry for each of the view's fields of values."""
    width = max(len(view.label_fields), len(view.value_fields))
    labels = _labels(cells, name, view, rows)
    columns: dict[str, list[object]] = {"view": [name] * (width * len(rows))}
    columns["label"] = [label for own in labels * (width // max(len(labels), 1)) for label in own]
    if view.label_key == "role":
        ids = cells.texts(view.id, name, rows) if view.id else [f"data row {row + 1}" for row in rows]
        columns["id"] = [*ids] * width
    if view.value_key in ("text", "template"):
        columns["text"] = [text for field in view.value_fields for text in cells.texts(field, name, rows)]
    else:
        columns["number"] = [
            n for field in view.value_fields for n in _numbers(cells, name, view, field, rows)
        ]
    if view.trait:
        columns["text"] = [*cells.texts(view.trait, name, rows)] * width
    size = len(columns["view"])
    return pa.table([columns.get(f.name) or pa.nulls(size, f.type) for f in SCHEMA], schema=SCHEMA)


def _numbers(cells: Cells, name: str, view: View, field: str, rows: Sequence[int]) -> list[float]:
    numbers = cells.numbers(field, name, rows)
    for row, number in zip(rows, numbers, strict=True):
        if view.count and (number < 0 or number % 1):
            raise cells.wrong(row, field, "a count is a whole number, 0 or more. Correct it.")
        if view.range and not view.range[0] <= number <= view.range[1]:
            raise cells.wrong(row, field, f"the score is outside {name}.range. Correct one of the two.")
    return numbers


def _labels(cells: Cells, name: str, view: View, rows: Sequence[int]) -> list[list[str]]:
    if view.wide:
        return [[label] * len(rows) for label in view.declared]
    raw = [cells.texts(field, name, rows, "" if "" in view.map else None) for field in view.label_fields]
    if view.match:
        among = cells.lists(view.match.among, name, rows)
        items = [_roles(view.match, tags, one) for *tags, one in zip(*raw, among, strict=True)]
        return [list(own) for own in zip(*items, strict=True)]
    known = view.map or {label: label for label in view.declared}
    if not known:
        return raw
    for field, values in zip(view.label_fields, raw, strict=True):
        if (at := next((at for at, value in enumerate(values) if value not in known), None)) is not None:
            key = f"{name}.{'map' if view.map else 'labels'}"
            problem = f"{listed([values[at]])} is not in {key}. Add it, or leave its rows out with `where`."
            raise cells.wrong(rows[at], field, problem)
    return [[known[value] for value in values] for values in raw]


def _roles(match: Match, tags: Sequence[str], among: Sequence[str]) -> list[str]:
    """Unless exactly one option is listed and one is not, they get roles that no contrast names."""

    def key(tag: str) -> str:
        return re.sub(r"[\W_]", "", match.aliases.get(tag, tag).casefold())

    wanted = set(map(key, among))
    roles = [t if t in match.keep else match.found if key(t) in wanted else match.otherwise for t in tags]
    return roles if len(set(roles)) == len(roles) else [f"unassigned {at}" for at in range(len(roles))]
