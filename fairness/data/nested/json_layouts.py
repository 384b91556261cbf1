"""The ways in which one JSON document holds a table."""

from typing import Any

from fairpipe.fairness.core.errors import DataError, listed

_USUAL_KEYS = ("data", "rows", "records", "results", "items")


def _all(values: Any, kind: type) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)


def rows_of(document: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """The rows of a document, as pandas and web APIs lay them out. With no table, it is itself the row."""
    columns, data, values = document.get("columns", []), document.get("data", []), list(document.values())
    if _all(columns, str) and _all(data, list):
        if any(len(row) != len(columns) for row in data):
            raise DataError(f"A row of {name} has not one value for each of its 'columns'. Export it again.")
        return [dict(zip(columns, row, strict=True)) for row in data]
    if tables := [key for key, value in document.items() if _all(value, dict)]:
        if len(tables) > 1 and len(tables := [key for key in tables if key in _USUAL_KEYS] or tables) > 1:
            raise DataError(
                f"{name} holds several tables, under {listed(tables)}. Save one as a file of its own."
            )
        return list(document[tables[0]])
    if _all(values, list) and len(set(map(len, values))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if isinstance(data, dict) and len(inner := rows_of(data, name)) > 1:
        return inner
    if not _all(values, dict):
        return [document]
    labels = list(dict.fromkeys(label for value in values for label in value))
    # Both directions are mappings of mappings. Rows are numbered, or else they outnumber the columns.
    numbered = [all(key.isdigit() for key in keys) for keys in (document, labels)]
    if numbered[0] if numbered[0] != numbered[1] else len(document) > len(labels):
        return values
    return [{column: cells.get(label) for column, cells in document.items()} for label in labels]
