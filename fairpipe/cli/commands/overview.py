"""Write the overview of your scheduled audits as a folder of web pages."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli.commands.up import File


def command(out: Annotated[Path, Option(help="The folder for the pages.")], file: File = None) -> None:
    from datetime import UTC, datetime

    from fairpipe.fairness.core.locations import expand_home
    from fairpipe.fairness.monitoring.declarations import audits_file
    from fairpipe.fairness.monitoring.overview.export import INDEX, export
    from fairpipe.fairness.monitoring.overview.site import Site
    from fairpipe.flows.servers.connection import prefect_home

    with prefect_home():
        from fairpipe.flows.servers.scheduler import snapshot

        plans, apps = snapshot(audits_file(file))
    export(Site(datetime.now(UTC), apps), plans, folder := expand_home(out))
    print(f"Wrote {folder / INDEX}.")
