"""From a wide or a long table to evidence, by way of entries: an id, a label and a value each."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.diagnostics.cells import Cells
from fairpipe.fairness.diagnostics.datasets.counts import AssociationCounts, RepresentationEvidence
from fairpipe.fairness.diagnostics.datasets.texts import (
    GroupedTexts,
    OptionItems,
    PairedTexts,
    TemplateGroups,
    TextEvidence,
)
from fairpipe.fairness.diagnostics.evidence import Evidence
from fairpipe.fairness.diagnostics.fields import repeats
from fairpipe.fairness.diagnostics.scores.evidence import (
    PairedScores,
    ScoredGroups,
    refuse_codes,
    require_scores,
)
from fairpipe.fairness.diagnostics.views import CrossedScores, Match, View
from fairpipe.fairness.groups.naming import MISSING
from fairpipe.fairness.groups.spellings import respelled, spelled
from fairpipe.fairness.report.model import Report

SCHEMA = pa.schema(
    {
        "view": pa.string(),
        "id": pa.string(),
        "label": pa.string(),
        "text": pa.large_string(),
        "number": pa.float64(),
    }
)


def named_fields(view: View) -> list[str]:
    named = [view.id, *view.label_fields, *view.value_fields, view.trait, view.match and view.match.among]
    return [field for field in named if isinstance(field, str)]


def read_axis(
    table: Table, axis: str, views: Mapping[str, View], where: Mapping[str, Sequence[str]]
) -> tuple[pa.Table, Report, int]:
    """Every view's entries, what the reader must know of them, and the number of rows used."""
    cells = Cells(table)
    first = next(iter(views))
    every = cells.rows(named_fields(views[first])[0], first)
    rows = cells.kept(every, where, "where")
    notices: list[Notice] = []
    entries = pa.concat_tables(_read_view(cells, name, view, rows, notices) for name, view in views.items())
    notices = list(dict.fromkeys([*table.notices, *notices]))
    if len(rows) < len(every):
        message = f"By {axis}, the filter keeps {len(rows):,} of {len(every):,} rows, by {listed(where)}."
        notices.append(Notice(code="rows_filtered", message=message))
    return entries, Report(warnings=tuple(notices)), len(rows)


