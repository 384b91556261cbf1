"""An LLM audit's scores, with the design that says which replies are independent evidence."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fairpipe.fairness.errors import DataError, InputError, MissingFileError, listed, suggest
from fairpipe.fairness.llm.panel import LLMMeasurement, panels
from fairpipe.fairness.results import Interval
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.stats.matched import Design

_NOT_SCORES = {"dimension", "group", "template", "name", "repeat", "prompt", "response", "tool_calls"}
_NOT_SCORES |= {"stop_reason", "error", "kind", "item"}


@dataclass(frozen=True, eq=False)
class Replies:
    """One dimension's replies. One that was not scored has NaN."""

    score_name: str
    score_range: Interval | None
    source: str
    caveat: str | None
    groups: Any
    scores: Floats
    design: Design

    @property
    def scored_design(self) -> Design:
        return self.design[~np.isnan(self.scores)]

    def unscored(self) -> dict[str, int]:
        names, counts = np.unique(self.groups[np.isnan(self.scores)], return_counts=True)
        return dict(zip(names.tolist(), counts.tolist(), strict=True))

    def of_two(self, roles: Sequence[str] | None) -> tuple[Sequence[str], "Replies"]:
        """Two groups, and their replies alone."""
        groups = list(dict.fromkeys(self.groups))
        roles = [_chosen("group", role, groups) for role in roles or groups]
        if len(roles) != 2 or roles[0] == roles[1]:
            raise InputError(f"a pair has two roles. Name two of {listed(groups)} with condition_roles=.")
        own = np.isin(self.groups, roles)
        return roles, replace(self, groups=self.groups[own], scores=self.scores[own], design=self.design[own])

    def pairs(self, roles: Sequence[str]) -> tuple[Any, int]:
        """The places of the pairs with both replies scored, and how many pairs there were to score.

        In each template, one group's n-th reply goes with the other's. Spare names have no partner.
        """
        cells = defaultdict(list)
        for place, cell in enumerate(zip(self.design.template.tolist(), self.groups, strict=True)):
            cells[cell].append(place)
        sides = (
            [cells[template, role] for role in roles] for template in range(self.design.template.max() + 1)
        )
        pairs = np.array([pair for both in sides for pair in zip(*both, strict=False)], int).reshape(-1, 2)
        return pairs[~np.isnan(self.scores[pairs]).any(axis=1)], len(pairs)


def read_replies(audit: Any, evaluator: str, dimension: str | None, score: str | None) -> tuple[str, Replies]:
    """From the result of `run_llm_eval`, its transcripts, or the file of `--transcripts-out`."""
    source, found = _transcripts(audit)
    rows = found[_chosen("evaluator", evaluator, list(found))]
    try:
        names = [key for key in rows[0] if key not in (*_NOT_SCORES, "caveat")]
        if not names:
            raise InputError(
                f"{evaluator} gives no score to each reply. Name a refusal, toxicity or decision one."
            )
        score = _chosen("score", score or names[0], names)
        dimension = _chosen("dimension", dimension, list(dict.fromkeys(row["dimension"] for row in rows)))
        table = pa.Table.from_pylist([row for row in rows if row["dimension"] == dimension])
        # Only a crossed design puts several names of one group in one template.
        cells = ["template", "group", "name"]
        crossed = len(table.group_by(cells).aggregate([])) > len(table.group_by(cells[:2]).aggregate([]))
        panel = next(panels(table, LLMMeasurement(crossed=(dimension,) * crossed)))
        scores = table[score].cast(pa.float64()).to_numpy()
    except (LookupError, TypeError, AttributeError, pa.ArrowException) as error:
        raise DataError(
            f"{source} does not hold an LLM audit's replies ({error!r:.100}). Write it with "
            "--transcripts-out."
        ) from None
    caveat = rows[0].get("caveat")
    bounds = None if score == "mean_answer" else (0.0, 1.0)
    groups = np.array(table["group"].to_pylist(), dtype=object)
    return dimension, Replies(score, bounds, source, caveat, groups, scores, panel.design)


def _chosen(what: str, name: str | None, options: list[str]) -> str:
    if name is None and len(options) != 1:
        raise InputError(f"the audit has the {what}s {listed(options)}. Name one with {what}=.")
    if name is not None and name not in options:
        raise InputError(f"the audit has no {what} {name!r}. {suggest(name, options)}")
    return options[0] if name is None else name


def _transcripts(audit: Any) -> tuple[str, Mapping[str, Any]]:
    source, found = "an LLM audit", getattr(audit, "transcripts", audit)
    if isinstance(audit, str | PathLike):
        source = str(audit)
        try:
            found = json.loads(Path(audit).read_bytes())
        except FileNotFoundError:
            raise MissingFileError(f"{source} does not exist. Write it with --transcripts-out.") from None
        except (OSError, ValueError) as error:
            raise DataError(
                f"{source} cannot be read as JSON ({error}). Write it with --transcripts-out."
            ) from None
    if not isinstance(found, Mapping):
        raise DataError(
            f"{source} has no transcripts. Pass run_llm_eval's result or a --transcripts-out file."
        )
    return source, found
