"""Audit a model on synthetic loans, and an LLM on a recording. Exits 0 whatever the verdicts."""

from fairpipe.cli.audits import NoServer
from fairpipe.cli.output import Reporting
from fairpipe.flows.demo import DemoOptions, run_demo


def command(options: DemoOptions, output: Reporting, no_server: NoServer = False) -> None:
    output.start()
    output.emit(run_demo(options, server=not no_server), exit_code=0)
