"""The rows that `where` keeps are a domain of a survey: the units that it leaves out were sampled too."""

from collections.abc import Sequence

import numpy as np

from fairpipe.fairness.core.config import Design
from fairpipe.fairness.data.arrow.batches import Floats, encode, row_counts
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.groups.naming import cell_text, group_key
from fairpipe.fairness.predictions.designs.unit_ids import BLANK, nested, unit_ids


def stratum_name(value: object) -> str:
    """What all spellings of a survey's stratum have in common."""
    return group_key(cell_text(value) or "")


def units_sampled(survey: Table, design: Design, weight: str | None, strata: Sequence[str]) -> Floats:
    """How many units the whole survey has in each of these strata."""
    columns = list(filter(None, [design.survey_strata, design.unit, weight])) or [str(design.survey_weight)]
    places = {name: place for place, name in enumerate(strata)}
    sampled, seen = np.zeros(len(strata)), []
    for batch in survey.batches(columns, numeric=[weight] if weight else [], counts=[weight]):
        stratum = np.zeros(len(batch), np.intp)
        if design.survey_strata:
            codes, values = encode(batch.column(design.survey_strata))
            stratum = np.array([places.get(stratum_name(value), -1) for value in values])[codes]
        n = np.ones(len(batch)) if (counted := row_counts(batch, weight)) is None else counted
        ids = unit_ids(batch.column(design.unit)) if design.unit else np.full(len(batch), BLANK, np.uint64)
        alone, named = ((stratum >= 0) & (n > 0) & rows for rows in (ids == BLANK, ids != BLANK))
        sampled += np.bincount(stratum[alone], n[alone], len(strata))
        ids, first = np.unique(nested(ids[named], stratum[named]), return_index=True)
        seen.append((ids, stratum[named][first]))
    ids, stratum = map(np.concatenate, zip(*seen, strict=True))
    return sampled + np.bincount(stratum[np.unique(ids, return_index=True)[1]], minlength=len(strata))
