"""What a mitigation aims at. It is light, because a cached run builds one too."""

from fairpipe.fairness.errors import ConfigError, listed
from fairpipe.fairness.policy import Policy, Rule
from fairpipe.fairness.results import Record
from fairpipe.fairness.tabular.registry import METRICS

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


class Aim(Record):
    """A policy, and how it will be judged."""

    policy: Policy
    min_group_size: int = 30
    held_out_share: float = 0.25
    """The number of rows that the gate will see, for each training row."""
    ci_level: float = 0.95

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
