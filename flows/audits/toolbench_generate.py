"""Generate a benchmark from a tool catalogue. New model calls need FAIRPIPE_LLM_ALLOW_LIVE=1."""

from pathlib import Path
from typing import Annotated

from fairpipe.fairness.core.policy import resolve_policy
from fairpipe.fairness.core.settings import build
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.toolbench.generation.checkpoint import Checkpoint
from fairpipe.fairness.toolbench.generation.config import GenerationConfig
from fairpipe.fairness.toolbench.generation.plan import plan_generation
from fairpipe.flows.audit import ConfigFile
from fairpipe.flows.options import CONFIG, Flag, Gating, Publishing
from fairpipe.flows.publishing import PublishedAudit
from fairpipe.tasks.toolbench import generate_benchmark
from fairpipe.tasks.verdict import gate


class GenerateOptions(Gating, Publishing):
    config: Annotated[Path, CONFIG]
    resume: Annotated[bool, Flag("Continue from the checkpoint, if there is one.")] = False


class ToolbenchGenerate(PublishedAudit[GenerateOptions]):
    config_file = ConfigFile(
        GenerationConfig,
        "toolbench-generate",
        "Tool generation config",
        "toolbench-generate.md",
        marks=("generator",),
    )

    def check(self) -> None:
        asked = self.options
        self.job = plan_generation(asked.config)
        policy = resolve_policy(None, None, asked.policy, asked.decide, configured=self.job.config.policy)
        self.config = self.job.config
        if policy != self.config.policy:
            self.config = build(GenerationConfig, dict(self.config) | {"policy": policy}, "")

    def preflight(self, out: Path | None) -> None:
        Checkpoint(plan_generation(self.options.config, out), self.options.resume)

    def run(self) -> Report:
        report, policy = generate_benchmark(self.job, self.options.resume), self.config.policy
        report = report.extended(warnings=self.options.idle(policy))
        return self.conclude(gate(report, [], policy), self.config)
