"""Register the deployments with the Prefect server at PREFECT_API_URL."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fairpipe.cli.commands.up import File


def command(
    pool: Annotated[str, Option(help="The process work pool whose workers run the audits.")],
    file: File = None,
    prefect_yaml: Annotated[
        Path | None,
        Option(help="Write the deployments to this file for `prefect deploy`, and register nothing."),
    ] = None,
) -> None:
    from fairpipe.fairness.core.output import write_text
    from fairpipe.fairness.monitoring.declarations import audits_file
    from fairpipe.fairness.storage.overwrites import check_outputs
    from fairpipe.flows import deployments

    declared = deployments.declare(file := audits_file(file))
    if prefect_yaml:
        check_outputs([file], {"--prefect-yaml": prefect_yaml})
        write_text(prefect_yaml, deployments.prefect_yaml(declared, pool))
        print(f"Wrote {len(declared.deployments)} deployments to {prefect_yaml}.")
    else:
        from fairpipe.flows.servers import registering

        for name in registering.deploy(declared, pool):
            print(f"Deployed {name}.")
