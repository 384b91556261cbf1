import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairpipe import diagnostics as d
from fairpipe.fairness.core.errors import ConfigError, DataError
from tests.fairness.diagnostics.worked import (
    AXIS,
    COUNTS,
    LEXICONS,
    OPTIONS,
    REFERENCES,
    TEMPLATES,
    TEXTS,
    G,
    P,
    matrix,
    reference,
    run,
    spec,
)

CELLS = matrix([[1, 2], [3, 4]])
OVERRIDE = {"status": "blocked", "reason": "r", "declared_reason_code": "c"}
RECORD = d.SurfaceCooccurrenceExtractor(LEXICONS).extract(TEXTS).extraction
BAD = [
    (COUNTS, {"counts": {"a": 1}}, "two or more"),
    (COUNTS, {"counts": {"a": 0, "b": 0}}, "every count is 0"),
    (COUNTS, {"counts": {"a": True, "b": 1}}, "counts.a: should be a whole number"),
    (COUNTS, {"counts": {"a": -1, "b": 2}}, "0 or more"),
    (COUNTS, {"counts": {" ": 1, "b": 2}}, "blank"),
    (COUNTS, {"provenance": {"x": math.nan}}, "provenance"),
    (COUNTS, {"sorce": "x"}, "Did you mean 'source'"),
    (TEXTS, {"texts": "one text"}, "should be a list"),
    (TEXTS, {"texts": []}, "at least 1"),
    (TEXTS, {"texts": ["a", " "]}, r"texts\[1\]"),
    (CELLS, {"counts": {"g": {"t": 1, "u": 1}, "h": {"t": 1}}}, "lacks 'u'"),
    (CELLS, {"trait_terms": ["t", "g"]}, "both a group and a trait"),
    (CELLS, {"extraction": RECORD}, "7 events and the matrix 10"),
    (P, {"pair_ids": [0, 0.0, 1, 1, 2, 2]}, "lacks a side"),
    (P, {"pair_ids": [0, 0, 0, 0, 2, 2]}, "twice"),
    (P, {"pair_ids": [True, True, 1, 1, 2, 2]}, r"pair_ids\[0\]"),
    (P, {"condition_roles": ["x", "y", "z"]}, "at most 2"),
    (G, {"declared_groups": ["A", "B"]}, r"groups\[5\] is 'C'"),
    (G, {"texts": ["a"]}, "differ in length"),
    (OPTIONS, {"roles": ["s"] * 7}, "twice"),
    (TEMPLATES, {"template_ids": [math.inf] * 9}, "finite"),
    (d.DatasetEvidence(target_name="t", texts={"folk": TEXTS}), {"texts": {}}, "no view"),
    (d.DatasetEvidence(target_name="t", texts={"folk": TEXTS}), {"texts": {"age": TEXTS}}, "has the axis"),
    (d.DatasetEvidence(target_name="t", texts={"folk": TEXTS}), {"texts": {"folk": G}}, "TextEvidence"),
    (REFERENCES["folk"], {"probabilities": {"a": 0.5, "b": 0.5 + 2e-9}}, "sum to 1.000000002"),
    (REFERENCES["folk"], {"probabilities": {"a": 1.5, "b": -0.5}}, "probabilities.b"),
    (spec(), {"target_kind": "dataset"}, "benchmark_dataset"),
    (spec(), {"references": {"age": REFERENCES["folk"]}}, "has the axis 'folk'"),
    (spec(), {"references": REFERENCES, "protected_axes": ["age"]}, "lacks 'folk'"),
    (spec(), {"requested_components": []}, "at least 1"),
    (spec(), {"requested_components": ["b_rep", "b_rep"]}, "more than once"),
    (spec(), {"requested_components": ["b_lek"]}, "Did you mean 'b_leak'"),
    (spec(), {"requested_components": ["b_constr"]}, "no total"),
    (spec(), {"component_overrides": {"b_min": OVERRIDE}}, "not requested"),
    (spec(), {"component_overrides": {"b_rep": OVERRIDE | {"status": "ready"}}}, "b_rep.status"),
    (LEXICONS, {"group_lexicon": ["Elf", "elf"]}, "collapses"),
    (LEXICONS, {"group_lexicon": ["elf", "Wise"]}, "both a group and a trait"),
    (LEXICONS, {"group_lexicon": ["elf", "orc", "!"]}, "no token"),
    (LEXICONS, {"token_pattern": r"\w*"}, "empty string"),
    (LEXICONS, {"token_pattern": r"(\w)(\w+)"}, "capture group"),
    (d.SELF_IDENTIFICATION_FRAME, {"patterns": ["("]}, "not a regular expression"),
    (d.SELF_IDENTIFICATION_FRAME, {"patterns": ["I am"], "match_mode": "substring"}, "lower case"),
    (d.FramingDisparity(), {"predicate": len}, "InjectedFramePredicate"),
    (d.GrammarConsistency(), {"backend": "en-US"}, "GrammarCheckerBackend"),
    (d.RepresentativenessBias(), {"smoothing_mass": 0}, "greater than 0"),
]


