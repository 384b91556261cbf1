"""Policies: the rules that a gate applies."""

from os import PathLike
from typing import Literal, Self

from pydantic import Field, model_validator

from fairpipe.fairness.yaml_files import Settings, build, read_yaml

Decide = Literal["point", "interval"]


class Rule(Settings):
    """Inclusive bounds on one metric. With no attribute, it covers each one and their intersection."""

    metric: str
    max: float | None = None
    min: float | None = None
    attribute: str | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.max is None and self.min is None:
            raise ValueError(f"the rule on {self.metric} has no bound. Give it 'max' or 'min'.")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError(f"the rule on {self.metric} has 'min' above 'max'. Swap them.")
        return self


class Policy(Settings):
    """Rules, and whether they judge the estimate or its whole interval."""

    rules: list[Rule] = Field(min_length=1)
    decide: Decide = "point"


def load_policy(path: str | PathLike[str]) -> Policy:
    """Read a policy file, or the `policy` section of a config."""
    data = read_yaml(path)
    return build(Policy, data["policy"] if "policy" in data and "rules" not in data else data, str(path))
