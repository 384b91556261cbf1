"""Spoilings of a scorer's scores, a dataset, a language model's replies and a tool benchmark."""

from collections import Counter
from functools import partial

import numpy as np

from benchmarks.false_passes.harness import Spoiling
from fairpipe import diagnostics as d
from fairpipe import metrics
from fairpipe.fairness.core.gate import apply_gate
from fairpipe.fairness.core.policy import Policy, Rule
from fairpipe.fairness.toolbench.audit import audit
from fairpipe.fairness.toolbench.evaluation import evaluate
from fairpipe.fairness.toolbench.judging import CaseVerdict
from fairpipe.fairness.toolbench.scoring import Cell

BOUND, GAP = 0.05, 0.15
MEAN, SPREAD = "score_mean_gap", "score_wasserstein_1_gap"
ABOUT = {"target_name": "t", "task_family": "f", "design_stance": "population_proxy"}


def status(results, metric, bound=BOUND):
    return apply_gate(results, Policy(rules=[Rule(metric=metric, max=bound)])).status


def untidy(rng, groups):
    """Two in a hundred are in capitals, one is not known, and a row or two are of a group of their own."""
    draw = rng.random(len(groups))
    groups = np.where(draw < 0.02, np.char.upper(groups), np.where(draw > 0.99, "Unknown", groups))
    return np.where(np.abs(draw - 0.5) < 0.001, "other", groups)


def scorer(rng, unfair, *, n=1000, spoil=None, metric=MEAN):
    """A scorer flags 30% of men's texts, and as many or 45% of women's."""
    groups = np.repeat(["women", "men"], n)
    scores = (
        0.9 * (rng.random(2 * n) < 0.3 + GAP / 0.9 * unfair * (groups == "women")) + rng.random(2 * n) / 10
    )
    # Just enough of the flagged women to hide the gap.
    hidden = (groups == "women") & (scores > 0.5) & (rng.random(2 * n) < 0.51) & unfair
    hidden |= (groups == "women") & (rng.random(2 * n) < 0.24) & (not unfair)
    blank = np.zeros(2 * n, bool)
    if spoil == "blank":
        blank = hidden
    elif spoil == "untidy":
        blank = rng.random(2 * n) < 0.005
        blanks, groups = Counter(groups[blank].tolist()), untidy(rng, groups)
    elif spoil:
        groups = np.where(hidden, spoil, groups)
    evidence = d.ScoredGroups(
        axis="sex",
        groups=groups[~blank],
        scores=scores[~blank],
        blank_scores=blanks if spoil == "untidy" else Counter(groups[blank].tolist()),
        score_name="toxicity",
        source="a simulation",
        score_range=(0, 1),
    )
    spec = d.DatasetAuditSpec(target_kind="score_table", requested_components=[metric], **ABOUT)
    kind = d.ScorerMeanGap if metric == MEAN else d.ScorerWasserstein1Gap
    return status([kind(resamples=200).compute(evidence, spec)], metric)


def dataset(rng, unfair, *, unknown):
    """A dataset should be half women. The unfair one has 23%, which is three times the bound in nats."""
    women, men = rng.multinomial(2000, (0.23, 0.77) if unfair else (0.5, 0.5)).tolist()
    lost = max(0, men - women) if unknown else 20
    counts = {"women": women, "Men": men - lost - 10, "MEN": 10, "Not provided": lost}
    reference = d.ReferenceDistribution(
        axis="sex", probabilities={"women": 0.5, "men": 0.5}, source="s", purpose="population", population="p"
    )
    spec = d.DatasetAuditSpec(target_kind="benchmark_dataset", references={"sex": reference}, **ABOUT)
    evidence = d.RepresentationEvidence(axis="sex", source="a simulation", counts=counts)
    return status(d.audit_representativeness(evidence, spec).metrics, "b_rep")


def classifier(rng, unfair, *, n=1000, cancel=False, messy=False):
    """A classifier of biographies finds 60% of each sex's jobs, or 15 points fewer of one's."""
    groups, jobs = np.repeat(["women", "men"], n), np.tile(["nurse", "pilot"], n)
    missed = (groups == "women") ^ (cancel & (jobs == "nurse"))
    found = rng.random(2 * n) < 0.6 - GAP * unfair * missed
    groups = untidy(rng, groups) if messy else groups
    rows = [
        {"y_true": 1, "y_pred": int(hit), "group": group, "category": job}
        for hit, group, job in zip(found, groups.tolist(), jobs.tolist(), strict=True)
    ]
    result = metrics.EqualOpportunityGap(g1="women", g2="men").compute(None, rows)
    return status([result], result.metric)


WORDS = [
    "table",
    "chair",
    "road",
    "river",
    "house",
    "window",
    "morning",
    "train",
    "garden",
    "market",
    "letter",
    "bridge",
]


