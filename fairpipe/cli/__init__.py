"""The command line. Commands import what they need when they run, so that starting is fast."""

import atexit
import errno
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer
from typer.main import get_command

from fairpipe import __version__
from fairpipe.cli import (
    audit,
    benchmark,
    cache,
    demo,
    diagnose,
    init,
    llm,
    pipeline,
    serve,
    stdout,
    toolbench,
    up,
    validate,
    verify,
)
from fairpipe.cli.parsing import named_command, spread_sensitive, with_flags
from fairpipe.fairness.core.environment import skip_pydantic_plugins
from fairpipe.fairness.core.errors import EXIT_BAD_INPUT, EXIT_UNEXPECTED, ConfigError, FairpipeError

app = typer.Typer(
    name="fairpipe",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=(
        "Exit codes: 0 pass or not gated, 1 fail, 2 bad input, 3 illustrative, 4 undefined, 5 "
        "inconclusive, 6 and 7 evidence that differs or is incomplete (verify), 70 a fault in fairpipe."
    ),
)
app.command()(demo.demo)
app.command()(init.init)
app.command()(audit.audit)
app.command("run-pipeline", hidden=True)(audit.audit)
app.command()(validate.validate)
app.command()(verify.verify)
app.command()(pipeline.pipeline)
app.command()(llm.llm_eval)
app.command()(llm.record)
app.command()(diagnose.diagnose)
app.command()(benchmark.benchmark)
app.add_typer(toolbench.app, name="toolbench")
app.command()(up.up)
app.command()(up.deploy)
app.command()(serve.serve)
app.command()(cache.cache)

_TRAINING = "Use `fairpipe audit`, which trains a reweighted model."
_NOT_OFFERED = {
    "train-regularized": _TRAINING,
    "train-lagrangian": _TRAINING,
    "calibrate": "To measure calibration by group, use `fairpipe validate --score`.",
    "sample-check": "`fairpipe validate` reports every group's size, and names those too small.",
    "--backend": "There is one backend, and it is tested against fairlearn. Leave the option out.",
    "--report-md": "Use --out.",
    "--reload": "Restart `fairpipe serve` instead.",
}
"""Commands and options of fairpipe 0.12, each with what to do instead."""


@app.command()
def version() -> None:
    """Print the version."""
    print(__version__)


def _print_version(asked: bool) -> None:
    if asked:
        version()
        raise typer.Exit


@app.callback()
def _root(
    asked: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fairness audits for ML models and LLMs."""


def _invoke(arguments: Sequence[str]) -> int:
    arguments, root = spread_sensitive(arguments or ["--help"]), get_command(app)
    command = named_command(root, arguments)
    if any(option.name == "format" for option in command.params):
        command.callback = stdout.reserved()(command.callback)
    try:
        code = int(root(arguments, standalone_mode=False) or 0)
    except FairpipeError as error:
        raise FairpipeError(with_flags(str(error), command)) from None
    except typer.TyperException as error:
        message = error.format_message()
        for name, remedy in _NOT_OFFERED.items():
            if message.startswith("No such") and name in message.replace("'", " ").split()[:4]:
                raise ConfigError(f"{name} is not offered. {remedy}") from None
        raise ConfigError(
            f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} See --help."
        ) from None
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    return code


def _complain(*lines: str, code: int) -> int:
    # If stderr cannot be written either, the exit code must still not read as a verdict.
    with suppress(OSError):
        print(*lines, sep="\n", file=sys.stderr, flush=True)
    return code


def run(arguments: Sequence[str]) -> int:
    """Run a command and return its exit code. Only a failed gate gives 1."""
    try:
        return _invoke(arguments)
    except FairpipeError as error:
        return _complain(f"error: {error}", code=EXIT_BAD_INPUT)
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            problem = (
                f"the output cannot be written ({error.strerror}). Free some space, or send it elsewhere."
            )
            return _complain(f"error: {problem}", code=EXIT_BAD_INPUT)
        # These three have no --verbose, and what they print is a log.
        traced = "--verbose" in arguments or arguments[0] in ("up", "deploy", "serve")
        hint = "" if traced else " Run with --verbose to trace it."
        return _complain(
            *([traceback.format_exc().rstrip()] if traced else []),
            f"internal error: {type(error).__name__}: {error}",
            f"This is a fault in fairpipe, not a verdict.{hint}",
            code=EXIT_UNEXPECTED,
        )


def main() -> None:
    # Most of a short run is importing. Collecting among those objects, now or at exit, is time lost.
    gc.set_threshold(200_000, 20, 100)
    atexit.register(gc.freeze)
    skip_pydantic_plugins()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A report is UTF-8 wherever it is piped to, whatever the locale.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115, PTH123
    code = run(sys.argv[1:])
    stdout.close()
    sys.exit(code)
