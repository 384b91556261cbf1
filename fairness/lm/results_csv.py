"""Results as a table."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.lm.base import described


def results_to_csv(
    results: Iterable[MetricResult | Mapping[str, Any]],
    filename: str | PathLike[str],
    output_dir: str | PathLike[str] | None = None,
) -> str:
    """Write a row for each result.

    Args:
        results: Results, or mappings of cells.
        filename: The file to write.
        output_dir: Its folder. By default, the current one.

    Returns:
        The file's path.

    Examples:
        >>> results_to_csv([MetricResult(metric="weat", value=0.4)], "results.csv")
        'results.csv'
    """
    import pandas as pd

    from fairpipe.fairness.data.writer import write_csv

    rows = [_cells(one) for one in ([results] if isinstance(results, MetricResult | Mapping) else results)]
    # As objects, or a gap in a column of whole numbers would turn them into decimals.
    write_csv(pd.DataFrame(rows, dtype=object), path := Path(output_dir or "") / filename)
    return str(path)


def _cells(result: Any) -> dict[str, Any]:
    if isinstance(result, MetricResult):
        low, high = result.ci or (None, None)
        row = result.to_dict()
        result = {key: row.pop(key) for key in ("metric", "attribute", "model", "status", "value")}
        result |= {"ci_low": low, "ci_high": high} | {key: v for key, v in row.items() if key != "ci"}
    if not isinstance(result, Mapping):
        raise DataError(f"a result should be a MetricResult or a mapping, but is {type(result).__name__}.")
    return {
        key: json.dumps(value, default=described) if isinstance(value, Mapping | list | tuple) else value
        for key, value in result.items()
    }
