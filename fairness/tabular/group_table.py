"""The per-group table, and the adverse-impact table that hiring audits publish."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fairpipe.fairness.report.model import GroupRow, Section
from fairpipe.fairness.stats.estimates import Floats, divide, z_value
from fairpipe.fairness.stats.intervals import impact_intervals
from fairpipe.fairness.tabular.compared_groups import ComparedGroups
from fairpipe.fairness.tabular.quantities import LACKS, Quantity

FOUR_FIFTHS = 0.8 - 1e-12


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _with_interval(name: str, value: Floats, low: Floats, high: Floats) -> dict[str, list[Any]]:
    ends = zip(low.tolist(), high.tolist(), strict=True)
    return {
        name: [_number(one) for one in value],
        f"{name}_ci": [
            [a, b] if np.isfinite([one, a, b]).all() else None
            for one, (a, b) in zip(value, ends, strict=True)
        ],
    }


def _columns(quantity: Quantity, groups: ComparedGroups) -> dict[str, list[Any]]:
    level, estimates = groups.settings.ci_level, quantity.estimates
    columns = _with_interval(quantity.name, estimates.value, *estimates.interval(z_value(level)))
    if quantity.crude is not None:
        columns[f"crude_{quantity.name}"] = [_number(value) for value in quantity.crude]
    if quantity.name == "selection_rate":
        crude = estimates.value if quantity.crude is None else quantity.crude
        columns = {"selected": [round(count) for count in np.nan_to_num(crude) * quantity.n], **columns}
        ratio = low = high = np.full(len(estimates), np.nan)
        if groups.compared.sum() > 1 and (top := estimates.value[groups.compared].max()) > 0:
            ratio = np.where(groups.known, estimates.value / top, np.nan)
            low, high = impact_intervals(estimates, groups.compared, level)
        columns |= _with_interval("impact_ratio", ratio, low, high)
    return columns


def _confusion(groups: ComparedGroups, positive: int) -> dict[str, list[Any]]:
    counts = groups.counts
    cell = np.where((counts.y < 0) | (counts.p < 0), -1, 2 * (counts.y == positive) + (counts.p == positive))
    return {
        name: groups.per_group(counts.n * (cell == code)).astype(int).tolist()
        for code, name in enumerate(("tn", "fp", "fn", "tp"))
    }


def group_rows(groups: ComparedGroups, model: str | None) -> Iterator[GroupRow]:
    """Every group, compared or not; with more than two classes, once for each class."""
    measured = [groups.quantities[name] for name in LACKS if groups.absence(name) is None]
    for code, label in enumerate(groups.counts.layout.classes or [None]):
        columns: dict[str, list[Any]] = {} if label is None else {"class": [label] * len(groups.names)}
        if (groups.rows > groups.sizes).any():
            columns["blank_predictions"] = [int(count) for count in groups.rows - groups.sizes]
        if groups.absence("tpr") is None:
            columns |= _confusion(groups, 1 if label is None else code)
        for per_class in measured:
            columns |= _columns(per_class[code % len(per_class)], groups)
        for place, name in enumerate(groups.names):
            yield GroupRow(
                attribute=str(groups.attribute),
                group=name,
                model=model,
                n=int(groups.rows[place]),
                excluded=None if groups.compared[place] else "small" if groups.known[place] else "missing",
                **{key: values[place] for key, values in columns.items()},
            )


def adverse_impact(groups: ComparedGroups, model: str | None) -> Section:
    """Counts, rates and impact ratios as they are published: with no adjustment for any control."""
    counts = groups.counts
    selected = groups.per_group(counts.n * (counts.p == 1))
    rates = divide(selected, groups.sizes)
    top = rates[groups.compared].max() if groups.compared.sum() > 1 else 0.0
    ratios, shares = divide(rates, top), groups.rows / groups.rows.sum()
    rate = (
        "scoring_rate"
        if "above the median" in counts.layout.provenance.get("selected", "")
        else "selection_rate"
    )

    def notes(place: int) -> str:
        small = f"fewer than {groups.floor:,} people" * (not groups.compared[place])
        return "; ".join(filter(None, [small, "under 2% of the data" * bool(shares[place] < 0.02)]))

    unknown, blank = groups.rows[~groups.known].sum(), (groups.rows - groups.sizes)[groups.known].sum()
    rows: list[dict[str, Any]] = [
        {
            "category": groups.names[place],
            "applicants": int(groups.sizes[place]),
            "selected": int(selected[place]),
            rate: _number(rates[place]),
            "impact_ratio": _number(ratios[place]),
            "below_four_fifths": bool(ratios[place] < FOUR_FIFTHS) if np.isfinite(ratios[place]) else None,
            "note": notes(place),
        }
        for place in np.flatnonzero(groups.known).tolist()
    ]
    rows.append(
        dict.fromkeys(rows[0] if rows else ())
        | {"category": "(unknown)", "applicants": int(unknown), "note": "no category on record"}
    )
    return Section(
        key="adverse_impact",
        title=f"Adverse impact by {groups.attribute}" + (f", {model} model" if model else ""),
        note=(
            "An impact ratio is a category's rate over the highest rate among categories of "
            f"{groups.floor:,} or more. "
        )
        + (f"{blank:,.0f} people with no decision are left out. " if blank else "")
        + "This is arithmetic, not legal advice.",
        rows=tuple(rows),
    )
