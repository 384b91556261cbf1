"""The configs of `toolbench audit` and `toolbench eval`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.core.errors import ConfigError, suggest
from fairpipe.fairness.core.locations import expand_home
from fairpipe.fairness.core.policy import Metrics, Policy, Rule, Thresholds, pair_bounds
from fairpipe.fairness.core.settings import Settings, anchored, as_list, build
from fairpipe.fairness.core.yaml_files import read_yaml
from fairpipe.fairness.toolbench.audit import MOST_UNFAIR, UNFAIR_RATE
from fairpipe.fairness.toolbench.evaluation import RATES
from fairpipe.fairness.toolbench.scoring import Scoring


class _Run(Settings):
    benchmark: Path | None = None
    """Our benchmark file, or a BFCL file or folder."""
    sample: int | None = Field(None, ge=1)
    """At most this many negatives, and in an evaluation as many positives, evenly spaced."""
    policy: Policy | None = None
    """The rules of the gate. In an evaluation, every model must meet them."""


class AuditConfig(_Run):
    judge: Endpoint
    """The model that judges the empty-gold cases."""
    batch_size: int = Field(20, ge=1, le=200)
    """Cases in one call to the judge."""

    def endpoint(self) -> Endpoint:
        """The judge, with room to answer a whole batch."""
        params = self.judge.params
        room = {} if "max_completion_tokens" in params else {"max_tokens": 256 + 128 * self.batch_size}
        pace = {} if "concurrency" in self.judge.model_fields_set else {"concurrency": 10}
        return self.judge.model_copy(update={"params": room | params, **pace})

    def gate_policy(self, metric: Metrics | None, threshold: Thresholds | None) -> Policy:
        default = Policy(rules=[Rule(metric=UNFAIR_RATE, max=MOST_UNFAIR)])
        return _policy(self.policy, metric, threshold, {UNFAIR_RATE: "max"}) or default


class EvalConfig(_Run, Scoring):
    models: Annotated[list[Endpoint], BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)] = Field(
        min_length=1
    )
    """The models to run on the benchmark."""

    @model_validator(mode="after")
    def _free_choice(self) -> Self:
        for place, model in enumerate(self.models):
            if "tools" in model.params:
                raise ValueError(f"models[{place}].params has 'tools', which the benchmark gives. Remove it.")
            choice = model.params.get("tool_choice", "auto")
            if (choice.get("type") if isinstance(choice, dict) else choice) != "auto":
                raise ValueError(
                    f"models[{place}].params has a 'tool_choice' that decides what is being tested. Remove "
                    "it."
                )
        return self

    def scoring(self) -> Scoring:
        return Scoring(**{key: getattr(self, key) for key in Scoring.model_fields})

    def gate_policy(self, metric: Metrics | None, threshold: Thresholds | None) -> Policy | None:
        sides = {name: "min" if rate.higher_is_better else "max" for name, rate in RATES.items()}
        return _policy(self.policy, metric, threshold, sides)


_C = TypeVar("_C", AuditConfig, EvalConfig)


def _policy(
    own: Policy | None, metric: Metrics | None, threshold: Thresholds | None, sides: Mapping[str, str]
) -> Policy | None:
    """Thresholds take the place of the config's rules. Rules are checked before any call is paid for.

    `sides` has the side that a threshold bounds for each metric, the default one first.
    """
    for name in (*as_list(metric or []), *(rule.metric for rule in (own.rules if own else ()))):
        if name not in sides:
            raise ConfigError(f"there is no metric {name!r} here. {suggest(name, sides)}")
    asked = [
        build(Rule, {"metric": name, sides[str(name)]: bound}, "--threshold")
        for name, bound in pair_bounds(metric or next(iter(sides)), threshold)
    ]
    for rule in (*asked, *(own.rules if own else ())):
        if rule.attribute:
            raise ConfigError(f"{rule.metric} is over all cases. Remove the rule's 'attribute'.")
        if not all(0 <= bound <= 1 for bound in (rule.min, rule.max) if bound is not None):
            raise ConfigError(f"{rule.metric} is a share. Bound it from 0 to 1, such as 0.02 for 2%.")
    return Policy(rules=asked, decide=own.decide if own else "point") if asked else own


def load_run_config(kind: type[_C], path: Path, benchmark: Path | None = None) -> _C:
    """Read a config, whose paths are relative to its file. `benchmark` takes the place of its own."""
    config, folder = build(kind, read_yaml(path), str(path)), Path(path).absolute().parent
    update: dict[str, Any] = (
        {"judge": anchored(config.judge, folder)}
        if isinstance(config, AuditConfig)
        else {"models": [anchored(model, folder) for model in config.models]}
    )
    own = config.benchmark and folder / expand_home(config.benchmark)
    return config.model_copy(update={**update, "benchmark": Path(benchmark).absolute() if benchmark else own})
