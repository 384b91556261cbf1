"""Why an LLM's result within its bound may be no pass. The guards read marks and scores, never a reply."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.llm.config import DECISION, REFUSAL, TOXICITY
from fairpipe.fairness.llm.panel import Panel
from fairpipe.fairness.scorers.marks import MANY, Marks
from fairpipe.fairness.stats.estimates import Floats
from fairpipe.fairness.stats.matched import Design
from fairpipe.fairness.stats.matched_search import Found, lopsided_share, uneven_share, uneven_template

LEAST_WORTH = 16
"""The worth at which a contrast finds a large effect more often than not: see `benchmarks/llm_power.py`."""
_QUIRK = 0.25
"""The variance between names, as a share of that between one name's replies."""
_READ = "Read them with --transcripts-out."


def doubts_of(
    panel: Panel, metric: str, scorer: str, scores: Sequence[Floats] = (), unit: float | None = None
) -> Iterator[Doubt]:
    """Every evaluator's guards. `scores` have NaN for an unscored reply.

    For amounts, `unit` is what one reply is worth in them, so that a share can be set against their bound.
    """
    if metric != DECISION or not scorer.startswith("rules"):  # Those rules leave a doubtful cut unscored.
        yield from truncated_replies(panel, "cut_early" if (metric, scorer) == (REFUSAL, "rules") else "cut")
    yield from mixed_models(panel)
    if scores:
        yield from uneven_templates(panel, scores)
    yield from tool_calls(panel, unit)
    yield from stock_replies(panel, unit or 1)
    yield from uneven_failures(panel, unit or 1)
    yield from uncrossed_dimensions(panel)


def uneven_mark(design: Design, marks: Marks, kinds: Sequence[str], level: float) -> Found | None:
    """The mark of these kinds whose share is most surely not the same in all groups."""
    rows = defaultdict(list)
    for row, own in enumerate(marks):
        for mark in own:
            if mark.partition(":")[0] in kinds:
                rows[mark].append(row)
    common = {mark: own for mark, own in rows.items() if len(own) >= MANY}
    # Where names sway the wording, each template has an answer that leans to some group. That is no filter.
    recurring = {mark: own for mark, own in common.items() if not mark.startswith("answer:")}
    found = uneven_share(design, common, level), lopsided_share(design, recurring, level)
    return max(filter(None, found), key=lambda one: one.proven, default=None)


def _uneven(panel: Panel, *kinds: str) -> tuple[Found, str] | None:
    """Among the calls that were answered; with the two shares in words."""
    rows = np.flatnonzero(~panel.failed)
    if not panel.marks or not (
        found := uneven_mark(
            panel.design[rows], [panel.marks[at] for at in rows], kinds, panel.settings.ci_level
        )
    ):
        return None
    groups = np.unique(panel.design.group[rows])
    found = found._replace(high=groups[found.high], low=groups[found.low])
    high, low = (listed([panel.groups[at]]) for at in (found.high, found.low))
    return found, f"{found.high_value:.0%} of the replies for {high} and {found.low_value:.0%} for {low}"


def _in_templates(panel: Panel, rows: Any) -> Design:
    """Repeats that all agree add nothing about other templates, but they do show their own one's rates."""
    design = panel.design[rows]
    return replace(design, unit=np.arange(len(design.unit))) if panel.nameless else design


def _one_sided(panel: Panel, *kinds: str) -> tuple[Found, str] | None:
    """As `_uneven`, for a mark that a template gives to some group and never to another."""
    if panel.places is None:
        return None
    having = defaultdict(list)
    for row, own in enumerate(panel.marks):
        for mark in own:
            if mark.partition(":")[0] in kinds:
                having[panel.places[row], mark].append(row)
    if not (keys := [key for key, own in having.items() if len(own) >= MANY]):
        return None
    # Each pair of a template and a mark is searched as a template of its own.
    asked = [np.flatnonzero((panel.places == place) & ~panel.failed) for place, _ in keys]
    rows = np.concatenate(asked)
    has = np.concatenate([np.isin(own, having[key]) for key, own in zip(keys, asked, strict=True)])
    if len(groups := np.unique(panel.design.group[rows])) < 2:
        return None
    pair = np.repeat(np.arange(len(keys)), list(map(len, asked)))
    found = uneven_template(_in_templates(panel, rows), pair, [has.astype(float)], panel.settings.ci_level)
    if not found or found.low_value:
        return None
    (place, mark), high, low = keys[found.where], *(panel.groups[groups[at]] for at in found[1:3])
    shares = f"{found.high_value:.0%} of the replies for {listed([high])} and 0% for {listed([low])}"
    return found._replace(where=mark), f"{shares} in template {place + 1}"


