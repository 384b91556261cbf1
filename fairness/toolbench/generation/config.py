"""The config of `toolbench generate`."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from fairpipe.fairness.client.endpoint import Endpoint
from fairpipe.fairness.core.errors import suggest
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.settings import Settings, Text, Texts, load_settings

COVERAGE, FILLED = "action_coverage", "filled_slot_rate"


class Price(Settings):
    """Of a million tokens."""

    input: float = Field(ge=0)
    """The price of a million tokens that the model reads."""
    output: float = Field(ge=0)
    """The price of a million tokens that it writes."""


class GenerationConfig(Settings):
    replaced_keys = {
        "catalog": "Write it as 'catalogue'.",
        **{
            to_camel(key): f"Write it as {key!r}."
            for key in ("case_count", "gen_case_count", "max_attempts", "require_complete_coverage")
        },
    }

    catalogue: Path
    """The tool definitions, as JSON, JSON Lines or YAML."""
    output: Path
    """The benchmark's JSON file."""
    generator: Endpoint
    """The model that writes each row."""
    reviewer: Endpoint
    """The model that reviews each row. Prefer one that is not the generator."""
    anchors: Path | list[Text] | None = None
    """Real utterances as style models, one for each row: a list, or a text file with one to a line."""
    case_count: int | None = Field(None, ge=1, le=999_999, strict=True)
    """Rows. By default, one for each eligible tool."""
    gen_case_count: int = Field(2, ge=2, le=100, multiple_of=2, strict=True)
    """Cases in a row beside its seed: half positive, half negative."""
    max_attempts: int = Field(3, ge=1, le=5, strict=True)
    """How often a row is written before it fails."""
    concurrency: int = Field(1, ge=1, le=256, strict=True)
    """Rows under way at once."""
    exclude: Texts = []
    """Tools that stay loaded but are no target, as `name` or `schema.name`."""
    require_complete_coverage: bool = False
    """Write nothing, and exit 2, if any row fails."""
    checkpoint: Path | None = None
    """A file that keeps the accepted rows. With none, one beside `output` lasts until every row is in."""
    prices: dict[str, Price] = {}
    """Each model's prices, by its name. Without them the cost is unknown."""
    policy: Policy | None = None
    """Rules on `action_coverage` and `filled_slot_rate`."""

    @field_validator("anchors", mode="before")
    @classmethod
    def _file_or_list(cls, anchors: Any) -> Any:
        if not isinstance(anchors, str | Path | list):
            raise ValueError("give a text file, or a list of utterances.")
        if isinstance(anchors, list) and not all(isinstance(one, str) and one.strip() for one in anchors):
            raise ValueError("each must be text that is not blank. Quote them.")
        return anchors

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.generator.batch or self.reviewer.batch:
            raise ValueError("each prompt depends on the last reply, so 'batch' cannot be used. Remove it.")
        models = [self.generator.model, self.reviewer.model]
        for model in self.prices:
            if model not in models:
                raise ValueError(f"'prices' names the model {model!r}. {suggest(model, models)}")
        for rule in self.policy.rules if self.policy else ():
            if rule.metric not in (COVERAGE, FILLED):
                raise ValueError(f"a rule names {rule.metric!r}. {suggest(rule.metric, (COVERAGE, FILLED))}")
        if self.policy and self.policy.decide == "interval":
            raise ValueError("a run's counts are exact, and have no interval. Remove 'decide'.")
        return self


def load_generation_config(path: Path) -> GenerationConfig:
    """Read the config, with its paths set against its folder and the models' default params filled in."""
    config, update = load_settings(GenerationConfig, path), {}
    for key, temperature in (("generator", 0.7), ("reviewer", 0)):
        endpoint: Endpoint = getattr(config, key)
        # A local model's limit is taken out of its context.
        most = 1024 if endpoint.is_local else 4096
        update[key] = endpoint.with_defaults(temperature=temperature, max_tokens=most)
    return config.model_copy(update=update)