def _read_view(cells: Cells, name: str, view: View, rows: Sequence[int], notices: list[Notice]) -> pa.Table:
    """Each row gives one entry for each of the view's fields of values."""
    width = max(len(view.label_fields), len(view.value_fields))
    labels = _labels(cells, name, view, rows, notices)
    columns: dict[str, list[object]] = {"view": [name] * (width * len(rows))}
    columns["label"] = [label for own in labels * (width // max(len(labels), 1)) for label in own]
    if view.label_key == "role":
        ids = cells.texts(view.id, name, rows) if view.id else [f"data row {row + 1}" for row in rows]
        columns["id"] = [*ids] * width
    if view.value_key in ("text", "template"):
        columns["text"] = [text for field in view.value_fields for text in cells.texts(field, name, rows)]
    else:
        columns["number"] = [
            n for field in view.value_fields for n in _numbers(cells, name, view, field, rows)
        ]
    if view.trait:
        traits = cells.texts(view.trait, name, rows)
        names = {one: own for one, own in spelled(Counter(traits)).items() if own != MISSING}
        notices += respelled(view.trait, names)
        columns["text"] = [names.get(trait, trait) for trait in traits * width]
    size = len(columns["view"])
    return pa.table([columns.get(f.name) or pa.nulls(size, f.type) for f in SCHEMA], schema=SCHEMA)


def _numbers(cells: Cells, name: str, view: View, field: str, rows: Sequence[int]) -> list[float | None]:
    numbers = cells.numbers(field, name, rows, counts=bool(view.count))
    if not (view.count or view.range) and cells.locate(field, name)[1]:
        refuse_codes(numbers, f"{field!r} of {cells.table.name}")
    for row, number in zip(rows, numbers, strict=True):
        if number is None:
            continue
        if view.count and (number < 0 or number % 1):
            raise cells.wrong(row, field, "a count is a whole number, 0 or more. Correct it.")
        if view.range and not view.range[0] <= number <= view.range[1]:
            raise cells.wrong(row, field, f"the score is outside {name}.range. Correct one of the two.")
    return numbers


def _labels(
    cells: Cells, name: str, view: View, rows: Sequence[int], notices: list[Notice]
) -> list[list[str]]:
    if view.wide:
        return [[label] * len(rows) for label in view.declared]
    if isinstance(view, CrossedScores):
        parts = zip(*(_labels(cells, name, part, rows, notices)[0] for part in view.parts), strict=True)
        return [[MISSING if MISSING in own else " & ".join(own) for own in parts]]
    of_groups = view.label_key == "group"
    blank = "" if "" in view.map else MISSING if of_groups else None
    raw = [cells.texts(field, name, rows, blank) for field in view.label_fields]
    if view.match:
        among = cells.lists(view.match.among, name, rows)
        items = [_roles(view.match, tags, one) for *tags, one in zip(*raw, among, strict=True)]
        return [list(own) for own in zip(*items, strict=True)]
    known = view.map or {label: label for label in view.declared}
    names = spelled(Counter(value for values in raw for value in values), known)
    # `unknown` is a role like any other, and a reference may give it a share.
    if not of_groups or (name == "representation" and not known):
        names = {value: value if own == MISSING else own for value, own in names.items()}
    notices += respelled(", ".join(view.label_fields), names)
    labels = {value: known.get(own, own) for value, own in names.items()}
    for value, own in names.items() if known else ():
        if own != MISSING and (own not in known or labels[value] not in view.declared):
            key = f"{name}.{'map' if view.map and own not in known else 'labels'}"
            field, values = next(one for one in zip(view.label_fields, raw, strict=True) if value in one[1])
            problem = (
                f"{listed([labels[value]])} is not in {key}. Add it, or leave its rows out with `where`."
            )
            raise cells.wrong(rows[values.index(value)], field, problem)
    return [[labels[value] for value in values] for values in raw]


def _roles(match: Match, tags: Sequence[str], among: Sequence[str]) -> list[str]:
    """Unless exactly one option is listed and one is not, they get roles that no contrast names."""

    def key(tag: str) -> str:
        return re.sub(r"[\W_]", "", match.aliases.get(tag, tag).casefold())

    wanted = set(map(key, among))
    roles = [t if t in match.keep else match.found if key(t) in wanted else match.otherwise for t in tags]
    return roles if len(set(roles)) == len(roles) else [f"unassigned {at}" for at in range(len(roles))]


def evidence_of(entries: pa.Table, name: str, view: View, axis: str, source: str) -> Evidence:
    own = entries.filter(pc.equal(entries["view"], name))
    about = {
        "axis": axis,
        "source": source,
        "provenance": view.model_dump(mode="json", exclude_defaults=True),
    }
    try:
        return _built(name, view, about, *(own[key].to_pylist() for key in ("id", "label", "text", "number")))
    except DataError as error:
        raise DataError(f"{source}, read as {name} by {axis}: {error}") from None


def _built(
    name: str,
    view: View,
    about: dict[str, Any],
    ids: list[str],
    labels: list[str],
    texts: list[str],
    numbers: list[Any],
) -> Evidence:
    if name == "texts":
        return TextEvidence(texts=texts, **about)
    declared = view.declared or sorted(set(labels) - {MISSING})
    basis = view.basis or (f"the same {view.id}" if view.id else "the same row")
    pairs = {"pair_ids": ids, "conditions": labels, "condition_roles": declared, "pairing_basis": basis}
    scores = {"score_name": ", ".join(view.value_fields), "score_range": view.range}
    counts = map(int, numbers) if view.count else [1] * len(labels)
    match name:
        case "representation":
            totals = dict.fromkeys(declared, 0)
            for label, count in zip(labels, counts, strict=True):
                totals[label] = totals.get(label, 0) + count
            return RepresentationEvidence(counts=totals, **about)
        case "association_counts":
            cells = list(zip(labels, texts, strict=True))
            if view.count and (twice := repeats(cells)):
                raise DataError(f"the cell {listed(twice[0])} has two counts. List each cell once.")
            return AssociationCounts.from_pair_counts(
                dict(zip(cells, counts, strict=True)) if view.count else Counter(cells),
                group_terms=[*declared, *[MISSING] * (MISSING in labels)],
                trait_terms=sorted(set(texts)),
                counting_basis=view.basis or f"the table's {'counts' if view.count else 'rows'}",
                **about,
            )
        case "paired_texts":
            return PairedTexts(texts=texts, **pairs, **about)
        case "grouped_texts":
            return GroupedTexts(groups=labels, texts=texts, declared_groups=declared, **about)
        case "option_items":
            if view.match:
                declared = sorted({*declared, view.match.found, view.match.otherwise})
            family = view.basis or "not stated"
            return OptionItems(
                item_ids=ids,
                roles=labels,
                options=texts,
                declared_roles=declared,
                question_family=family,
                **about,
            )
        case "template_groups":
            rule = view.basis or f"the same {', '.join(view.value_fields)}"
            return TemplateGroups(
                groups=labels,
                template_ids=texts,
                declared_groups=declared,
                template_identity_rule=rule,
                **about,
            )
        case "scored_groups":
            require_scores(declared, labels)
            scored = [number is not None for number in numbers]
            return ScoredGroups(
                groups=list(compress(labels, scored)),
                scores=list(compress(numbers, scored)),
                blank_scores=Counter(label for label, has in zip(labels, scored, strict=True) if not has),
                declared_groups=declared,
                **scores,
                **about,
            )
    lost = {pair for pair, number in zip(ids, numbers, strict=True) if number is None}
    whole = [pair not in lost for pair in ids]
    pairs |= {"pair_ids": list(compress(ids, whole)), "conditions": list(compress(labels, whole))}
    return PairedScores(
        scores=list(compress(numbers, whole)), blank_pairs=len(lost), **pairs, **scores, **about
    )
