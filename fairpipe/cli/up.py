"""`fairpipe up` and `fairpipe deploy`."""

from pathlib import Path
from typing import Annotated

from typer import Option

File = Annotated[
    Path | None,
    Option(
        "--file", envvar="FAIRPIPE_AUDITS", help="Your audits.", show_default="audits.yml, if there is one"
    ),
]
Port = Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")]


def up(file: File = None, prefect_port: Port = 4200, mlflow_port: Port = 5000) -> None:
    """Run Prefect, MLflow and your scheduled audits on loopback, until interrupted."""
    from fairpipe.fairness.monitoring.declarations import audits_file
    from fairpipe.flows.servers.up import run_stack

    run_stack(audits_file(file), prefect_port, mlflow_port, lambda line: print(line, flush=True))


def deploy(
    pool: Annotated[str, Option(help="The process work pool whose workers run the audits.")],
    file: File = None,
    prefect_yaml: Annotated[
        Path | None,
        Option(help="Write the deployments to this file for `prefect deploy`, and register nothing."),
    ] = None,
) -> None:
    """Register the deployments with the Prefect server at PREFECT_API_URL."""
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
