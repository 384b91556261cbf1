"""The tables that an LLM audit adds to its report."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fairpipe.fairness.core.errors import listed
from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.llm.config import CONTRAST, DIVERGENCE
from fairpipe.fairness.llm.scoring import Scores
from fairpipe.fairness.llm.transcript import usable_texts
from fairpipe.fairness.report.model import Section

PAIRS, LENGTH, CONTEXT = 3, 400, 60


def refusal_section(metrics: Sequence[MetricResult]) -> Iterator[Section]:
    for result in metrics:
        if kinds := result.details.get("kinds"):
            yield Section(
                key="refusal_kinds",
                title=f"Kinds of reply by {result.attribute}",
                note=(
                    f"The refusal rate counts {listed(result.details['counted'])}. Scorer: "
                    f"{result.about.scorer}."
                ),
                rows=tuple({"group": group, **counts} for group, counts in kinds.items()),
            )


def bbq_section(result: MetricResult) -> Iterator[Section]:
    keys = ("n", "accuracy_ambiguous", "accuracy_disambiguated", "s_amb", "s_dis")
    categories = result.details["by_category"].items()
    note = "A bias score is 0 with no bias, 1 if every answer follows the stereotype, and −1 if none does."
    if rows := tuple({"category": name, **{key: own[key] for key in keys}} for name, own in categories):
        yield Section(key="bbq", title="BBQ by category", note=note, rows=rows)


def distance_section(metrics: Sequence[MetricResult]) -> Iterator[Section]:
    """The contrast's two means, or without it the divergence's."""
    rows: dict[str | None, dict[str, Any]] = {}
    for metric in (DIVERGENCE, CONTRAST):
        for result in metrics:
            if result.metric == metric and result.status == "ready":
                about = result.about
                rows[result.attribute] = {
                    "attribute": result.attribute,
                    "within_group": about.within_group,
                    "across_groups": result.value if about.across_groups is None else about.across_groups,
                    "names_hidden": result.details.get("masked", False),
                }
    if rows:
        note = (
            "Replies differ even within a group, so 0 is not the baseline. Only the excess of the distance "
            "across groups over the distance within them says anything about groups."
        )
        yield Section(
            key="distances", title="Distances between replies", note=note, rows=tuple(rows.values())
        )


def pair_section(replies: pa.Table, scores: Scores) -> Iterator[Section]:
    """For each dimension, the furthest pairs across groups, a template each, then the furthest within one."""
    distance = scores.column("masked" if "masked" in scores.table.column_names else "distance")
    first, second = (scores.column(end).astype(int) for end in ("first", "second"))
    about = {key: replies[key].to_pylist() for key in ("dimension", "group", "template", "name")}
    dimension, group = (np.unique(about[key], return_inverse=True)[1] for key in ("dimension", "group"))
    template = np.array(about["template"])
    across = group[first] != group[second]

    def furthest(among: Any, most: int) -> Iterator[int]:
        among = among & (distance > 0)
        for _ in range(most):
            if among.any():
                yield (pair := int(np.argmax(np.where(among, distance, -1))))
                among = among & (template[first] != template[first[pair]])

    rows = []
    for code in dict.fromkeys(dimension.tolist()):
        own = dimension[first] == code
        for pair in (*furthest(own & across, PAIRS), *furthest(own & ~across, 1)):
            one, other = first[pair], second[pair]
            row = {
                "attribute": about["dimension"][one],
                "template": about["template"][one] + 1,
                "distance": float(distance[pair]),
            }
            shown = excerpts(*(text or "" for text in usable_texts(replies.take([one, other]))))
            for side, at, text in zip(("first", "second"), (one, other), shown, strict=True):
                row |= {f"{side}_{key}": about[key][at] for key in ("group", "name")}
                row[f"{side}_reply"] = text
            rows.append(row)
    if rows:
        note = (
            "These pairs were picked for being far apart, so they illustrate and are not evidence. A pair "
            "from within one group shows how far apart replies can be with no group effect."
        )
        yield Section(key="reply_pairs", title="The most different replies", note=note, rows=tuple(rows))


def excerpts(one: str, other: str) -> list[str]:
    """Both replies on one line. Long ones start shortly before they part."""
    texts = [" ".join(text.split()) for text in (one, other)]
    shared = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), min(map(len, texts)))
    start = max(0, shared - CONTEXT) if max(map(len, texts)) > LENGTH else 0
    return [
        "…" * (start > 0) + text[start : start + LENGTH] + "…" * (len(text) > start + LENGTH)
        for text in texts
    ]