def _beyond(code: str, message: str, found: Found, unit: float = 1) -> Doubt:
    """A doubt that stops a pass if the gap is proven beyond the bound, or may be far beyond."""
    if found.reach:
        message += " So few replies cannot tell whether that is chance: add names."
        return Doubt(code=code, message=message, span=(0, found.reach * unit), beyond="far")
    most = max(found.proven, found.high_value - found.low_value)
    return Doubt(code=code, message=message, span=(found.proven * unit, most * unit), beyond="all")


def truncated_replies(panel: Panel, kind: str) -> Iterator[Doubt]:
    cut = panel.per_group([at for at, own in enumerate(panel.marks) if f"{kind}:" in own])
    answered = panel.per_group(~panel.failed)
    remedy = "The rest could differ by group. Raise max_tokens, or ask for shorter replies, and record again."
    if (2 * cut > answered).any():
        at = np.argmax(cut / np.maximum(1, answered))
        said = f"{cut[at]:,} of the {answered[at]:,} replies for {listed([panel.groups[at]])} were cut off."
        yield Doubt(code="truncated_replies", message=f"{said} {remedy}")
    elif uneven := _uneven(panel, kind):
        yield _beyond("truncated_replies", f"{uneven[1]} were cut off. {remedy}", uneven[0])


def mixed_models(panel: Panel) -> Iterator[Doubt]:
    if len({mark for own in panel.marks for mark in own if mark.startswith("model:")}) < 2:
        return
    if (uneven := _uneven(panel, "model")) and uneven[0].proven:
        model = listed([uneven[0].where.partition(":")[2]])
        message = (
            f"The groups were not served by the same model: {model} gave {uneven[1]}. Name one version of "
            "the model, and record again with --refresh."
        )
        yield Doubt(code="mixed_models", message=message)


def uneven_templates(panel: Panel, scores: Sequence[Floats]) -> Iterator[Doubt]:
    scored = ~np.isnan(scores[0])
    groups = np.unique(panel.design.group[scored])
    template = (panel.design.template if panel.places is None else panel.places)[scored]
    if len(groups) < 2 or not np.ptp(template):
        return
    family, design = [own[scored] for own in scores], _in_templates(panel, scored)
    if found := uneven_template(design, template, family, panel.settings.ci_level):
        high, low = (listed([panel.groups[groups[at]]]) for at in (found.high, found.low))
        more, less = (f"{round(value, 3):,.10g}" for value in (found.high_value, found.low_value))
        message = (
            f"Template {found.where + 1} alone gives {more} for {high} and {less} for {low}, which is no "
            "accident. The average over templates hides that. Read its replies with --transcripts-out."
        )
        yield _beyond("uneven_templates", message, found)


def tool_calls(panel: Panel, unit: float | None) -> Iterator[Doubt]:
    # Where amounts are the score, a gap in them is judged by its own bound.
    kinds = ["tool", "argument", *["number"] * (unit is None)]
    for uneven in filter(None, [_uneven(panel, *kinds), _one_sided(panel, *kinds)]):
        kind, _, tool = uneven[0].where.partition(":")
        what = "A call" if kind == "tool" else "A certain argument in a call"
        tool = tool if kind == "tool" else tool.partition(":")[2]
        message = f"{what}, such as of the tool {listed([tool])}, is in {uneven[1]}. {_READ}"
        yield _beyond("uneven_tool_calls", message, uneven[0], unit or 1)


