"""Trial runs: those of a deployed audit that were started with other parameters than its own."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from pydantic import TypeAdapter

from fairpipe.fairness.core.errors import FairpipeError
from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.monitoring.watch import MADE_UP, TRIAL, Watch
from fairpipe.flows import audits

OUTPUTS = ("output_dir", "transcripts_out", "report_md")
_ASKS_FOR_RECORDING = ("asked_at", "refresh")
"""With these, a re-recording is no less real."""


def tried_against(run: FlowRun) -> dict[str, Any] | None:
    """The parameters of its deployment, if the run is a trial."""
    if not run.deployment_id or run.auto_scheduled or MADE_UP in run.tags:
        return None
    with suppress(ObjectNotFound), get_client(sync_client=True) as client:
        deployment = client.read_deployment(run.deployment_id)
        module, _, flow = (deployment.entrypoint or "").rpartition(".")
        if module == "fairpipe.flows" and deployment.parameters.get("watch"):
            return deployment.parameters if differ(flow, deployment.parameters, run.parameters) else None
    return None


def differ(flow: str, own: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """The form fills in defaults and empty lists, and spells values its own way. That changes nothing."""
    fields = audits.load(flow).options_model.model_fields

    def meant(name: str, parameters: Mapping[str, Any]) -> object:
        if (value := parameters.get(name)) in (None, "", [], {}):
            return fields[name].default
        with suppress(ValueError, FairpipeError):
            return TypeAdapter(fields[name].rebuild_annotation()).validate_python(value)
        return value

    names = (name for name in fields if not (flow == "rerecord" and name in _ASKS_FOR_RECORDING))
    return any(own.get(name) != given.get(name) and meant(name, own) != meant(name, given) for name in names)


def as_trial(run: FlowRun, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments to run with. A trial is tagged, and writes only to places that it names itself."""
    if (own := tried_against(run)) is None:
        return dict(arguments)
    with get_client(sync_client=True) as client:
        client.update_flow_run(run.id, tags={*run.tags, TRIAL})
    kept = {_place(own[name]) for name in OUTPUTS if own.get(name)}
    unwritten = {name: None for name in OUTPUTS if arguments.get(name) and _place(arguments[name]) in kept}
    watch = Watch.model_validate(arguments.get("watch") or own["watch"])
    return {**arguments, **unwritten, "watch": watch.model_copy(update={"trial": True, "rerecord": False})}


def _place(path: str | Path) -> Path:
    return expand_home(Path(path)).resolve()
