"""`fairpipe verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fairpipe.cli import common


def verify(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that --output-dir wrote.")],
    data: common.Data = None,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Recompute an audit from its folder, and name what was changed. Exits 6 if anything was, 7 if unsure."""
    common.start_logging(quiet, verbose)
    from fairpipe.fairness.checks import verify as checking
    from fairpipe.fairness.core.errors import ConfigError
    from fairpipe.fairness.core.locations import expand_home, locate
    from fairpipe.fairness.storage.overwrites import check_outputs

    folder, place = expand_home(folder), None if data is None else locate(data)
    if out is not None and expand_home(out).resolve().is_relative_to(folder.resolve()):
        raise ConfigError(f"--out would change the folder that is being checked. Write outside {folder}.")
    check_outputs([place], {"--out": out})
    found = checking.verify(folder, place)
    common.emit(found.report(), format, out, found.exit_code)
