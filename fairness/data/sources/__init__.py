"""The sources. Each module has `open_if_own(origin)`, which gives a `DataSource` or None."""

from importlib import import_module
from pkgutil import iter_modules

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.data.source import DataOrigin, DataSource

_CATCH_ALLS = ("delta", "many_files", "parquet", "workbook", "json_lines", "delimited")
"""They take any folder, URL, archive or text, so they are asked after all the others, in this order."""


def open_source(origin: DataOrigin) -> DataSource:
    """The first source that takes the origin for its own. A file is told by its content, not by its name."""
    names = [module.name for module in iter_modules(__path__) if module.name not in _CATCH_ALLS]
    offers = (import_module(f"{__name__}.{name}").open_if_own(origin) for name in (*names, *_CATCH_ALLS))
    source: DataSource | None = next(filter(None, offers), None)
    if source is None:
        kind = type(origin.frame).__name__
        raise DataError(f"{origin.name} must be a pandas or Polars frame, or an Arrow table, not {kind}.")
    columns, sheet = origin.how.columns, origin.how.sheet
    if columns and columns != source.names and "columns" not in source.options:
        source.note("columns_ignored", f"{source.name} names its own columns, so --columns was not used.")
    if sheet is not None and "sheet" not in source.options:
        raise DataError(f"{source.name} is not a workbook, so it has no sheet {sheet!r}. Leave `sheet` out.")
    return source
