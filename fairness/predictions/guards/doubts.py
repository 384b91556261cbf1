"""What could be hiding behind a gap that looks small: the doubts that the gate weighs against a pass."""

from collections.abc import Iterator

import numpy as np

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.metric_registry import Metric
from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.predictions.compared_groups import ComparedGroups, widest
from fairpipe.fairness.predictions.counting.counts import Counts
from fairpipe.fairness.predictions.guards.blank_labels import BlankLabels
from fairpipe.fairness.predictions.guards.unknown_groups import UnknownGroups
from fairpipe.fairness.predictions.quantities import RATES, Quantity
from fairpipe.fairness.stats.estimates import Estimates, divide

_SUSPECTS = 3


def is_lopsided(selected: float, *usual: float) -> bool:
    """Whether a model selects, or leaves out, under half as many as each of the `usual` rates would."""
    return not min(usual) / 2 <= selected <= (1 + max(usual)) / 2


def model_doubts(metric: Metric, counts: Counts, attribute: str | None = None) -> Iterator[Doubt]:
    """What is known of the model, besides its counts."""
    if counts.layout.trained_on_rows:
        message = "The model was trained on rows of this very table. Audit it on other rows."
        yield Doubt(code="training_rows", message=message)
    yield from (
        one.doubt for one in counts.layout.doubts if attribute and one.concerns(metric.name, attribute)
    )
    baseline = counts.layout.baseline_rate
    if baseline is None or metric.form == "overall" or metric.quantities[0] not in RATES:
        return
    # A baseline may itself select far more or fewer than the labels do, and nearing them is no fault.
    if is_lopsided(counts.selection_rate, baseline, float(np.average(counts.y == 1, weights=counts.n))):
        message = (
            f"The model selects {counts.selection_rate:.1%} of the rows and its baseline {baseline:.1%}, and "
            "any gap shrinks as more people get the same decision. Try another mitigation."
        )
        yield Doubt(code="lopsided_decisions", message=message)


def data_doubts(metric: Metric, groups: ComparedGroups, value: float) -> list[Doubt]:
    """What is missing from the rows."""
    family, labels = groups.family(metric), groups.shared(BlankLabels).doubts(metric, value)
    if metric.form == "overall":
        return [*_overall_blanks(family), *labels]
    return [
        *_small_groups(metric, family, groups),
        *_blanks(metric, family, groups, value),
        *_few_labels(metric, groups),
        *labels,
        *groups.shared(UnknownGroups).doubts(metric, value),
    ]


def _overall_blanks(family: list[Quantity]) -> Iterator[Doubt]:
    span = (float(np.mean([q.least[0, 0] for q in family])), float(np.mean([q.most[0, 0] for q in family])))
    if span[1] - span[0] > 1e-12:
        message = f"If the blank predictions were all wrong, it would be {span[0]:.4f}. Fill them in."
        yield Doubt(code="blank_predictions", message=message, span=span)


def _outlying(estimates: Estimates, compared: np.ndarray) -> np.ndarray:
    """How many of its own standard errors each group is from the furthest compared group."""
    centre, others = estimates.centre, estimates.centre[compared]
    return divide(np.maximum(others.max() - centre, centre - others.min()), np.sqrt(estimates.variance), 0.0)


