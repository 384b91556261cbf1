"""`fairpipe init`."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fairpipe.cli import common


def init(
    data: Annotated[str, Argument(help="The table to write a config for.")],
    out: Annotated[Path | None, Option("--out", help="Write the config here instead of printing it.")] = None,
    force: Annotated[bool, Option("--force", help="Replace --out if it exists.")] = False,
    columns: common.Columns = None,
    sheet: common.Sheet = None,
    encoding: common.Encoding = None,
    missing: common.Missing = None,
    sensitive: Annotated[
        list[str] | None, Option("--sensitive", help="A sensitive column. Repeat it, or use commas.")
    ] = None,
    target: Annotated[str | None, Option("--target", help="The column of outcomes.")] = None,
    positive_label: Annotated[
        list[str] | None, Option("--positive-label", help="The positive outcome. Repeatable.")
    ] = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Write a commented config, guessed from a table's names and values, for `fairpipe audit`."""
    from fairpipe.fairness.core.errors import ConfigError
    from fairpipe.fairness.core.locations import expand_home, locate
    from fairpipe.fairness.core.output import write_text
    from fairpipe.fairness.data.table import open_table
    from fairpipe.fairness.storage.overwrites import check_outputs
    from fairpipe.fairness.training.starter.starter_config import CHOOSE, is_unfinished, starter_config

    common.start_logging(quiet, verbose)
    out = out and expand_home(out)
    check_outputs([place := locate(data)], {"--out": out})
    if out is not None and out.is_file() and not force:
        raise ConfigError(f"{out} exists already. Choose another --out, or replace it with --force.")
    table = open_table(
        data, **common.reading(columns, sheet, encoding, missing), needs=[*(sensitive or ()), target]
    )
    path = data
    if isinstance(place, Path) and data != "-":
        whole = expand_home(place).resolve()
        path = str(whole) if out is None else os.path.relpath(whole, out.parent.resolve())
    attributes = common.column_names(sensitive or (), table.columns)
    text = starter_config(
        table, data=path, sensitive=attributes, target=target, positive_label=common.labels(positive_label)
    )
    if out is None:
        sys.stdout.write(text)
    else:
        write_text(out, text)
        logging.getLogger("fairpipe").info("Check its guesses, then run: fairpipe audit --config %s", out)
    if is_unfinished(text) and not quiet:
        sys.stderr.write(
            f"The table does not settle every key. Replace each {CHOOSE} in the config before you run it.\n"
        )
