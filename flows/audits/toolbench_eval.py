"""Run models on a benchmark, and report how often they pass, abstain and fire."""

from collections.abc import Collection
from functools import reduce

from fairpipe.fairness.checks.recompute import Recomputed, SavedEvidence
from fairpipe.fairness.client.recordings.reports import recordings_caveat
from fairpipe.fairness.report.model import EVERY_MODEL, Report
from fairpipe.fairness.toolbench.evaluation import evaluate, request_for
from fairpipe.fairness.toolbench.run_config import EvalConfig
from fairpipe.fairness.toolbench.scoring import Cell
from fairpipe.flows.audit import ConfigFile
from fairpipe.flows.audits._toolbench import SuiteAudit
from fairpipe.tasks.toolbench import measure_rates, score_cells
from fairpipe.tasks.verdict import gate


class ToolbenchEval(SuiteAudit):
    config_file = ConfigFile(EvalConfig, "toolbench-eval", "Tool eval config", "toolbench.md#eval")
    reported_as = ("toolbench_eval",)

    @classmethod
    def claims(cls, keys: Collection[str]) -> bool:
        """Each of its keys is another audit's too: `benchmark` beside a judge, `models` beside metrics."""
        return ("benchmark" in keys or "models" in keys) and not ("judge" in keys or "metrics" in keys)

    def check(self) -> None:
        path = self.options.config
        self.config = config = EvalConfig.load(path, self.options.benchmark)
        whole = self.open(config)
        self.suite, self.endpoints = whole.sampled(config.sample, config.sample), config.named_models(path)
        self.requests = [request_for(case) for case in self.suite.cases]
        self.notices = [*config.allowances(whole, path), *self.notices]

    def run(self) -> Report:
        scoring, level = self.config.scoring(), self.options.ci_level
        decide = self.policy.decide if self.policy else "point"
        evidence, measured = {}, []
        for place, (name, model) in enumerate(self.endpoints.items(), 1):
            cells = score_cells.labelled(name)(self.suite, scoring, self.recording(model, name))
            measured.append(
                measure_rates.labelled(name)(cells, name, level, decide, recordings_caveat(model))
            )
            evidence[f"cells-{place}"] = cells
        about = {"models": self.called(), **scoring.model_dump()}
        heading = self.heading("Tool-calling evaluation", self.config, about)
        return self.publish(gate(heading, measured, self.policy, EVERY_MODEL), self.config, evidence)

    @staticmethod
    def recompute(evidence: SavedEvidence) -> Recomputed:
        saved, policy, parts = evidence.options, evidence.policy, []
        decide = policy.decide if policy else "point"
        for place, (name, caveat) in enumerate(zip(saved["model_names"], saved["caveats"], strict=True), 1):
            cells = [Cell(**row) for row in evidence.tables[f"cells-{place}"].to_pylist()]
            parts.append(evaluate(cells, name, saved["ci_level"], decide, caveat))
        return Recomputed(reduce(Report.merged, parts), policy, EVERY_MODEL)
