"""The search for the worst-treated subgroup, with p-values and intervals corrected for the search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fairpipe.fairness.core.config import Measurement
from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.groups.naming import MAX_GROUPS
from fairpipe.fairness.predictions.compared_groups import ComparedGroups
from fairpipe.fairness.predictions.counting.counts import Counts, Partition
from fairpipe.fairness.predictions.counting.tally import cell_ids
from fairpipe.fairness.predictions.quantities import Quantity
from fairpipe.fairness.report.model import Section
from fairpipe.fairness.stats.estimates import Floats, Ints, divide, z_value
from fairpipe.fairness.stats.intervals import affordable
from fairpipe.fairness.stats.permutation import p_value, shuffled

MAX_DEPTH = 3
_FINDINGS = {
    "selection_rate": {-1: "selected least", 1: "selected most"},
    "accuracy": {-1: "least accurate"},
    "mae": {1: "largest error"},
}


@dataclass(frozen=True)
class _Candidate:
    partition: Partition
    place: int
    members: Ints
    """The finest groups that make it up."""


def search_subgroups(counts: Counts, settings: Measurement, model: str | None) -> Section | None:
    """Set every subgroup of up to three attributes against everyone else, and report the worst treated.

    Each shuffle repeats the whole search, so a p-value is the chance that the best find is this extreme.
    """
    ids, _ = cell_ids(counts.groups)
    _, first, codes = np.unique(ids, return_index=True, return_inverse=True)
    if len(first) > 2 * MAX_GROUPS:
        raise DataError(
            f"the attributes and their blanks make over {2 * MAX_GROUPS:,} subgroups. Name fewer attributes."
        )
    finest = ComparedGroups(counts, Partition("subgroup", tuple(map(str, first)), codes), settings)
    candidates = list(_candidates(counts, finest, first))
    quantities = [q for name in _FINDINGS if finest.absence(name) is None for q in finest.quantities[name]]
    rows = [
        row for quantity in quantities for row in _findings(quantity, candidates, finest, len(quantities))
    ]
    if not rows:
        return None
    within = f" within strata of {counts.layout.control!r}" if counts.layout.control else ""
    return Section(
        key="subgroups",
        title="Worst-treated subgroups" + (f", {model} model" if model else ""),
        note=f"{len(candidates):,} subgroups were each set against everyone else{within}. "
        "A row shows the furthest from everyone else among those that chance does not explain; "
        "if there is none, the one that chance explains least. "
        "Intervals and p-values are corrected for the search.",
        rows=tuple(rows),
    )


def _candidates(counts: Counts, finest: ComparedGroups, first: Ints) -> Iterator[_Candidate]:
    seen = set()
    for depth in range(1, MAX_DEPTH + 1):
        for places in combinations(range(len(counts.groups)), depth):
            groups = ComparedGroups(counts, counts.partition(list(places)), finest.settings)
            codes = groups.partition.codes[first]
            leaves_enough = finest.sizes.sum() - groups.sizes >= groups.minimum
            for place in np.flatnonzero(groups.compared & leaves_enough):
                members = np.flatnonzero(codes == place)
                # The same people under a longer description are the same subgroup.
                if members.tobytes() not in seen:
                    seen.add(members.tobytes())
                    yield _Candidate(groups.partition, int(place), members)


def _findings(
    quantity: Quantity, candidates: list[_Candidate], finest: ComparedGroups, searches: int
) -> Iterator[dict[str, Any]]:
    assert quantity.values is not None
    values, table, settings = quantity.values, quantity.outcomes().table, finest.settings
    if not candidates or not table.any():
        return
    everyone = table.sum(axis=(0, 2))
    mean = divide(table.sum(axis=0) @ values, everyone, 0.0)
    spread = divide(
        (table.sum(axis=0) * (values - mean[:, None]) ** 2).sum(axis=1), everyone * (everyone - 1), 0.0
    )

    def by_candidate(per_group: Floats) -> Floats:
        return np.array([per_group[candidate.members].sum(axis=0) for candidate in candidates])

    n = by_candidate(table.sum(axis=2))
    deviation = np.sqrt((n * (everyone - n)) @ spread)
    draws = affordable(settings.resamples, max(table.size, len(candidates)))
    totals = np.empty((len(table), draws + 1))
    totals[:, 0] = (table @ values).sum(axis=1)
    for group, rows in shuffled(table, np.random.default_rng(settings.random_state), draws):
        totals[group, 1:] = (rows @ values).sum(axis=1)
    sums = by_candidate(totals)
    z = divide(sums - (n @ mean)[:, None], np.where(deviation > 1e-9, deviation, 0)[:, None], 0.0)
    gaps = divide(sums[:, 0] - n @ mean, divide(n * (everyone - n), everyone, 0.0).sum(axis=1), 0.0)
    sides = _FINDINGS[quantity.name]
    best_of_shuffles = np.max([(side * z[:, 1:]).max(axis=0) for side in sides], axis=0)

    for side, finding in sides.items():
        p_values = np.minimum(1, [searches * p_value(float(one), best_of_shuffles) for one in side * z[:, 0]])
        proven = p_values <= 1 - settings.ci_level
        best = int(np.argmax(np.where(proven, side * gaps, -np.inf) if proven.any() else side * z[:, 0]))
        if side * z[best, 0] <= 1e-9:
            continue
        found, size = candidates[best], n[best].sum()
        # Over all rows there are no strata, which gives the subgroup's plain value and its interval.
        plain = ComparedGroups(finest.counts, replace(found.partition, attribute=None), settings)
        own = plain.quantities.one(quantity.name, quantity.positive).estimates[[found.place]]
        low, high = own.interval(z_value(settings.ci_level, len(candidates)))
        yield {
            "finding": finding + (f" (class {quantity.label})" if quantity.label else ""),
            "attribute": found.partition.attribute,
            "group": found.partition.names[found.place],
            "n": int(size),
            "quantity": quantity.name,
            "value": float(own.value[0]),
            "ci": (float(low[0]), float(high[0])),
            # Everyone else's value, in the subgroup's own mix of strata.
            "everyone_else": _others(table, found.members, values),
            "p_value": float(p_values[best]),
        }


def _others(table: Floats, members: Ints, values: Floats) -> float:
    own = table[members].sum(axis=0)
    rest = table.sum(axis=0) - own
    mix = own.sum(axis=1) * rest.any(axis=1)
    return float(divide(rest @ values, rest.sum(axis=1), 0.0) @ mix / mix.sum())
