"""Each group's share of the rows, against its share of a population."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binom, binomtest

from fairpipe.fairness.core.errors import ConfigError, listed, suggest
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.groups.naming import MISSING, group_key
from fairpipe.fairness.training.inputs import SHARE_ROUNDING
from fairpipe.fairness.training.sampling import INDEPENDENT, Sampling

MATERIAL = 0.8
"""A share is materially off when the smaller of it and its benchmark is under this part of the larger."""
NOTE = (
    "Shares are of the rows whose group is known. A group is flagged when an exact binomial test, corrected "
    "for the number of groups, tells its share from its benchmark, and the smaller of the two is under "
    "four fifths of the larger."
)
BY_DESIGN = " Shares take any survey weights, and their intervals and tests allow for the sampling design."


def representation(
    attribute: str,
    names: NDArray[np.object_],
    given: Mapping[str, float],
    filtered: bool,
    alpha: float,
    sampling: Sampling = INDEPENDENT,
) -> tuple[list[dict[str, Any]], list[Notice]]:
    """One row per group, a benchmark's group that has no rows included. `filtered`: `groups` chose them."""
    counts = {str(name): int(n) for name, n in pd.Series(names, dtype=object).value_counts().items()}
    total = sum(counts.values())
    targets, notices = _targets(attribute, counts, given, filtered)
    partial = sum(targets.values()) < 1 - SHARE_ROUNDING
    rows: list[dict[str, Any]] = []
    known = pd.notna(names)
    sampling, (codes, found) = sampling[known], pd.factorize(names[known])
    code_of = {str(name): code for code, name in enumerate(found)}
    for name in (counts | targets) if total else ():
        n, target = counts.get(name, 0), targets.get(name)
        share, trials = n / total, total
        if sampling.columns():  # As many independent rows as would know the share so well.
            members = codes == code_of.get(name, -1)
            share = float(np.average(members, weights=sampling.weights))
            trials = max(1, round(total / sampling.effect(members)))
        hits = round(share * trials)
        low, high = binomtest(hits, trials).proportion_ci(1 - alpha, "wilson")
        row = {"attribute": attribute, "group": name, "n": n, "share": share}
        row["share_ci"] = (min(share, float(low)), max(share, float(high)))
        if target is not None:
            tail = min(binom.cdf(hits, trials, target), binom.sf(hits - 1, trials, target))
            p_value = min(1.0, 2 * float(tail) * (1 if len(targets) == 2 and not partial else len(targets)))
            # Where only the majority has a benchmark, it is the others who are short.
            material = _apart(share, target) or (partial and _apart(1 - share, 1 - target))
            row |= {"benchmark": target, "p_value": p_value, "flagged": p_value < alpha and material}
        rows.append(row)
    if off := [
        f"{r['group']!r} is {r['share']:.1%} against {r['benchmark']:.1%}" for r in rows if r.get("flagged")
    ]:
        message = (
            f"The shares of {attribute!r} differ from its benchmarks: {'; '.join(off)}. "
            "Figures over all rows may not hold for that population."
        )
        notices.append(Notice(code="unrepresentative", message=message))
    if blank := len(names) - total:
        rows.append({"attribute": attribute, "group": MISSING, "n": blank})
    return rows, notices


def _apart(share: float, target: float) -> bool:
    return min(share, target) < MATERIAL * max(share, target) - 1e-12


def _targets(
    attribute: str, counts: dict[str, int], given: Mapping[str, float], filtered: bool
) -> tuple[dict[str, float], list[Notice]]:
    """The benchmarks under the table's spellings, as shares of the groups at hand."""
    spelled = {group_key(name): name for name in counts}
    targets = {spelled.get(group_key(str(name)), str(name)): float(share) for name, share in given.items()}
    source, whole = f"the benchmarks of {attribute!r}", sum(targets.values())
    if len(targets) < len(given):
        raise ConfigError(f"{source} spell one group in two ways. Give each group one share.")
    if whole > 1 + SHARE_ROUNDING:
        raise ConfigError(f"{source} add up to {whole:.3g}. Make them add up to 1.")
    unlisted = [name for name in counts if name not in targets]
    absent = [name for name in targets if name not in counts]
    problem = None
    if filtered:
        targets = {name: share for name, share in targets.items() if name in counts}
        whole = sum(targets.values())
        if given and (unlisted or not whole):
            targets = {}
            problem = (
                f"'groups' keeps {listed(unlisted or counts)}, for which {source} have no share, "
                "so no group was tested. Give each one."
            )
    elif absent and unlisted:
        # Likelier two names for one group than a group that nobody in the table belongs to.
        targets = {name: share for name, share in targets.items() if name in counts}
        problem = (
            f"No row has {listed(absent)}, which {source} name, so it was not tested. "
            f"{suggest(absent[0], unlisted)}"
        )
    elif unlisted and whole > 1 - 1e-9:
        problem = f"No share is left for {listed(unlisted)} in {source}. Give each group one."
    if filtered or (not unlisted and whole >= 1 - SHARE_ROUNDING):
        targets = {name: share / whole for name, share in targets.items()}
    return targets, [Notice(code="benchmark_mismatch", message=problem)] if problem else []
