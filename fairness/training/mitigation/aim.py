"""What a mitigation aims at. It is light, because a cached run builds one too."""

from fairpipe.fairness.core.errors import ConfigError, listed
from fairpipe.fairness.core.metric_registry import DEFAULT_METRIC, METRICS
from fairpipe.fairness.core.pipeline_config import Training
from fairpipe.fairness.core.policy import Policy, Rule
from fairpipe.fairness.core.results import Record

CONDITIONS: dict[str, tuple[int | None, ...]] = {
    "demographic_parity_difference": (None,),
    "demographic_parity_ratio": (None,),
    "equal_opportunity_difference": (1,),
    "false_positive_rate_difference": (0,),
    "equalized_odds_difference": (1, 0),
}
"""The metrics that can be aimed at: each compares selection rates among all rows, or those of a label."""
MARGIN = 1.0
"""In standard errors: a gap at its target then passes on new rows five times in six."""


def cut_metrics(policy: Policy) -> list[str]:
    """The policy's gaps that depend on who is selected; or if it has none, the plainest of them."""
    return list(dict.fromkeys(r.metric for r in policy.rules if r.metric in CONDITIONS)) or [DEFAULT_METRIC]


class Decision(Record):
    """How a model's scores become decisions, and which decision is the favourable one."""

    cutoff: float | None = None
    select_rate: float | None = None
    lower_is_better: bool = False

    @classmethod
    def of(cls, training: Training | None, lower_is_better: bool) -> "Decision":
        keys = training.model_dump(include={"cutoff", "select_rate"}) if training else {}
        return cls(**keys, lower_is_better=lower_is_better)

    @property
    def given(self) -> bool:
        return self.cutoff is not None or self.select_rate is not None

    @property
    def share_of_ones(self) -> float:
        """Where a 1 is a harm, those selected are the ones who get a 0."""
        assert self.select_rate is not None
        return 1 - self.select_rate if self.lower_is_better else self.select_rate


class Aim(Record):
    """A policy, and how it will be judged."""

    policy: Policy
    min_group_size: int = 30
    held_out_share: float = 0.25
    """The number of rows that the gate will see, for each training row."""
    ci_level: float = 0.95
    decision: Decision = Decision()

    def rules(self) -> list[Rule]:
        """The rules to aim at, each with only its bound on unfairness: a gap's `max`, or a ratio's `min`."""
        if found := [rule for rule in self.policy.rules if rule.metric in CONDITIONS]:
            return [
                rule.model_copy(update={"min" if METRICS[rule.metric].bound == "max" else "max": None})
                for rule in found
            ]
        raise ConfigError(
            f"the policy has no rule that a mitigation can aim at. Add one on {listed(CONDITIONS)}."
        )