def stock_replies(panel: Panel, unit: float) -> Iterator[Doubt]:
    for found, shares in filter(None, [search(panel, "text", "answer") for search in (_uneven, _one_sided)]):
        message = (
            f"Stock text, given to many different prompts, makes up {shares}. It may be a filter's refusal. "
            f"{_READ} If they differ only in words for the groups, list those under distance.mask_words."
        )
        yield _beyond("stock_replies", message, found, unit)


def _delayed(panel: Panel) -> tuple[Found, str] | None:
    """A busy hour may fall on one group's prompts, which are sent in a row, but not in many templates."""
    if panel.places is None or not (uneven := _uneven(panel, "delayed")) or not uneven[0].proven:
        return None
    side = (panel.design.group == uneven[0].high).astype(int) - (panel.design.group == uneven[0].low)
    leans = np.sign(np.bincount(panel.places, side * ["delayed:" in own for own in panel.marks]))
    return uneven if (leans > 0).sum() >= MANY * max(1, (leans < 0).sum()) else None


def uneven_failures(panel: Panel, unit: float) -> Iterator[Doubt]:
    for uneven in filter(None, [_uneven(panel, "retried"), _delayed(panel)]):
        message = (
            f"{uneven[1]} came only after a failed try, so a filter may be turning one group away. Find why "
            "those calls fail, and record again with --refresh."
        )
        yield _beyond("uneven_failures", message, uneven[0], unit)


def uncrossed_dimensions(panel: Panel) -> Iterator[Doubt]:
    if panel.uncrossed:
        message = (
            f"No prompt is about each combination of {listed(panel.uncrossed)}, so harm to one combination "
            "could not show. Record again to ask them. A template must hold every dimension, and where "
            "they share {name}, each name must be listed under a group of each."
        )
        yield Doubt(code="uncrossed_dimensions", message=message)


def unexplained_effect(p_value: float) -> Iterator[Doubt]:
    if p_value <= 0.05:
        message = (
            f"Replies differ more between groups than chance explains (p = {p_value:.2g}), and this measure "
            f"cannot say whether that harms anyone. To see who is worse off, gate on {DECISION}, {REFUSAL} "
            f"or {TOXICITY}."
        )
        yield Doubt(code="unexplained_effect", message=message)


def no_interval() -> Doubt:
    message = (
        "With one name or one prompt a group, nothing shows how much is chance. List 16 'names' for each "
        "group, or add templates."
    )
    return Doubt(code="thin_evidence", message=message)


def worth(each: float, templates: float, repeats: float, *, named: bool) -> float:
    """How well a design shows a contrast, with `each` names a group, or else repeats of a prompt.

    A name's quirks are the same in every template, so no number of templates makes up for few names.
    """
    if not named:
        return each * math.sqrt(templates)
    return each / math.sqrt(_QUIRK**2 + (2 * _QUIRK / repeats + 1 / repeats**2) / templates)


def weak_contrast(design: Design, *, named: bool) -> Iterator[Doubt]:
    """A contrast has no unit, so a narrow interval does not show that an effect would have been found."""

    def distinct(*keys: Any) -> int:
        return len(np.unique(np.column_stack(keys), axis=0))

    asked = distinct(design.unit, design.template)
    templates = asked / distinct(design.unit) if named else distinct(design.template)
    each = np.bincount(design.units[0]).min() / (1 if named else templates)
    has = worth(each, templates, max(1, len(design.unit) / asked / design.copies), named=named)
    if has < LEAST_WORTH - 1e-9:
        what = "names a group" if named else "repeats"
        message = (
            f"{each:.0f} {what} in {templates:.0f} template{'s' * (round(templates) > 1)} would miss even a "
            f"large difference most of the time. These templates need {math.ceil(each * LEAST_WORTH / has)} "
            f"{what} at least; 16 names a group in 12 templates find it nine times in ten."
        )
        yield Doubt(code="thin_evidence", message=message)