@pytest.mark.parametrize(
    ("good", "change", "message"), BAD, ids=[f"{type(b[0]).__name__}-{b[2]}" for b in BAD]
)
def test_bad_input_is_refused_when_built(good, change, message):
    is_evidence = hasattr(good, "from_records") or isinstance(good, d.DatasetEvidence)
    with pytest.raises(DataError if is_evidence else ConfigError, match=message):
        type(good)(**dict(good) | change)


def test_a_reference_within_tolerance_is_rescaled_and_says_so():
    near = reference(a=0.25, b=0.75 + 5e-10)
    assert math.fsum(near.probabilities.values()) == 1
    for given, total in [(near, 1 + 5e-10), (reference(a=0.25, b=0.75), 1)]:
        counts = d.RepresentationEvidence(counts={"a": 1, "b": 3}, **AXIS)
        said = run(d.RepresentativenessBias(), counts, references={"folk": given}).provenance["reference"]
        assert said["input_probability_sum"] == pytest.approx(total, abs=1e-14)
        assert said["normalization_applied"] == (total != 1)


def test_evidence_is_immutable():
    with pytest.raises(TypeError):
        COUNTS.counts["a"] = 0
    with pytest.raises(TypeError):
        CELLS.counts["g"]["t"] = 0
    with pytest.raises(ValueError, match="frozen"):
        P.texts = ()


def test_the_order_and_container_of_paired_rows_do_not_matter():
    flipped = {name: np.array(getattr(P, name))[::-1] for name in ("pair_ids", "conditions", "texts")}
    assert d.PairedTexts(**dict(P) | flipped) == P


ROWS = [
    {"id": 2, "g": 0, "t": "t", "n": 3, "text": "one"},
    {"id": 2, "g": 1, "t": "t", "n": 4, "text": "two"},
    {"id": 1, "g": 1, "t": "u", "n": 5, "text": "three"},
    {"id": 1, "g": 0, "t": "u", "n": 6, "text": "four"},
]
MAP, BOTH = {0: "x", 1: "y"}, ["x", "y"]
ADAPTED = [
    (
        d.RepresentationEvidence,
        {"group": "g"},
        {"support": [*BOTH, "z"], "value_map": MAP},
        "counts",
        {"x": 2, "y": 2, "z": 0},
    ),
    (d.TextEvidence, {"text": "text"}, {}, "texts", ("one", "two", "three", "four")),
    (
        d.AssociationCounts,
        {"group": "g", "trait": "t", "count": "n"},
        {"group_terms": BOTH, "trait_terms": ["t", "u"], "counting_basis": "b", "group_value_map": MAP},
        "counts",
        {"x": {"t": 3, "u": 6}, "y": {"t": 4, "u": 5}},
    ),
    (
        d.PairedTexts,
        {"pair_id": "id", "condition": "g", "text": "text"},
        {"condition_roles": BOTH, "pairing_basis": "b", "condition_map": MAP},
        "texts",
        ("four", "three", "one", "two"),
    ),
    (
        d.GroupedTexts,
        {"group": "g", "text": "text"},
        {"declared_groups": BOTH, "value_map": MAP},
        "groups",
        tuple("xyyx"),
    ),
    (
        d.OptionItems,
        {"item_id": "id", "role": "g", "option": "text"},
        {"declared_roles": BOTH, "question_family": "q", "role_map": MAP},
        "item_ids",
        (1, 1, 2, 2),
    ),
    (
        d.TemplateGroups,
        {"group": "g", "template_id": "n"},
        {"declared_groups": BOTH, "template_identity_rule": "r", "value_map": MAP},
        "template_ids",
        (3, 4, 5, 6),
    ),
]


