"""Policies: the rules that a gate applies."""

from collections.abc import Mapping
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pydantic import Field, WithJsonSchema, model_validator

from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.yaml_files import Settings, build, read_yaml

Decide = Literal["point", "interval"]
_PERCENT = {"type": "string", "pattern": r"^[0-9.]+ ?%$"}
_Bound = Annotated[float, WithJsonSchema({"anyOf": [{"type": "number"}, _PERCENT]})]


class Rule(Settings):
    """Inclusive bounds on one metric. With no attribute, it covers each one and their intersection."""

    metric: str
    """The name of a result in the report."""
    max: _Bound | None = None
    """The most that it may be. For a two-sided metric, the furthest from its neutral value."""
    min: _Bound | None = None
    """The least that it may be."""
    attribute: str | None = None
    """The one attribute, or intersection such as `race & sex`, that the rule covers."""

    relative: bool = Field(False, exclude_if=lambda relative: not relative)
    """Whether the bounds are shares: of the mean, for a gap in amounts. A bound such as `5%` sets it."""

    @model_validator(mode="before")
    @classmethod
    def _percentages(cls, keys: Any) -> Any:
        if not isinstance(keys, Mapping):
            return keys
        bounds = {side: str(keys[side]).strip() for side in ("min", "max") if keys.get(side) is not None}
        if not any(bound.endswith("%") for bound in bounds.values()):
            return keys
        if not all(bound.endswith("%") for bound in bounds.values()):
            raise ValueError("one bound is a percentage and the other is not. Write both alike.")
        try:
            shares = {side: float(bound[:-1]) / 100 for side, bound in bounds.items()}
        except ValueError:
            raise ValueError("a bound is a number or a percentage, such as 0.05 or 5%.") from None
        return {**keys, **shares, "relative": True}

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
    """All must pass; the verdict is the worst of theirs."""
    decide: Decide = "point"
    """Whether the rules judge the estimate, or its whole interval."""


def load_policy(path: str | PathLike[str]) -> Policy:
    """Read a policy file, or the `policy` section of a config."""
    data = read_yaml(path)
    return build(Policy, data["policy"] if "policy" in data and "rules" not in data else data, str(path))


def not_gated(option: str = "--metric") -> Notice:
    """The warning for an option that means something only beside a threshold."""
    return Notice(code="not_gated", message=f"{option} alone gates nothing. Add --threshold.")
