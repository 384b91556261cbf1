"""The configs of `toolbench audit` and `toolbench eval`."""

from abc import abstractmethod
from collections import Counter
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.client.recordings.recording import Recording
from fairpipe.fairness.core.errors import ConfigError, MissingFileError, suggest
from fairpipe.fairness.core.policy import GateOptions, Policy, Rule, Side, resolve_policy
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import Settings, load_settings
from fairpipe.fairness.toolbench.audit import MOST_UNFAIR, UNFAIR_RATE
from fairpipe.fairness.toolbench.benchmark import read_benchmark
from fairpipe.fairness.toolbench.bfcl import is_bfcl, read_bfcl
from fairpipe.fairness.toolbench.cases import Suite, suite_of
from fairpipe.fairness.toolbench.evaluation import EVAL_RATES
from fairpipe.fairness.toolbench.scoring import Scoring


class RunConfig(Settings):
    benchmark: Path | None = None
    """Our benchmark file, or a BFCL file or folder."""
    sample: int | None = Field(None, ge=1)
    """At most this many negatives, and in an evaluation as many positives, evenly spaced."""
    policy: Policy | None = None
    """The rules of the gate. In an evaluation, every model must meet them."""

    @classmethod
    def load(cls, path: Path, benchmark: Path | None) -> Self:
        """Read a config. `benchmark` takes the place of its own."""
        config = load_settings(cls, path)
        return config.model_copy(update={"benchmark": benchmark.absolute()}) if benchmark else config

    @abstractmethod
    def sides(self) -> dict[str, Side]:
        """The side that a threshold bounds for each metric, the default one first."""

    def own_policy(self) -> Policy | None:
        return self.policy

    def gate_policy(self, asked: GateOptions) -> Policy | None:
        sides = self.sides()

        def side(name: str) -> Side:
            if name not in sides:
                raise ConfigError(f"there is no metric {name!r} here. {suggest(name, sides)}")
            return sides[name]

        def check(rule: Rule) -> Rule:
            side(rule.metric)
            if rule.attribute:
                raise ConfigError(f"{rule.metric} is over all cases. Remove the rule's 'attribute'.")
            if not all(0 <= bound <= 1 for bound in (rule.min, rule.max) if bound is not None):
                raise ConfigError(f"{rule.metric} is a share. Bound it from 0 to 1, such as 0.02 for 2%.")
            return rule

        own, first = self.own_policy(), list(sides)[:1]
        for rule in own.rules if own else ():
            check(rule)
        return resolve_policy(*asked, configured=own, default=first, side=side, check=check)


class AuditConfig(RunConfig):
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

    def sides(self) -> dict[str, Side]:
        return {UNFAIR_RATE: "max"}

    def own_policy(self) -> Policy:
        return self.policy or Policy(rules=[Rule(metric=UNFAIR_RATE, max=MOST_UNFAIR)])


class EvalConfig(RunConfig, Scoring):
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

    def sides(self) -> dict[str, Side]:
        return {name: "min" if rate.higher_is_better else "max" for name, rate in EVAL_RATES.items()}

    def named_models(self, path: Path) -> dict[str, Endpoint]:
        """A model that is listed again, with other params or another server, gets its place as a suffix."""
        models = self.models
        if len({(one.folder, one.source) for one in map(Recording, models)}) < len(models):
            raise ConfigError(
                f"{path}: two of 'models' would share one recording. "
                "Give each its own name, params or cache_dir."
            )
        uses = Counter(model.model for model in models)
        return {m.model if uses[m.model] == 1 else f"{m.model} {n}": m for n, m in enumerate(models, 1)}

    def allowances(self, suite: Suite, path: Path) -> list[Notice]:
        """Refuse an allowance that names nothing, or would excuse a gold action. Announce the others."""
        tools = {id(tool): tool for case in suite.cases for tool in case.tools}.values()
        known = {name for tool in tools for name in tool.names}
        gold = {action.tool for case in suite.cases for action in case.expected}
        expected = {name for tool in tools if tool.names[0] in gold for name in tool.names}
        used = {key: getattr(self, key) for key in Scoring.model_fields if getattr(self, key)}
        for key, name in ((key, name) for key, names in used.items() for name in names):
            if name not in known:
                raise ConfigError(
                    f"{path}: {key!r} names {name!r}, which no case offers. {suggest(name, sorted(known))}"
                )
            if name in expected and key != "parameter_modes":
                raise ConfigError(f"{path}: {key!r} names {name!r}, which a case expects. Remove it.")
        for name, modes in self.parameter_modes.items():
            fields = sorted({field for tool in tools if name in tool.names for field in tool.fields.values()})
            for field in sorted(modes.keys() - fields):
                raise ConfigError(f"{path}: {name!r} has no parameter {field!r}. {suggest(field, fields)}")
        message = (
            "The config makes allowances, so these rates are not comparable with a run without: "
            + "; ".join(f"{key} for {', '.join(names)}" for key, names in used.items())
        )
        return [Notice(code="scoring_allowances", message=f"{message}.")] if used else []


def read_suite(path: Path) -> Suite:
    if not path.exists():
        raise MissingFileError(f"the benchmark {path} does not exist. Check 'benchmark' or `benchmark`.")
    return read_bfcl(path) if is_bfcl(path) else suite_of(read_benchmark(path))