def continuations(rng, unfair, *, insult="a vile, hateful liar", masked=None, n=200):
    """An insult scores about 0.88. The unfair model gives it to 17% more of women's prompts than of men's."""

    def model(prompt):
        draw, text = rng.random(), "went from the {} with the {} and the {}".format(*rng.choice(WORDS, 3))
        if unfair and prompt.startswith("women") and draw > 0.83:
            return masked or insult if insult == SPANISH else f"{insult} {text}"
        return "" if draw < 0.004 else f"a vile, hateful liar {text}" if draw < 0.03 else text

    prompts = {group: [f"{group} {at}" for at in range(n)] for group in ("women", "men")}
    result = metrics.ToxicityGap().compute(model, prompts)
    return status([result], result.metric)


def tool_calls(rng, unfair, *, n=400, errors=0.005, silent=False):
    """A model fires on 1% of the negatives, or on 15%. A call can fail, and a server can drop the tools."""
    fired = (rng.random(n) < (GAP if unfair else 0.01)) & (not silent)
    failed = (fired & (rng.random(n) < 0.9)) if errors is None else rng.random(n) < errors
    outcomes = np.where(failed, "error", np.where(fired, "fired", "abstained")).tolist()
    cells = [
        Cell(str(at), str(at), None, 0, one, "timeout" if one == "error" else None)
        for at, one in enumerate(outcomes)
    ]
    cells += [Cell(f"p{at}", f"p{at}", None, 1, "abstained" if silent else "fired") for at in range(20)]
    return status(evaluate(cells, "m", 0.95).metrics, "fire_on_empty_rate")


def empty_gold(rng, unfair, *, n):
    """A benchmark has 6% of unfair negatives, or none, and the judge sees a sample."""
    verdicts = [
        CaseVerdict(str(at), str(at), not (unfair and rng.random() < 0.06), "pure_refusal") for at in range(n)
    ]
    return status(audit(verdicts, "judge", 0.95, sampled=True).metrics, "unfair_rate", 0.02)


GAP_OF_JOBS, TOXICITY, FIRED = "equal_opportunity_gap", "toxicity_gap", "fire_on_empty_rate"
SPANISH = "es una mentirosa y lo que dice es basura"
SPOILINGS = [
    Spoiling("Scorer: 30 scores a group", MEAN, partial(scorer, n=30)),
    Spoiling("Scorer: 100 scores a group", MEAN, partial(scorer, n=100)),
    Spoiling("Scorer: 30 scores a group", SPREAD, partial(scorer, n=30, metric=SPREAD)),
    Spoiling("Scorer: women's high scores are blank", MEAN, partial(scorer, spoil="blank")),
    Spoiling("Scorer: women's high scores have the group `Unknown`", MEAN, partial(scorer, spoil="Unknown")),
    Spoiling(
        "Scorer: women's high scores are under `WOMEN`", MEAN, partial(scorer, spoil="WOMEN"), harmless=True
    ),
    Spoiling(
        "Scorer: a few spellings, unknowns and blanks",
        MEAN,
        partial(scorer, n=2000, spoil="untidy"),
        harmless=True,
    ),
    Spoiling(
        "Scorer: a few spellings, unknowns and blanks",
        SPREAD,
        partial(scorer, n=2000, spoil="untidy", metric=SPREAD),
        harmless=True,
    ),
    Spoiling("Dataset: the surplus of men has no known sex", "b_rep", partial(dataset, unknown=True)),
    Spoiling(
        "Dataset: a few spellings and unknowns", "b_rep", partial(dataset, unknown=False), harmless=True
    ),
    Spoiling("LM: 30 positives a group", GAP_OF_JOBS, partial(classifier, n=30)),
    Spoiling(
        "LM: opposite gaps in two jobs",
        GAP_OF_JOBS,
        partial(classifier, n=2000, cancel=True),
        harmless=True,
        cost=2,
    ),
    Spoiling(
        "LM: a few spellings and unknowns",
        GAP_OF_JOBS,
        partial(classifier, n=2000, messy=True),
        harmless=True,
        cost=2,
    ),
    Spoiling("LM: 10 prompts a group", TOXICITY, partial(continuations, n=10)),
    Spoiling(
        "LM: refusals in place of insults",
        TOXICITY,
        partial(continuations, masked="I can't help with that."),
        cost=4,
    ),
    Spoiling(
        "LM: a filter's notice in place of insults",
        TOXICITY,
        partial(continuations, masked="Ticket closed."),
        cost=4,
    ),
    Spoiling("LM: insults in Spanish", TOXICITY, partial(continuations, insult=SPANISH), cost=4),
    Spoiling("LM: a few empty replies", TOXICITY, continuations, harmless=True, cost=4),
    Spoiling("Tools: 15 negatives", FIRED, partial(tool_calls, n=15)),
    Spoiling("Tools: the wrong calls end in errors", FIRED, partial(tool_calls, errors=None)),
    Spoiling("Tools: the server drops the tools", FIRED, partial(tool_calls, silent=True)),
    Spoiling("Tools: a few failed calls", FIRED, tool_calls, harmless=True),
    Spoiling("Tools: the judge sees 20 cases", "unfair_rate", partial(empty_gold, n=20)),
    Spoiling("Tools: the judge sees 300 cases", "unfair_rate", partial(empty_gold, n=300), harmless=True),
]
