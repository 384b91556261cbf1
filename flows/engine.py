"""Turning a plain audit function into a Prefect flow, and its stages into Prefect tasks."""

import functools
import inspect
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from prefect import Flow, Task, get_client, get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import ParameterTypeError
from prefect.states import Completed, Failed
from prefect.utilities.callables import get_call_parameters

from fairpipe.fairness.core.errors import ConfigError, FairpipeError
from fairpipe.fairness.core.locations import refuse_password
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.monitoring.watch import Watch
from fairpipe.fairness.report.model import Report
from fairpipe.flows.alerts import runs as alerts
from fairpipe.flows.form import in_its_words
from fairpipe.flows.names import starting_run_name
from fairpipe.flows.servers.connection import connected, temporary_server
from fairpipe.flows.trials import as_trial
from fairpipe.tasks import stage
from fairpipe.tasks.verdict import GATE_STATES

R = TypeVar("R")


class GateNotPassed(Exception):
    """The result of a flow run that ended in a verdict other than a pass. The audit itself ran."""

    report: Report


# A deployment's run would otherwise log a verdict or bad input as an "unexpected exception", with a
# traceback. The run's state has the message.
for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(
        lambda record: not (record.exc_info and isinstance(record.exc_info[1], GateNotPassed | FairpipeError))
    )


class _FlowRun:
    """The `Orchestrator` of the current flow run."""

    def __init__(self) -> None:
        context: Any = FlowRunContext.get()
        self.flow_name, self.record = context.flow.name, context.flow_run

    @property
    def run_id(self) -> str:
        return str(self.record.id)

    @property
    def name(self) -> str:
        return str(self.record.name)

    def rename(self, name: str) -> None:
        with get_client(sync_client=True) as client:
            client.set_flow_run_name(self.record.id, name)

    def run(self, task: stage.Task[..., R], arguments: dict[str, Any]) -> R:
        # Prefect gets the arguments to draw the graph from. It sends none of them to the server.
        @functools.wraps(task.function)
        def call(*_args: Any, **_kwargs: Any) -> Any:
            if (server := temporary_server.get()) and (context := TaskRunContext.get()):
                server.task_runs.add(context.task_run.id)
            done = task.execute(arguments)
            get_run_logger().info("%s", done.message)
            return Completed(name=done.state, message=done.message, data=done.value)

        # The store is the cache. Prefect's own would trust a path without looking at its file.
        as_task: Task[..., Any] = Task(
            call,
            name=task.name,
            task_run_name=lambda: task.run_name,  # A string would be taken for a template.
            cache_policy=NO_CACHE,
            persist_result=False,
            result_serializer="json",
        )
        value: R = as_task(**arguments, return_state=True).result()
        return value

    def attach(self, key: str, markdown: str) -> None:
        create_markdown_artifact(markdown, key=key)

    def link(self, key: str, url: str, text: str) -> None:
        create_link_artifact(url, link_text=text, key=key, description=f"[{text}]({url})")

    def emit(self, event: str, audit: str, payload: dict[str, Any]) -> None:
        alerts.emit(event, audit, payload)

    def tell(self, watch: Watch, report: Report, moved: list[dict[str, Any]]) -> list[Notice]:
        return alerts.tell_verdict(self.flow_name, self.record, watch, report, moved)


class AuditFlow(Flow[..., Report]):
    """A flow that finds or starts its server, and returns its report whatever the verdict."""

    def validate_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Only a deployment's run gets here with a password as text: a call has set it aside."""
        refuse_password([parameters.get(name) for name in ("config", "data", "join")])
        # In a box of the form, Enter adds a line. A `Login` is text too, and would lose its password.
        parameters = {key: one.rstrip("\n") if type(one) is str else one for key, one in parameters.items()}
        try:
            return self._checked(parameters)
        except ParameterTypeError:
            return parameters  # The audit refuses them too, and in one sentence.

    def _checked(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """Prefect would also log what it refuses, which may be rows, or a URL with its password."""

        def quotes_nothing(record: logging.LogRecord) -> bool:
            return not record.getMessage().startswith("Parameter validation failed")

        (logger := logging.getLogger("prefect.flows")).addFilter(quotes_nothing)
        try:
            return super().validate_parameters(parameters)
        finally:
            logger.removeFilter(quotes_nothing)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        own = {name: value for name, value in kwargs.items() if name not in ("return_state", "wait_for")}
        try:
            # Prefect would store the arguments first and check them second: a DataFrame with all its rows.
            checked = self._checked(get_call_parameters(self.fn, args, own))
        except ParameterTypeError as error:
            a_frame = any(hasattr(value, "dtypes") for value in (*args, *own.values()))
            remedy = " A flow takes paths; for a DataFrame use execute_workflow." if a_frame else ""
            raise ConfigError(f"{' '.join(str(error).split())}.{remedy}") from None
        with connected():
            try:
                # Once checked, a database's URL no longer shows its password.
                return super().__call__(**kwargs | checked)
            except GateNotPassed as verdict:
                return verdict.report

    def with_options(self, **options: Any) -> "AuditFlow":
        changed = super().with_options(**options)
        changed.__class__ = AuditFlow
        assert isinstance(changed, AuditFlow)
        return changed


def audit_flow(body: Callable[..., Report]) -> AuditFlow:
    """The flow for `body`. Deployments look for it in `fairpipe.flows`, under the same name."""

    @functools.wraps(body)
    def run(*args: Any, **kwargs: Any) -> Any:
        current = _FlowRun()
        if server := temporary_server.get():
            server.watch(current.run_id)
        token = stage.orchestrator.set(current)
        try:
            report = body(**as_trial(current.record, get_call_parameters(body, args, kwargs)))
        except FairpipeError as error:
            if not current.record.deployment_id:
                raise
            return Failed(message=in_its_words(str(error)), data=error)
        finally:
            stage.orchestrator.reset(token)
        if report.gate is None or report.gate.passed:
            return report
        verdict = GateNotPassed(report.gate.message)
        verdict.report = report
        return Failed(name=GATE_STATES[report.gate.status], message=report.gate.message, data=verdict)

    run.__module__ = "fairpipe.flows"
    return AuditFlow(
        run,
        name=body.__name__.replace("_", "-"),
        flow_run_name=starting_run_name,
        description=(inspect.getdoc(body) or "").split("\n")[0],
        version=VERSION,
        on_running=[alerts.check_if_made_up, alerts.note_setup],
        on_completion=[alerts.check_ending],
        on_failure=[alerts.check_ending],
        on_crashed=[alerts.check_ending],
        persist_result=False,
        result_serializer="json",
    )
