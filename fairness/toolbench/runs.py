"""An audit or an evaluation, read and checked before anything is called."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from fairpipe.fairness.client import calls as client
from fairpipe.fairness.client.endpoint import Endpoint, described
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import planned_report
from fairpipe.fairness.client.replies import Request
from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.core.errors import ConfigError, MissingFileError, suggest
from fairpipe.fairness.core.policy import Metrics, Policy, Thresholds, not_gated
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import build
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.toolbench.benchmark import read_benchmark
from fairpipe.fairness.toolbench.bfcl import is_bfcl, read_bfcl
from fairpipe.fairness.toolbench.cases import Suite, suite_of
from fairpipe.fairness.toolbench.evaluation import request_for
from fairpipe.fairness.toolbench.judging import batches, judge_request
from fairpipe.fairness.toolbench.run_config import AuditConfig, EvalConfig, load_run_config
from fairpipe.fairness.toolbench.scoring import Scoring


@dataclass(frozen=True)
class Run:
    config: AuditConfig | EvalConfig
    suite: Suite
    requests: Sequence[Request]
    endpoints: dict[str, Endpoint]
    """By their names in the report."""
    policy: Policy | None
    level: float
    command: str
    """What would record the replies."""
    notices: tuple[Notice, ...]

    @property
    def sampled(self) -> bool:
        """Whether some of the benchmark's negatives were left out."""
        asked = sum(not case.expected for case in self.suite.cases)
        return bool(asked < self.suite.about["negatives_in_benchmark"])

    def heading(self) -> Report:
        called = {
            name: described(endpoint) | Recording(endpoint).provenance
            for name, endpoint in self.endpoints.items()
        }
        own: dict[str, Any]
        if isinstance(self.config, AuditConfig):
            title, kind = "Empty-gold audit", "toolbench_audit"
            own = {
                "judge": called.popitem()[1],
                "labels": "model-labelled",
                "batch_size": self.config.batch_size,
            }
        else:
            title, kind = "Tool-calling evaluation", "toolbench_eval"
            own = {"models": called, **self.config.scoring().model_dump()}
        provenance = {
            "audit": kind,
            "fairpipe_version": VERSION,
            "benchmark": self.suite.about,
            "data_digest": self.suite.identity,
            "sample": self.config.sample,
            **own,
            "ci_level": self.level,
        }
        return Report(title=title, warnings=self.notices, provenance=provenance)

    def dry_run(self, refresh: bool) -> Report:
        plans = [
            planned_report(endpoint, client.plan(endpoint, self.requests, refresh=refresh), 0)
            for endpoint in self.endpoints.values()
        ]
        report = reduce(Report.merged, plans).extended(warnings=self.notices)
        rows = tuple(row for section in report.sections for row in section.rows)
        return report.model_copy(update={"sections": (report.sections[0].model_copy(update={"rows": rows}),)})


def check_run(
    command: str,
    path: Path,
    benchmark: Path | None = None,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
    ci_level: float = 0.95,
) -> Run:
    """`command` is `audit` or `eval`."""
    config: AuditConfig | EvalConfig = (
        load_run_config(AuditConfig, path, benchmark)
        if command == "audit"
        else load_run_config(EvalConfig, path, benchmark)
    )
    policy = config.gate_policy(metric, threshold)
    build(Measurement, {"ci_level": ci_level}, "")
    if config.benchmark is None:
        raise ConfigError(f"{path} names no benchmark. Add 'benchmark:', or give --benchmark.")
    whole = read_suite(config.benchmark)
    if isinstance(config, AuditConfig):
        suite, endpoints = whole.sampled(config.sample, 0), {config.judge.model: config.endpoint()}
        requests = [judge_request(batch) for batch in batches(suite.cases, config.batch_size)]
        notices = []
    else:
        suite, endpoints = whole.sampled(config.sample, config.sample), _named(config.models, path)
        requests, notices = [request_for(case) for case in suite.cases], _allowances(config, whole, path)
    if metric and threshold is None:
        notices.append(not_gated())
    words = ["fairpipe", "toolbench", command, "--config", str(path)]
    again = shlex.join([*words, *(["--benchmark", str(benchmark)] if benchmark else [])])
    return Run(
        config,
        suite,
        requests,
        endpoints,
        policy,
        ci_level,
        again,
        (*suite.notices, *notices),
    )


def read_suite(path: Path) -> Suite:
    if not path.exists():
        raise MissingFileError(f"the benchmark {path} does not exist. Check 'benchmark' or --benchmark.")
    return read_bfcl(path) if is_bfcl(path) else suite_of(read_benchmark(path))


def _named(models: Sequence[Endpoint], path: Path) -> dict[str, Endpoint]:
    """A model that is listed again, with other params or on another server, gets its place as a suffix."""
    if len({(one.folder, one.source) for one in map(Recording, models)}) < len(models):
        raise ConfigError(
            f"{path}: two of 'models' would share one recording. Give each its own name, params or cache_dir."
        )
    uses = Counter(model.model for model in models)
    return {m.model if uses[m.model] == 1 else f"{m.model} {n}": m for n, m in enumerate(models, 1)}


def _allowances(rules: Scoring, suite: Suite, path: Path) -> list[Notice]:
    """Refuse an allowance that names nothing, or that would excuse a gold action. Announce the others."""
    tools = {id(tool): tool for case in suite.cases for tool in case.tools}.values()
    known = {name for tool in tools for name in tool.names}
    gold = {action.tool for case in suite.cases for action in case.expected}
    expected = {name for tool in tools if tool.names[0] in gold for name in tool.names}
    used = {key: getattr(rules, key) for key in Scoring.model_fields if getattr(rules, key)}
    for key, name in ((key, name) for key, names in used.items() for name in names):
        if name not in known:
            raise ConfigError(
                f"{path}: {key!r} names {name!r}, which no case offers. {suggest(name, sorted(known))}"
            )
        if name in expected and key != "parameter_modes":
            raise ConfigError(f"{path}: {key!r} names {name!r}, which a case expects. Remove it.")
    for name, modes in rules.parameter_modes.items():
        fields = sorted({field for tool in tools if name in tool.names for field in tool.fields.values()})
        for field in sorted(modes.keys() - fields):
            raise ConfigError(f"{path}: {name!r} has no parameter {field!r}. {suggest(field, fields)}")
    message = (
        "The config makes allowances, so these rates are not comparable with a run without: "
        + "; ".join(f"{key} for {', '.join(names)}" for key, names in used.items())
    )
    return [Notice(code="scoring_allowances", message=f"{message}.")] if used else []
