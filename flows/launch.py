"""Running a flow for a command: with or without Prefect, and with nothing of Prefect's on the terminal.

What can be checked cheaply is, before any server starts. Each function imports its own flow, so that a
command loads no other's.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairpipe import flows
from fairpipe.fairness.core.pipeline_config import load_config
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.storage.overwrites import Files, check_outputs
from fairpipe.flows.servers.connection import connected, prefect_home
from fairpipe.tasks.dataset import opening_once
from fairpipe.tasks.stage import caching


@contextmanager
def quietly_connected(server: bool) -> Iterator[None]:
    """The flows launched within the block share one server."""
    if not server:
        yield
        return
    # The command reports errors itself. Prefect's logs still reach its server.
    prefect_log = logging.getLogger("prefect")
    prefect_log.propagate = logging.getLogger("fairpipe").isEnabledFor(logging.DEBUG)
    prefect_log.addHandler(logging.NullHandler())
    with prefect_home(), connected():
        yield


def _launch(
    body: Callable[..., Report] | Report,
    parameters: dict[str, Any],
    inputs: Iterable[object],
    files: Files,
    server: bool,
) -> Report:
    """Run `body` as the flow of its name, or with no server as a function. A dry run has its report."""
    check_outputs([parameters["config"], *inputs], files, parameters.get("output_dir"))
    if isinstance(body, Report):
        return body
    with quietly_connected(server):
        report: Report = (getattr(flows, body.__name__) if server else body)(**parameters)
    return report


def _only(parameters: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: parameters[name] for name in names if name in parameters}


def _without(parameters: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if name not in names}


def audit(files: Files, *, server: bool, **parameters: Any) -> Report:
    """Run the model audit or the prediction audit, as the config says."""
    from fairpipe.flows.audits import model_audit, prediction_audit
    from fairpipe.flows.request import Kind, check_request, kind_of

    kind: Kind = "prediction"
    if parameters.get("model") is None:
        kind = kind_of(load_config(parameters["config"], profile=parameters.get("profile")))
    if kind == "prediction":
        parameters.pop("train_size", None)
    with opening_once():
        with caching():
            config = check_request(kind, **_without(parameters, "refresh", "notices")).config
        if kind == "model":
            return _launch(model_audit, _without(parameters, "dask", "model"), [config.data], files, server)
        model = config.predictions and config.predictions.model
        return _launch(prediction_audit, parameters, [config.data, model and Path(model)], files, server)


def llm_eval(files: Files, *, server: bool, dry_run: bool = False, **parameters: Any) -> Report:
    from fairpipe.flows import llm_audits
    from fairpipe.flows.llm_request import check_llm_request

    places = "output_dir", "transcripts_out", "mlflow_experiment", "mlflow_run_name"
    request = check_llm_request(**_without(parameters, *places))
    planned = request.dry_run()
    return _launch(
        planned if dry_run else llm_audits.llm_eval, parameters, [request.config.bbq_path], files, server
    )


def record(files: Files, *, server: bool, dry_run: bool, **parameters: Any) -> Report:
    from fairpipe.fairness.client.live import require_live
    from fairpipe.flows import llm_audits
    from fairpipe.flows.llm_request import check_llm_request

    request = check_llm_request(parameters["config"])
    planned = request.dry_run(parameters["refresh"])
    if not dry_run and isinstance(calls := planned.sections[0].rows[0]["calls"], int) and calls:
        require_live(request.config.model, calls)
    return _launch(
        planned if dry_run else llm_audits.record, parameters, [request.config.bbq_path], files, server
    )


def diagnose(files: Files, *, server: bool, **parameters: Any) -> Report:
    from fairpipe.flows import diagnosis
    from fairpipe.flows.diagnosis_request import check_diagnosis

    with opening_once():
        with caching():
            request = check_diagnosis(**_without(parameters, "refresh"))
        return _launch(diagnosis.diagnose, parameters, request.inputs, files, server)


def benchmark(files: Files, *, server: bool, **parameters: Any) -> Report:
    from fairpipe.fairness.lm.benchmark.config import load_benchmark_config
    from fairpipe.fairness.lm.benchmark.policy import asked_policy
    from fairpipe.flows import benchmarking

    asked = load_benchmark_config(parameters["config"])
    asked_policy(asked, parameters["threshold"])
    return _launch(benchmarking.benchmark, parameters, [one.file for one in asked.datasets], files, server)


def toolbench_run(command: str, files: Files, *, server: bool, dry_run: bool, **parameters: Any) -> Report:
    """`command` is `audit` or `eval`."""
    from fairpipe.fairness.toolbench.runs import check_run
    from fairpipe.flows.toolbench import toolbench_audit, toolbench_eval

    options = _only(parameters, "benchmark", "metric", "threshold", "ci_level")
    run = check_run(command, parameters["config"], **options)
    body = toolbench_audit if command == "audit" else toolbench_eval
    planned = run.dry_run(parameters["refresh"]) if dry_run else None
    return _launch(planned or body, parameters, [run.config.benchmark], files, server)


def toolbench_generate(files: Files, *, server: bool, **parameters: Any) -> Report:
    from fairpipe.fairness.toolbench.generation.checkpoint import Checkpoint
    from fairpipe.fairness.toolbench.generation.plan import plan_generation
    from fairpipe.flows import toolbench

    Checkpoint(plan_generation(parameters["config"], files["--out"]), parameters["resume"])
    return _launch(toolbench.toolbench_generate, parameters, (), files, server)
