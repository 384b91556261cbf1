"""`fairpipe pipeline`."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli import stdout
from fairpipe.cli.common import (
    Columns,
    ConfigPath,
    Data,
    Encoding,
    Format,
    Missing,
    Out,
    Profile,
    Quiet,
    Sheet,
    Verbose,
    emit,
    reading,
    start_logging,
)


def pipeline(
    config: ConfigPath,
    out_csv: Annotated[Path, Option("--out-csv", help="Where to write the rows with their sample_weight.")],
    data: Data = None,
    columns: Columns = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    missing: Missing = None,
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
    from fairpipe.fairness.core.errors import ConfigError
    from fairpipe.fairness.core.locations import locate
    from fairpipe.fairness.core.output import write_text
    from fairpipe.fairness.core.pipeline_config import load_config
    from fairpipe.fairness.core.reading import with_reading
    from fairpipe.fairness.data.table import open_table
    from fairpipe.fairness.data.writer import write_csv
    from fairpipe.fairness.storage.overwrites import check_outputs
    from fairpipe.fairness.training.mitigation.pipeline import check_steps
    from fairpipe.fairness.training.mitigation.weighted_rows import transform_table

    start_logging(quiet, verbose)
    settings = with_reading(load_config(config, profile=profile), reading(columns, sheet, encoding, missing))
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
    table = open_table(source, **settings.reading(), needs=settings.named_columns())
    rows, report, found = transform_table(table, settings, detectors=not no_detectors)
    with stdout.released():
        write_csv(rows, out_csv)
        if detector_json and found:
            write_text(detector_json, found.to_json())
    logging.getLogger("fairpipe").info("Wrote %s. %s", out_csv, report.sections[0].note)
    emit(report, format, out)
