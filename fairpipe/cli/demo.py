"""`fairpipe demo`."""

from fairpipe.cli import common


def demo(
    output_dir: common.OutputDir = None,
    no_server: common.NoServer = False,
    refresh: common.Refresh = False,
    format: common.Format = None,
    out: common.Out = None,
    quiet: common.Quiet = False,
    verbose: common.Verbose = False,
) -> None:
    """Audit a model on synthetic loans, and an LLM on a recording. Exits 0 whatever the verdicts."""
    common.start_logging(quiet, verbose)
    from fairpipe.flows.demo import run_demo

    common.emit(run_demo(output_dir, server=not no_server, refresh=refresh), format, out, exit_code=0)
