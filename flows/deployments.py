"""The deployments, declared once: `fairpipe up` serves them, and `fairpipe deploy` gives them to a pool."""

import hashlib
import inspect
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from prefect import Flow
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ParameterTypeError

from fairpipe import flows
from fairpipe.fairness.core.errors import ConfigError, suggest
from fairpipe.fairness.core.pipeline_config import load_config
from fairpipe.fairness.core.yaml_files import read_yaml
from fairpipe.fairness.monitoring.declarations import ON_DEMAND, DeployedAudit, Rerecord, is_url, load_audits
from fairpipe.fairness.monitoring.watch import REQUESTED, STALE, resource_id
from fairpipe.flows.llm_request import check_llm_request
from fairpipe.flows.request import kind_of

_BY_KEY = {
    "llm_eval": "llm_eval",
    "evaluators": "llm_eval",
    "target_kind": "diagnose",
    "generator": "toolbench_generate",
    "judge": "toolbench_audit",
    "benchmark": "toolbench_eval",
    "metrics": "benchmark",
}
"""The flow of a config, by the first of these keys that it has. With none, it audits a table."""
AUDIT_FLOWS = tuple(dict.fromkeys(["model_audit", "prediction_audit", *_BY_KEY.values()]))


@dataclass(frozen=True)
class Deployment:
    """One deployment, in the words of `prefect.yaml`."""

    flow_name: str
    name: str
    parameters: dict[str, Any] = field(default_factory=dict)
    schedules: list[dict[str, Any]] = field(default_factory=list)
    triggers: list[dict[str, Any]] = field(default_factory=list)

    @property
    def flow(self) -> Flow[..., Any]:
        flow: Flow[..., Any] = getattr(flows, self.flow_name)
        return flow

    @property
    def concurrency_limit(self) -> int | None:
        """An audit's runs take turns, so that each has a last run to compare itself with."""
        return None if self.name == ON_DEMAND else 1


@dataclass(frozen=True)
class Declared:
    deployments: list[Deployment]
    webhooks: dict[str, str]
    """URLs by the name of the block that will hold them. As parameters they would be on show."""
    tag: str
    """Marks what this file deployed, so that what it no longer declares can be removed."""


def declare(file: Path | None) -> Declared:
    """The built-in deployments and the file's, with everything checked that can be before a run."""
    deployments, webhooks = [Deployment(name, ON_DEMAND) for name in AUDIT_FLOWS], {}
    for name, audit in load_audits(file).items():
        targets: list[str] = []
        for target in audit.notify or ():
            if is_url(target):
                block = f"fairpipe-{_digest(f'{file and file.absolute()} {name} {len(targets)}')}"
                webhooks[block], target = target, f"webhook/{block}"
            targets.append(target)
        try:
            deployments += _of_audit(name, audit.model_copy(update={"notify": targets}))
        except ConfigError as error:
            raise ConfigError(f"{file}: audits.{name}: {error}") from None
    return Declared(deployments, webhooks, f"fairpipe-{_digest(str(file and file.absolute()))}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _of_audit(name: str, audit: DeployedAudit) -> list[Deployment]:
    flow_name = _flow_of(audit)
    shared = {
        "config": str(audit.config),
        "watch": audit.watch(name).model_dump(mode="json", exclude_defaults=True),
    }
    parameters = {"mlflow_experiment": name, **audit.options, **shared}
    own = Deployment(flow_name, name, parameters, _schedules(audit.schedule, audit.timezone))
    _check_options(own, audit.options)
    if flow_name != "llm_eval":
        if audit.rerecord:
            raise ConfigError("only an LLM audit has a recording. Remove 'rerecord'.")
        return [own]
    if not (rerecord := audit.rerecord or Rerecord()).check:
        return [own]
    its_own = {"prefect.resource.id": resource_id(name)}
    anew = {"parameters": {"asked_at": {"__prefect_kind": "jinja", "template": "{{ event.occurred }}"}}}
    triggers = [
        {"name": f"{name}: stale recording", "expect": [STALE], "match": its_own},
        {"name": f"{name}: recording requested", "expect": [REQUESTED], "match": its_own, **anew},
        *([{"name": f"{name}: own events", "expect": rerecord.events, **anew}] if rerecord.events else []),
    ]
    taken = inspect.signature(flows.rerecord.fn).parameters
    return [
        own,
        Deployment("check_recording", name, shared, _schedules([rerecord.check], audit.timezone)),
        Deployment("rerecord", name, {k: v for k, v in parameters.items() if k in taken}, triggers=triggers),
    ]


def _flow_of(audit: DeployedAudit) -> str:
    keys = read_yaml(audit.config).keys()
    if flow := next((flow for key, flow in _BY_KEY.items() if key in keys), None):
        if flow == "llm_eval":
            check_llm_request(audit.config, audit.options.get("metric"), audit.options.get("threshold"))
        return flow
    config = load_config(audit.config, profile=audit.options.get("profile"))
    if not (config.data or config.data_url) and "data" not in audit.options:
        raise ConfigError("no data was named. Set 'data' in the config, or under 'options'.")
    return "prediction_audit" if audit.options.get("model") else f"{kind_of(config)}_audit"


def _check_options(deployment: Deployment, options: dict[str, Any]) -> None:
    known = inspect.signature(deployment.flow.fn).parameters.keys() - {"config", "watch", "notices"}
    for key in options.keys() - known:
        raise ConfigError(f"{deployment.flow.name} has no option {key!r}. {suggest(key, sorted(known))}")
    try:
        deployment.flow.validate_parameters(deployment.parameters)
    except ParameterTypeError as error:
        raise ConfigError(" ".join(str(error).split())) from None


def _schedules(crons: list[str], timezone: str | None) -> list[dict[str, Any]]:
    for cron in crons:
        try:
            CronSchedule(cron=cron, timezone=timezone)
        except ValueError:
            raise ConfigError(
                f'{cron!r} is no schedule. Write five cron fields in quotes: "0 6 * * 1" is Mondays at 6.'
            ) from None
    return [{"cron": cron, "timezone": timezone} for cron in crons]


def prefect_yaml(declared: Declared, pool: str) -> str:
    """The deployments as a file for `prefect deploy --all`."""
    if declared.webhooks:
        raise ConfigError("prefect.yaml would show a URL under 'notify'. Write $VARIABLE, or a block's slug.")
    for one in declared.deployments:
        if found := re.search(r"{{[^{}]*}}", json.dumps(one.parameters, ensure_ascii=False)):
            raise ConfigError(
                f"audits.{one.name} holds {found[0]}, which `prefect deploy` would take for a template. "
                "Leave out --prefect-yaml, or the braces."
            )
    entries = [
        {
            "name": one.name,
            "entrypoint": f"fairpipe.flows.{one.flow_name}",
            "work_pool": {"name": pool},
            "tags": ["fairpipe"],
            "schedules": one.schedules,
            **{
                key: value
                for key in ("parameters", "triggers", "concurrency_limit")
                if (value := getattr(one, key))
            },
        }
        for one in declared.deployments
    ]
    content = json.loads(json.dumps({"name": "fairpipe", "pull": [], "deployments": entries}))  # no aliases
    return "# Written by `fairpipe deploy --prefect-yaml`.\n" + yaml.safe_dump(content, sort_keys=False)
