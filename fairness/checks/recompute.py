"""What an audit's `recompute` is given, and what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.report.model import Report


@dataclass(frozen=True)
class SavedEvidence:
    """What a folder says that its audit was given."""

    config: dict[str, Any]
    options: dict[str, Any]
    tables: Mapping[str, pa.Table]
    """By their names in `Publication.evidence`."""

    @property
    def policy(self) -> Policy | None:
        """For an audit that saves its policy among its options."""
        return Policy.model_validate(saved) if (saved := self.options["policy"]) else None


@dataclass(frozen=True)
class Recomputed:
    """As much of the report as the evidence gives, and how it was to be gated."""

    findings: Report
    policy: Policy | None
    model: str | None = None


Recompute = Callable[[SavedEvidence], Recomputed]
Recomputers = Callable[[str], Recompute | None]
"""Finds the `recompute` of a kind of audit, by `audit` in its report's provenance."""
