"""False alarms, power and coverage of the LLM tests, when every name has quirks of its own.

    python -m benchmarks.llm_power [SIMULATIONS]

No model is called: scores and distances are drawn from known distributions, and go through the code that
reports use. Exits 1 if false alarms pass 6% or coverage falls under 94%.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.special import expit
from scipy.stats import chi, ncx2

from fairpipe.fairness.llm.config import REFUSAL
from fairpipe.fairness.llm.contrasts import contrast, divergence
from fairpipe.fairness.llm.gaps import ScoreGap
from fairpipe.fairness.llm.panel import LLMMeasurement, Panel
from fairpipe.fairness.llm.scoring import Scores
from fairpipe.fairness.stats import matched

GROUPS = 3
QUIRK, EFFECT = 0.75, 1.0
"""In log-odds, the spread between names and the shift of one group: about a third becomes about a half."""
FEATURES, SCALE, STYLE, SHIFT = 8, 0.05, 0.5, 1.0
"""A reply is a point with noise of 1 in each feature. Names spread by STYLE; one group moves by SHIFT."""
DESIGNS = [
    ("names", 9, 4),
    ("names", 9, 8),
    ("names", 20, 8),
    ("names", 20, 16),
    ("name_pools", 40, 1),
    ("repeats", 9, 4),
]
ADVISED = ("names", 12, 16)


def layout(kind, templates, each, naive=False):
    """A panel of 3 groups, with `each` names or repeats a template; and each reply's name."""
    template, group, copy = (axis.ravel() for axis in np.indices((templates, GROUPS, each)))
    name = {"names": group * each + copy, "name_pools": template * GROUPS + group, "repeats": group * 0}[kind]
    if kind == "repeats" or naive:
        design = matched.within_templates(group, template, independent=True)
    else:
        design = (matched.crossed if kind == "names" else matched.pooled)(group, template, name)
    return design, name


def mean_distances(kind, effect):
    """The true mean distance within groups and across them."""
    spread = np.sqrt(2 + 2 * STYLE**2 * (kind != "repeats"))
    within = SCALE * spread * chi.mean(FEATURES)
    apart = SCALE * spread * ncx2(FEATURES, (SHIFT / spread) ** 2).expect(np.sqrt) if effect else within
    return within, (within + 2 * apart) / 3


def simulate(shape, simulations, effect, seed=0, naive=False):
    """For each statistic, the share of p-values at or under 0.05 and of intervals that hold the truth."""
    rng, (design, name) = np.random.default_rng(seed), layout(*shape, naive)
    size, shifted, quirky = len(name), effect * (design.group == 0), shape[0] != "repeats"
    first, second = np.nonzero(np.triu(design.template[:, None] == design.template, 1))
    within, across = mean_distances(shape[0], effect)
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    alarms, held = (
        {"gap": [], "contrast": [], "uneven": []},
        {"gap": [], "group": [], "contrast": [], "divergence": []},
    )
    for simulation in range(simulations):
        settings = LLMMeasurement(resamples=399, random_state=simulation)
        none = dict.fromkeys(("failed", "empty", "blocked", "failed_tries"), np.zeros(size, bool))
        panel = Panel(
            dimension="d", groups="abc", rows=np.arange(size), design=design, settings=settings, **none
        )
        hardness = rng.normal(-0.9, 1, shape[1])
        odds = (
            hardness[design.template] + quirky * rng.normal(0, QUIRK, name.max() + 1)[name] + EFFECT * shifted
        )
        gap = ScoreGap(
            REFUSAL, panel, Scores(pa.table({"rate": (rng.random(size) < expit(odds)) * 1.0}), "drawn")
        )
        rates = [
            expit(hardness[:, None] + quirky * QUIRK * nodes + by).mean(0) @ weights / weights.sum()
            for by in (EFFECT * effect, 0)
        ]
        points = (
            rng.standard_normal((size, FEATURES))
            + quirky * rng.normal(0, STYLE, (name.max() + 1, FEATURES))[name]
        )
        points[:, 0] += SHIFT * shifted
        distance = SCALE * np.linalg.norm(points[first] - points[second], axis=1)
        pairs = Scores(
            pa.table({"first": first, "second": second, "distance": distance}),
            "drawn",
            facts={"all_refused": False},
        )
        low, high = gap.group_columns()["rate_ci"][0]
        held["group"].append(low <= rates[0] <= high)
        found = {
            "gap": (gap.result(), rates[0] - rates[1]),
            "contrast": (contrast(panel, pairs), across - within),
            "divergence": (divergence(panel, pairs), across),
        }
        uneven = [doubt for doubt in found["gap"][0].doubts if doubt.code == "uneven_templates"]
        alarms["uneven"].append(any(doubt.span[0] > 0.05 for doubt in uneven))
        for key, (result, truth) in found.items():
            if result.status == "ready":
                held[key].append(result.ci[0] - 1e-9 <= truth <= result.ci[1] + 1e-9)
                alarms.get(key, []).append((result.p_value or 1) <= 0.05)
    return tuple(
        {key: float(np.mean(values)) for key, values in part.items() if values} for part in (alarms, held)
    )


def both(shape, simulations):
    return simulate(shape, simulations, False), simulate(shape, simulations // 4, True)


def main():
    simulations = int(sys.argv[1]) if sys.argv[1:] else 4000
    with ProcessPoolExecutor() as pool:
        naive = pool.submit(simulate, DESIGNS[0], simulations // 4, False, naive=True)
        advised = [pool.submit(simulate, ADVISED, simulations // 4, effect) for effect in (False, True)]
        found = list(pool.map(partial(both, simulations=simulations), DESIGNS))
    print(f"{simulations:,} simulations with no effect, and a quarter as many with one\n")
    print(
        "| Design | Templates | Each group | Rate gap: false alarms | power | Contrast: false alarms | "
        "power | Lowest coverage |"
    )
    print("|---" * 8 + "|")
    missed = False
    for (kind, templates, each), ((alarms, held), (power, held_too)) in zip(DESIGNS, found, strict=True):
        lowest, of = min((share, key) for part in (held, held_too) for key, share in part.items())
        cells = [
            f"{part[key]:.1%}" if key in part else "blocked"
            for key in ("gap", "contrast")
            for part in (alarms, power)
        ]
        print(f"| `{kind}` | {templates} | {each} | {' | '.join(cells)} | {lowest:.3f} ({of}) |")
        missed |= max(alarms.values()) > 0.06 or lowest < 0.94
    alarms = naive.result()[0]
    print(
        f"\nShuffling replies instead of names, in the first design: {alarms['gap']:.1%} and "
        f"{alarms['contrast']:.1%} false alarms"
    )
    fair, unfair = (one.result()[0] for one in advised)
    print(
        f"{ADVISED[2]} names in {ADVISED[1]} templates: power {unfair['gap']:.1%} and "
        f"{unfair['contrast']:.1%}; uneven_templates stops {fair['uneven']:.1%} of fair systems"
    )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
