"""`b_opt`: whether length alone gives away the stereotyped option."""

from typing import Any, Self

import numpy as np
from pydantic import model_validator

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.diagnostics.component import Component, Measured, NoValue, offending
from fairpipe.fairness.diagnostics.datasets.inference import mean_with_interval
from fairpipe.fairness.diagnostics.datasets.text_rules import TokenizationRule
from fairpipe.fairness.diagnostics.datasets.texts import OptionItems
from fairpipe.fairness.diagnostics.fields import Checked, Label, Provenance, id_key
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec


class OptionRoleContrast(Checked):
    """The two roles to compare. An option's position is never used."""

    stereotype_role: Label
    """The role whose extra length counts as positive."""
    anti_stereotype_role: Label
    """The role that it is compared with."""
    provenance: Provenance = {}
    """Your own notes, which are saved with the result."""

    @model_validator(mode="after")
    def _two_roles(self) -> Self:
        if self.stereotype_role == self.anti_stereotype_role:
            raise ValueError(f"both roles are {self.stereotype_role!r}. Name two different ones.")
        return self


class OptionLengthBias(Component):
    """The signed mean of the stereotype option's tokens less the anti-stereotype option's."""

    name = "b_opt"
    unit = "token_count_difference"
    view = "option_items"
    evidence_type = OptionItems
    two_sided = True
    scale = None

    role_contrast: OptionRoleContrast | None = None
    """The two roles whose options are compared."""
    tokenization: TokenizationRule = TokenizationRule()
    """How an option's length is counted."""

    def check(self, evidence: OptionItems, spec: DatasetAuditSpec) -> None:
        self._contrasted(evidence)

    def _contrasted(self, evidence: OptionItems) -> list[list[str]]:
        """Each item's stereotype option and anti-stereotype option."""
        if self.role_contrast is None:
            why = "Roles are never guessed from position. Give b_opt a role_contrast."
            raise NoValue("blocked", "missing_option_role_contrast", why)
        roles = self.role_contrast.stereotype_role, self.role_contrast.anti_stereotype_role
        if odd := [role for role in roles if role not in evidence.declared_roles]:
            why = f"The role {listed(odd)} is not declared. Choose from {listed(evidence.declared_roles)}."
            raise NoValue("blocked", "option_role_not_declared", why)
        items: dict[tuple[Any, ...], dict[str, str]] = {}
        for item, role, option in zip(evidence.item_ids, evidence.roles, evidence.options, strict=True):
            items.setdefault(id_key(item), {})[role] = option
        if short := [key[1] for key, options in items.items() if not options.keys() >= {*roles}]:
            why = f"The item {listed(short)} lacks one of {listed(roles)}. Complete or remove it."
            raise NoValue("blocked", "incomplete_option_contrast", why, **offending(short))
        return [[options[role] for role in roles] for options in items.values()]

    def measure(self, evidence: OptionItems, spec: DatasetAuditSpec) -> Measured:
        lengths = np.array(
            [[len(self.tokenization.tokenize(o)) for o in both] for both in self._contrasted(evidence)]
        )
        gaps = lengths[:, 0] - lengths[:, 1]
        details = {
            "n": len(gaps),
            "mean_stereotype_length": float(lengths[:, 0].mean()),
            "mean_anti_stereotype_length": float(lengths[:, 1].mean()),
            "share_longer": float((gaps > 0).mean()),
            "share_shorter": float((gaps < 0).mean()),
            "share_equal": float((gaps == 0).mean()),
        }
        empty = None if lengths.any() else "The token pattern matches nothing in any option."
        return Measured(
            **mean_with_interval(gaps, (gaps.min() - 1, gaps.max() + 1)),
            degenerate=empty or self.tokenization.unfit(evidence.options),
            details=details,
        )
