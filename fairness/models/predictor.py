"""`Predictor`: a fitted classifier of any library, as an audit asks it."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from fairpipe.fairness.core.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

    from fairpipe.fairness.models.lineage import Lineage

log = logging.getLogger("fairpipe")
Kinds = Mapping[str, Literal["text", "number"]]


@dataclass(frozen=True)
class Predicted:
    """Each row's class and, where the model has them, its probability of each of the classes."""

    decisions: NDArray[Any]
    scores: NDArray[np.float64] | None


@dataclass(kw_only=True)
class Predictor(ABC):
    """Rows in, scores out. A subclass sets what its library knows of the model, and implements `_predict`."""

    name: str
    """What errors and reports call the model."""
    classes: list[Any]
    has_scores: bool
    columns: list[str] = field(default_factory=list)
    """Its inputs in their order, if it names them."""
    n_columns: int | None = None
    kinds: Kinds = field(default_factory=dict)
    """What it expects of those columns. Codes may be text in training, and all digits in another table."""
    has_cutoff: bool = False
    """Whether somebody chose the cut-off at which it decides."""
    is_ours: bool = False
    """Whether fairpipe trained it, so that its 1 is the positive label, even where that is written 0."""
    lineage: "Lineage | None" = None

    def predict(self, rows: "pd.DataFrame") -> Predicted:
        """Decide on one batch. Columns are taken by name, or by position if the model names none."""
        try:
            predicted = self._predict(rows[self.columns] if self.columns else rows)
            if not np.isin(predicted.decisions, self.classes).all():
                raise ValueError("its decisions are not among its classes_")
        except Exception as error:
            log.debug("The model failed.", exc_info=True)
            # What an estimator quotes is often a cell, and Prefect keeps the message.
            cause = re.sub(r"\[.*\]|'.*'|\".*\"", "…", str(error).strip().partition("\n")[0])
            raise DataError(
                f"the model {self.name} failed on these rows ({type(error).__name__}: "
                f"{cause[:200].rstrip('.')}). Give it columns like those that it was trained on; --verbose "
                "shows the whole error."
            ) from None
        return predicted

    @abstractmethod
    def _predict(self, rows: "pd.DataFrame") -> Predicted: ...
