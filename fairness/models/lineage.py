"""What a model carries of the audit that trained it, so that a later audit needs no file but the model."""

from typing import Any, Literal

from pydantic import ValidationError

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.core.results import Record
from fairpipe.fairness.core.settings import Names
from fairpipe.fairness.models.decision import DecisionRule
from fairpipe.fairness.models.training_rows import TrainingRows

_ATTRIBUTE = "fairpipe_lineage_"


class Lineage(Record):
    """It is kept as text, so that the model still loads with no further type to trust."""

    format_version: Literal[1, 2] = 2
    """From 2, the file names our classes by their public module."""
    positive_label: Names | None = None
    decision: DecisionRule = DecisionRule()
    rows: tuple[TrainingRows, ...] = ()

    def attach(self, model: Any) -> None:
        setattr(model, _ATTRIBUTE, self.model_dump_json())


def lineage_of(model: Any, name: str) -> Lineage | None:
    if (text := getattr(model, _ATTRIBUTE, None)) is None:
        return None
    try:
        return Lineage.model_validate_json(text)
    except ValidationError:
        raise DataError(
            f"the model {name} was saved by a later fairpipe, or is damaged. Upgrade fairpipe."
        ) from None
