"""Judge the cases that expect no call, and gate the unfair rate: by default, at 2%."""

from fairpipe.fairness.checks.recompute import Recomputed, SavedEvidence
from fairpipe.fairness.client.recordings.reports import recordings_caveat
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.toolbench.audit import audit
from fairpipe.fairness.toolbench.judging import CaseVerdict, batches, judge_request
from fairpipe.fairness.toolbench.run_config import AuditConfig
from fairpipe.flows.audit import ConfigFile
from fairpipe.flows.audits._toolbench import SuiteAudit
from fairpipe.tasks.toolbench import measure_unfair_rate, read_assessments
from fairpipe.tasks.verdict import gate


class ToolbenchAudit(SuiteAudit):
    config_file = ConfigFile(
        AuditConfig, "toolbench-audit", "Tool audit config", "toolbench.md#audit", marks=("judge",)
    )
    reported_as = ("toolbench_audit",)

    def check(self) -> None:
        self.config = config = AuditConfig.load(self.options.config, self.options.benchmark)
        self.suite = self.open(config).sampled(config.sample, 0)
        self.endpoints = {config.judge.model: config.endpoint()}
        self.requests = [judge_request(batch) for batch in batches(self.suite.cases, config.batch_size)]

    def run(self) -> Report:
        [(name, judge)], size = self.endpoints.items(), self.config.batch_size
        verdicts = read_assessments(self.suite, size, self.recording(judge, "judge"))
        caveat = recordings_caveat(judge)
        measured = measure_unfair_rate(verdicts, name, self.options.ci_level, caveat, self.sampled)
        about = {"judge": self.called()[name], "labels": "model-labelled", "batch_size": size}
        report = gate(self.heading("Empty-gold audit", self.config, about), [measured], self.policy)
        return self.publish(report, self.config, {"verdicts": verdicts})

    @staticmethod
    def recompute(evidence: SavedEvidence) -> Recomputed:
        saved = evidence.options
        [judge], [caveat] = saved["model_names"], saved["caveats"]
        verdicts = [CaseVerdict(**row) for row in evidence.tables["verdicts"].to_pylist()]
        findings = audit(verdicts, judge, saved["ci_level"], caveat, saved.get("sampled", False))
        return Recomputed(findings, evidence.policy)