def _small_groups(metric: Metric, family: list[Quantity], groups: ComparedGroups) -> Iterator[Doubt]:
    """A group too small to be compared cannot hide a gap that is proven even so."""
    compared = groups.compared
    small = [groups.known & ~compared & (quantity.n > 0) for quantity in family]
    if not np.any(small):
        return

    def doubt(suspects: list[int], members: list[Estimates], comparisons: int = 1) -> Doubt:
        who = ", ".join(f"{listed([groups.names[at]])} ({groups.sizes[at]:,.0f} rows)" for at in suspects)
        span = groups.interval(metric, members, family[0].slack, comparisons)
        message = (
            f"Some groups are too small to compare, yet plainly treated differently: {who}. With them, "
            f"it is between {span[0]:.4f} and {span[1]:.4f}. Gather more of their rows, or lower "
            "--min-group-size."
        )
        return Doubt(code="small_groups", message=message, span=span, beyond="all")

    if groups.counts.layout.control is None:
        pairs = list(zip(family, small, strict=True))
        away = np.max([np.where(there, _outlying(q.estimates, compared), -1) for q, there in pairs], axis=0)
        suspects = [at for at in np.argsort(-away, kind="stable")[:_SUSPECTS] if away[at] >= away.max() / 2]
        yield doubt(suspects, [quantity.estimates[compared | there] for quantity, there in pairs])
        return
    # A small group is seldom spread over the strata as the rest are, so it is compared in its own mix.
    found = []
    for quantity, there in zip(family, small, strict=True):
        shared = quantity.cells * (quantity.cells[compared] > 0).all(axis=0)
        for at in np.flatnonzero(there).tolist():
            own = shared[at] if shared[at].any() else quantity.cells[at]
            members = quantity.at_mix(own / own.sum(), np.r_[at, np.flatnonzero(compared)])
            found.append((_outlying(members, np.arange(len(members)) > 0)[0], at, members))
    for _, at, members in sorted(found, key=lambda one: -one[0])[:_SUSPECTS]:
        yield doubt([at], [members], len(found))


def _few_labels(metric: Metric, groups: ComparedGroups) -> Iterator[Doubt]:
    """A group that is large enough, but hardly labelled, is a small group to a metric that needs labels."""
    counts = groups.counts
    labelled = groups.per_group(counts.n * ((counts.y >= 0) & (counts.p >= 0)))
    if (
        metric.quantities != ("selection_rate",)
        and (few := groups.compared & (labelled < groups.floor)).any()
    ):
        yield Doubt(
            code="few_labels",
            message=f"Fewer than {groups.floor:,} rows of {listed(groups.names[few])} have a label. "
            "Find the true outcomes of more of them.",
        )


def _blanks(metric: Metric, family: list[Quantity], groups: ComparedGroups, value: float) -> Iterator[Doubt]:
    """Blank predictions, and strata that a group is absent from, could be hiding anything."""
    large = groups.known & (groups.rows >= groups.floor)
    # An intersection has many groups of a row or two; one blank there is not a group gone missing.
    counted = groups.known if groups.attribute in groups.counts.layout.attributes else large
    if (unseen := counted & (groups.sizes == 0)).any():
        message = (
            f"Every prediction of {listed(groups.names[unseen])} is blank ({groups.rows[unseen].sum():,.0f} "
            "rows). Fill them in."
        )
        yield Doubt(code="blank_predictions", message=message)
    ranges = [ends for quantity in family for ends in quantity.ranges(large)]
    if not any(np.any(most - least > 1e-12) for least, most in ranges):
        return
    worst = max(widest(metric, *ends) for ends in ranges)
    worst = 1 - worst if metric.form == "ratio" else worst
    code, cause = "blank_predictions", "Blank predictions"
    remedy = "Fill them in."
    if blank := groups.named(groups.rows - groups.sizes, large & (groups.rows > groups.sizes)):
        name = max(blank, key=blank.__getitem__)
        remedy = f"Fill in the {sum(blank.values()):,} blanks; {listed([name])} has {blank[name]:,} of them."
    if any(quantity.uncovered for quantity in family):
        code, cause = "incomplete_strata", "Strata in which a group has no match, and any blank predictions"
        remedy = "Use coarser strata, or gather each group's rows in every stratum."
    reach = f"{worst:.4f}" if np.isfinite(worst) else "anything"
    span = (min(value, worst), max(value, worst)) if np.isfinite(worst) else None
    message = f"{cause}, filled in the worst way, would make it {reach}. {remedy}"
    yield Doubt(code=code, message=message, span=span)
