"""`fairpipe pipeline`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli.common import (
    Columns,
    ConfigPath,
    Data,
    Format,
    Out,
    Profile,
    Quiet,
    Verbose,
    emit,
    split_list,
    start_logging,
)


def pipeline(
    config: ConfigPath,
    out_csv: Annotated[Path, Option("--out-csv", help="Where to write the rows with their sample_weight.")],
    data: Data = None,
    columns: Columns = None,
    profile: Profile = None,
    no_detectors: Annotated[
        bool, Option("--no-detectors", help="Leave out the checks of representation and proxies.")
    ] = False,
    detector_json: Annotated[
        Path | None, Option("--detector-json", help="Also write the detectors' report here, as JSON.")
    ] = None,
    format: Format = None,
    out: Out = None,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Run the detectors and the config's transformers, and write the rows with their sample_weight."""
    from fairpipe.fairness.config import load_config
    from fairpipe.fairness.errors import ConfigError
    from fairpipe.fairness.output import write_text
    from fairpipe.fairness.overwrites import check_outputs
    from fairpipe.fairness.tables.locations import locate
    from fairpipe.fairness.tables.reader import open_table
    from fairpipe.fairness.tables.writer import write_csv
    from fairpipe.fairness.tabular.pipeline import check_steps
    from fairpipe.fairness.tabular.weighted_rows import transform_table

    start_logging(quiet, verbose)
    settings = load_config(config, profile=profile)
    check_steps(settings.pipeline)
    if (source := data or settings.data or settings.data_url) is None:
        raise ConfigError(f"{config} names no data. Give --csv, or add 'data' to it.")
    if no_detectors and detector_json:
        raise ConfigError("--detector-json needs the detectors, which --no-detectors turns off. Give one.")
    files = {"--out-csv": out_csv, "--detector-json": detector_json, "--out": out}
    check_outputs([config, locate(source)], files)
    if out_csv.suffix.lower() in (".parquet", ".xlsx", ".xls", ".json", ".jsonl", ".tsv", ".gz"):
        raise ConfigError(
            f"--out-csv writes plain CSV, which {out_csv.name} would not be. End its name in .csv."
        )
    names = split_list(columns) if columns else settings.columns
    table = open_table(source, columns=names)
    rows, report, found = transform_table(table, settings, detectors=not no_detectors)
    write_csv(rows, out_csv)
    if detector_json and found:
        write_text(detector_json, found.to_json())
    logging.getLogger("fairpipe").info("Wrote %s. %s", out_csv, report.sections[0].note)
    emit(report, format, out)