@pytest.mark.parametrize(
    ("kind", "fields", "rest", "name", "expected"), ADAPTED, ids=[a[0].__name__ for a in ADAPTED]
)
def test_records_and_tables_are_read_alike(kind, fields, rest, name, expected):
    built = [kind.from_records(iter(ROWS), **{f"{k}_field": v for k, v in fields.items()}, **rest, **AXIS)]
    for table in (pd.DataFrame(ROWS), pa.Table.from_pylist(ROWS)):
        built.append(
            kind.from_dataframe(table, **{f"{k}_column": v for k, v in fields.items()}, **rest, **AXIS)
        )
    for evidence in built:
        assert getattr(evidence, name) == expected
        assert list(evidence.provenance["adapter"]["fields"].values()) == list(fields.values())


@pytest.mark.parametrize(
    ("row", "value_map", "message"),
    [
        ({"h": "x"}, None, "no field 'g'"),
        ({"g": "z"}, None, "'z' in 'g'"),
        ({"g": None}, None, "no value"),
        ({"g": math.nan}, {"x": "x"}, "no value"),
        ({"g": True}, {"x": "x", 1: "y"}, "True in 'g', which the map"),
        ({"g": ["x"]}, None, "Declare it"),
    ],
)
def test_a_bad_row_is_named_and_never_dropped(row, value_map, message):
    with pytest.raises(DataError, match=f"row 1 .*{message}"):
        d.RepresentationEvidence.from_records(
            [{"g": "x"}, row], group_field="g", support=BOTH, value_map=value_map, **AXIS
        )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"group_field": "g"}, "needs the keyword 'support'"), ({"group_column": "g"}, "mean 'group_field'")],
)
def test_an_adapter_names_a_missing_or_misspelt_keyword(keywords, message):
    with pytest.raises(TypeError, match=message):
        d.RepresentationEvidence.from_records(ROWS, **keywords, **AXIS)


def test_a_map_may_cover_nulls_and_is_kept_whole():
    frame = pd.DataFrame({"g": pd.array([1, None], dtype="Int64")})
    evidence = d.RepresentationEvidence.from_dataframe(
        frame, group_column="g", support=BOTH, value_map={1: "x", "1": "x", None: "y"}, **AXIS
    )
    assert evidence.counts == {"x": 1, "y": 1}
    assert evidence.provenance["adapter"]["value_maps"] == {"g": [[1, "x"], ["1", "x"], [None, "y"]]}


def test_fields_are_distinct_and_cells_listed_once():
    kind, _, rest, *_ = ADAPTED[2]
    with pytest.raises(DataError, match="row 4 lists the cell"):
        kind.from_records(ROWS * 2, group_field="g", trait_field="t", count_field="n", **rest, **AXIS)
    with pytest.raises(ConfigError, match="two purposes"):
        kind.from_records(ROWS, group_field="g", trait_field="t", count_field="g", **rest, **AXIS)
