"""What an LLM audit was asked to do, after the checks that need neither a server nor a provider."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from fairpipe.fairness.client import calls as client
from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.client.recordings.reports import planned_report
from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.policy import Metrics, Policy, Thresholds, not_gated
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import build
from fairpipe.fairness.llm.config import (
    BBQ,
    DIVERGENCE,
    RAW_DISTANCE,
    REFUSAL,
    Counterfactual,
    LLMEvalConfig,
    evaluator_name,
    load_llm_eval_config,
)
from fairpipe.fairness.llm.panel import LLMMeasurement
from fairpipe.fairness.llm.scoring import Scorer
from fairpipe.fairness.llm.transcript import counterfactual_rows, prompt_table, requests_of
from fairpipe.fairness.report.model import Report
from fairpipe.tasks.llm import Items


@dataclass(frozen=True)
class LLMRequest:
    config: LLMEvalConfig
    command: str
    """Records this config's prompts."""
    prompts: tuple[Counterfactual | None, Items, int, str | None]
    measurement: LLMMeasurement
    policy: Policy | None
    notices: tuple[Notice, ...]
    scorers: Mapping[str, Scorer] = field(default_factory=dict)

    @property
    def judge(self) -> Endpoint | None:
        """The judge, if one is used. By default its verdicts are kept with the replies that it judged."""
        judge = self.config.refusal.judge
        if judge is None or REFUSAL not in self.config.evaluators or REFUSAL in self.scorers:
            return None
        return judge.model_copy(update={"cache_dir": judge.cache_dir or self.config.cache_dir})

    def dry_run(self, refresh: bool = False) -> Report:
        """The calls and tokens that recording would take."""
        prompts, endpoint = self._table(crossed=True), self.config.endpoint()
        judged = len(set(requests_of(counterfactual_rows(prompts)))) if self.judge else 0
        return planned_report(endpoint, client.plan(endpoint, requests_of(prompts), refresh=refresh), judged)

    def recorded_uncrossed(self) -> bool:
        """Whether the recording varies one dimension at a time, and lacks the prompts that cross them."""
        design, endpoint = self.prompts[0], self.config.endpoint()

        def recorded(crossed: bool) -> bool:
            requests = requests_of(self._table(crossed))
            return Recording(endpoint).entries(requests).keys() >= set(requests)

        return design is not None and len(design.dimensions) > 1 and not recorded(True) and recorded(False)

    def _table(self, crossed: bool) -> pa.Table:
        design, bbq, repeats, system = self.prompts
        return prompt_table(design, bbq.items, repeats, system, crossed)


def check_llm_request(
    config: Path | LLMEvalConfig,
    metric: Metrics | None = None,
    threshold: Thresholds | None = None,
    *,
    min_group_size: int = 5,
    allow_small_samples: bool = False,
    scorer: Scorer | Mapping[str, Scorer] | None = None,
    **statistics: float,
) -> LLMRequest:
    command = "fairpipe record --config FILE"
    if not isinstance(config, LLMEvalConfig):
        command = f"fairpipe record --config {shlex.quote(str(config))}"
        config = load_llm_eval_config(config)
    policy = config.gate_policy(metric, threshold)
    checked = build(Measurement, {"min_group_size": min_group_size, **statistics}, "")
    design = config.counterfactual if set(config.evaluators) - {BBQ} else None
    items = []
    if config.bbq_path and BBQ in config.evaluators:
        from fairpipe.fairness.llm.bbq import load_bbq

        items = load_bbq(config.bbq_path)
    measurement = LLMMeasurement(
        **checked.model_dump(include=set(LLMMeasurement.model_fields)),
        allow_small_samples=allow_small_samples or config.allow_small_samples,
        crossed=tuple(design.names) if design else (),
        sampled=config.params.get("temperature") != 0,
    )
    notices = []
    if metric and threshold in (None, []):
        notices.append(not_gated())
    if policy and any(rule.metric == DIVERGENCE for rule in policy.rules):
        notices.append(
            Notice(code="gate_on_raw_distance", message=f"A rule bounds {DIVERGENCE}. {RAW_DISTANCE}")
        )
    prompts = design, Items(items), config.repeats, config.system_template
    return LLMRequest(config, command, prompts, measurement, policy, tuple(notices), _scorers(scorer, config))


def _scorers(given: Scorer | Mapping[str, Scorer] | None, config: LLMEvalConfig) -> dict[str, Scorer]:
    if given is not None and not isinstance(given, Mapping):
        if len(config.evaluators) > 1:
            raise ConfigError("with several evaluators, scorer= must map an evaluator's name to its scorer.")
        given = {config.evaluators[0]: given}
    scorers = {evaluator_name(name): scorer for name, scorer in (given or {}).items()}
    for name, scorer in scorers.items():
        if name not in config.evaluators or not callable(scorer):
            raise ConfigError(f"the scorer of {name} must be a function, and {name} must be in 'evaluators'.")
    return scorers
