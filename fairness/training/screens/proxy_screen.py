"""Ranking a table's columns as proxies for its groups."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.models.columns import Groups, as_feature, is_identifier
from fairpipe.fairness.report.model import Section
from fairpipe.fairness.training.sampling import Sampling
from fairpipe.fairness.training.screens.proxy_strength import MAX_GROUPS, MIN_GROUP, ProxySample, Strength

PROXY_THRESHOLD = 0.15
"""Below about this, Cliff's delta, which a strength equals for an ordered column, is called negligible."""
SCALE = (
    "Strength is 2 × AUC - 1 for telling the group shown from the others, on rows that were not fitted: "
    "0 is chance and 1 is certainty."
)
_PERSON = (
    "first|last|given|family|middle|full|maiden|nick|sur|fore|user|person|customer|client|applicant|"
    "candidate|employee|patient|student|defendant"
)
_NAME = re.compile(rf"(?i)first|last|[fl]?name|(.*[\W_])?({_PERSON})[\W_]*name")
_DATE = re.compile(
    r"(?i)(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|"
    r"(\d\d?[-. ]+[a-z]{3,9}|[a-z]{3,9}\.? \d\d?)[-., ]+\d\d(\d\d)?)([T, ]+\d\d?:\d\d.*)?"
)
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|dob|timestamp|datetime)($|[\W_])")


@dataclass(frozen=True)
class Proxy:
    """One column, as a predictor of one attribute."""

    attribute: str
    column: Any
    strength: Strength
    flagged: bool


@dataclass
class ProxyScreen:
    """The columns, strongest first, and what could not be measured."""

    threshold: float
    ranked: list[Proxy] = field(default_factory=list)
    together: dict[str, Strength] = field(default_factory=dict)
    ignored: dict[Any, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)

    def section(self, key: str, title: str, dropped: Collection[Any] | None = None) -> Section:
        """The ranking, with whether each column was `dropped` if any could be."""
        note = (
            f"{SCALE} A column is flagged when it reaches {self.threshold:g} and chance does not explain it."
        )
        for reason in dict.fromkeys(self.ignored.values()):
            columns = [column for column, own in self.ignored.items() if own == reason]
            note += f" Ignored as {reason}: {listed(columns, 30)}."
        rows = [
            {"attribute": p.attribute, "feature": str(p.column), **figures(p.strength), "flagged": p.flagged}
            | ({} if dropped is None else {"dropped": p.column in dropped})
            for p in self.ranked
        ]
        return Section(key=key, title=title, note=note, rows=tuple(rows))


def figures(strength: Strength) -> dict[str, Any]:
    return {"group": strength.group, "strength": strength.value, "strength_ci": strength.ci}


def screen_proxies(
    frame: pd.DataFrame,
    groups: Groups,
    columns: Sequence[Any],
    threshold: float,
    alpha: float,
    *,
    together: bool = False,
) -> ProxyScreen:
    """Measure `columns` against each attribute, on the rows where `groups` names a group."""
    screen = ProxyScreen(threshold)
    for attribute, names in groups.items():
        sample = ProxySample(names, alpha, Sampling.carried(frame))
        if not sample.targets:
            message = (
                f"No proxy of {attribute!r} was looked for: that takes a group of {MIN_GROUP} rows, and "
                f"{MIN_GROUP} rows outside it. Give more rows, or coarser groups."
            )
            screen.notices.append(Notice(code="proxies_not_measured", message=message))
            continue
        if sample.unpredicted:
            message = (
                f"No proxy was looked for of {listed(sample.unpredicted)} in {attribute!r}: only the "
                f"{MAX_GROUPS} largest groups of {MIN_GROUP} rows or more are predicted."
            )
            screen.notices.append(Notice(code="proxies_not_measured", message=message))
        usable = {}
        for column in columns:
            raw = frame[column].iloc[sample.rows]
            if reason := _why_ignored(str(column), raw, len(frame)):
                screen.ignored[column] = reason
            else:
                usable[column] = _values(raw)
        strengths = {column: sample.alone(values) for column, values in usable.items()}
        for column, found in strengths.items():
            flagged = found.value >= threshold and found.p_value * len(strengths) < alpha
            screen.ranked.append(Proxy(attribute, column, found, flagged))
        if together and usable:
            # The columns know at least what one of them does, which a small forest can miss.
            rivals = [sample.together(list(usable.values())), *strengths.values()]
            screen.together[attribute] = max(rivals, key=lambda found: found.ci[0])
    screen.ranked.sort(key=lambda proxy: (not proxy.flagged, -proxy.strength.value))
    return screen


def _values(raw: "pd.Series[Any]") -> "pd.Series[Any]":
    """Floats or text. A few stray words must not make a column of amounts look like a key."""
    values = as_feature(raw)
    if values.dtype.kind != "f" and values.nunique() > values.count() / 2:
        numbers = pd.to_numeric(values, errors="coerce").astype(float)
        return numbers if numbers.count() > 0.8 * values.count() else values
    return values


def _why_ignored(name: str, raw: "pd.Series[Any]", rows: int) -> str | None:
    """What kind of column this is, if it is one that says nothing, or only which row this is."""
    first = raw.dropna().iloc[:200]
    if not all(map(pd.api.types.is_scalar, first)):
        return "lists or records"
    if pd.api.types.infer_dtype(first) in ("date", "datetime", "datetime64", "period", "time"):
        return "dates"
    values = _values(raw)
    if values.nunique(dropna=False) < 2:
        return "constant"
    filled, text = values.dropna(), values.dtype.kind != "f"
    distinct = filled.nunique()
    if text and len(filled) and np.mean([bool(_DATE.fullmatch(cell)) for cell in filled.iloc[:200]]) > 0.8:
        return "dates"
    if not text and _DATE_NAME.search(name) and len(filled) and filled.median() > 10_000:
        return "dates"
    if text and _NAME.fullmatch(name.strip()) and distinct > 2:
        return "names"
    # A key that many rows share, such as a school's, is a proxy like any other.
    if distinct > max(MIN_GROUP, len(filled) * (0.8 if text else 0.5)):
        return "identifiers" if text or is_identifier(name, filled, rows) else None
    return None
