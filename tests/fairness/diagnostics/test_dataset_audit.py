import json

import pytest

from fairpipe import MetricResult
from fairpipe import diagnostics as d
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.diagnostics.registry import COMPONENTS
from fairpipe.fairness.diagnostics.spec import COMPONENT_NAMES
from tests.fairness.diagnostics.worked import (
    CONTRAST,
    COUNTS,
    LEXICONS,
    MASK,
    OPTIONS,
    REFERENCES,
    TEMPLATES,
    TEXTS,
    G,
    P,
    matrix,
    pairs,
    spec,
    stub,
    worked,
)

SLOTS = ("b_min", "b_equiv", "b_gram", "b_diff_len", "b_diff_dep", "b_frame", "b_opt", "b_temp")
VIEWS = {
    "representation": COUNTS,
    "texts": TEXTS,
    "paired_texts": P,
    "grouped_texts": G,
    "option_items": OPTIONS,
    "template_groups": TEMPLATES,
}


def evidence(**views):
    return d.DatasetEvidence(
        target_name="t", **{name: {"folk": view} for name, view in (views or VIEWS).items()}
    )


def codes(report):
    return [warning.code for warning in report.warnings]


@pytest.fixture(scope="module")
def full():
    frame = d.InjectedFramePredicate(
        frame_name="f",
        definition="d",
        predicate_id="p",
        predicate_version="1",
        predicate=lambda text: "elf" in text,
    )
    asked = spec(
        "b_rep",
        "b_leak",
        "score_mean_gap",
        *SLOTS,
        references=REFERENCES,
        leakage_extraction=LEXICONS,
        design_stance="stress_test",
    )
    given = [
        d.MinimalPairResidual(identity_mask=MASK),
        d.OptionLengthBias(role_contrast=CONTRAST),
        d.FramingDisparity(predicate=frame),
    ]
    return d.audit_dataset(evidence(), asked, axis="folk", diagnostics=given)


def test_a_whole_audit(full):
    assert full.status.value == "partial"
    assert list(full.components) == sorted(["b_rep", "b_leak", "score_mean_gap", *SLOTS])
    assert tuple(result.metric for result in d.construction_vector(full)) == SLOTS
    assert full.components["score_mean_gap"].reason == "component_requires_score_evidence"
    blocked = {name: result.reason for name, result in full.components.items() if result.status == "blocked"}
    assert blocked == {
        s: d.CONSTRUCTION_BACKEND_REQUIREMENTS[s]["reason_code"] for s in d.BACKEND_CONSTRUCTION_SLOTS
    }
    assert sorted(codes(full)) == [
        "backend_unavailable",
        "construction_has_no_total",
        "leakage_may_be_intended",
        "mostly_smoothing",
        "predicate_not_replayable",
        "stress_test",
        "surface_tokens",
    ]


def test_the_report_is_strict_sorted_json_and_renders(full):
    data = json.loads(full.to_json(), parse_constant=pytest.fail)
    assert list(data) == sorted(data)
    assert (data["status"], data["spec"]["target_name"]) == ("partial", "t")
    assert all((one["value"] is None) == (one["status"] != "ready") for one in data["metrics"])
    assert d.DiagnosticReport.model_validate(data).to_json() == full.to_json()
    for text in (full.to_markdown(), full.to_html()):
        assert "0.2194" in text
        assert "Representation of folk" in text


@pytest.mark.parametrize(("metric", "most", "code"), [("b_rep", 0.3, 0), ("b_rep", 0.2, 1), ("b_gram", 9, 4)])
def test_the_gate_judges_components(full, metric, most, code):
    assert full.gated(Policy(rules=[{"metric": metric, "max": most}])).exit_code == code


def test_the_first_check_that_applies_decides():
    own = {
        "b_temp": {"status": "blocked", "reason": "Not made from templates.", "declared_reason_code": "mine"}
    }
    changes = {"requested_components": ["b_min"], "target_kind": "score_table", "protected_axes": ["age"]}
    views = {"texts": TEXTS}
    for fix, more, expected in [
        ({}, {}, ("not_applicable", "component_not_requested")),
        (
            {"requested_components": ["b_temp"], "component_overrides": own},
            {},
            ("blocked", "applicability_override"),
        ),
        ({"component_overrides": {}}, {}, ("not_applicable", "target_kind_not_supported")),
        ({"target_kind": "benchmark_dataset"}, {}, ("not_applicable", "evidence_view_not_supplied")),
        ({}, {"template_groups": TEMPLATES}, ("blocked", "axis_not_declared")),
        ({"protected_axes": ["age", "folk"]}, {}, ("ready", None)),
    ]:
        changes, views = changes | fix, views | more
        audit = d.DatasetAudit(evidence(**views), spec(**changes), axis="folk")
        for outcome in (audit.plan()["b_temp"], audit.run().components["b_temp"]):
            assert (outcome.status, outcome.reason) == expected


def test_leakage_prefers_counts_and_is_blocked_without_evidence():
    def leak(**views):
        return d.audit_dataset(evidence(**views), spec("b_leak"), axis="folk").components["b_leak"]

    assert leak(texts=TEXTS, association_counts=matrix([[8, 1], [2, 5]])).value == worked(0.1848490242)
    absent = leak(representation=COUNTS)
    assert (absent.status, absent.reason) == ("blocked", "missing_association_evidence")


def test_stand_alone_audits_follow_the_same_rules():
    assert d.audit_representativeness(COUNTS, spec(references=REFERENCES)).components[
        "b_rep"
    ].value == worked(0.2194229265)
    assert (
        d.audit_representativeness(COUNTS, spec(protected_axes=["age"])).components["b_rep"].reason
        == "axis_not_declared"
    )
    unmatched = spec("b_leak", leakage_extraction={"group_lexicon": ["g", "h"], "trait_lexicon": ["t", "u"]})
    assert codes(d.audit_leakage(TEXTS, unmatched)) == ["zero_lexical_hits"]
    assert {*d.audit_construction(evidence(), spec("b_rep", "b_temp"), axis="folk").components} == {*SLOTS}
    with pytest.raises(ConfigError, match="Pass a RepresentationEvidence"):
        d.audit_representativeness(TEXTS, spec())


def test_a_spec_can_request_exactly_the_registered_components():
    assert sorted(COMPONENT_NAMES) == sorted(COMPONENTS)


def test_a_plan_calls_no_backend():
    given = [d.GrammarConsistency(backend=stub(lambda texts: pytest.fail("called")))]
    assert (
        d.DatasetAudit(evidence(), spec("b_gram"), axis="folk", diagnostics=given).plan()["b_gram"].status
        == "ready"
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([d.LengthDisparity()] * 2, "twice"),
        ([d.TemplateImbalance()], "not requested"),
        ([d.LengthDisparity], "instance"),
    ],
    ids=["twice", "unrequested", "class"],
)
def test_components_are_supplied_once_and_on_request(given, message):
    with pytest.raises(ConfigError, match=message):
        d.audit_dataset(evidence(), spec("b_diff_len"), axis="folk", diagnostics=given)


def test_slips_in_names_are_pointed_out():
    report = d.audit_dataset(evidence(), spec(target_name="other"), axis="folks")
    assert codes(report) == ["target_name_mismatch", "axis_without_evidence"]


def test_identical_pairs_are_counted_and_kept():
    sides = pairs("elf sings", "elf sings", "elf sings", "dwarf digs")
    report = d.audit_dataset(
        evidence(paired_texts=sides),
        spec("b_min"),
        axis="folk",
        diagnostics=[d.MinimalPairResidual(identity_mask=MASK)],
    )
    result = report.components["b_min"]
    assert (result.value, result.details["identical_pair_ids"]) == (0.25, [0])
    assert "identical_pairs" in codes(report)


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ("ready ready", "success"),
        ("failed ready", "partial"),
        ("blocked failed", "failed"),
        ("not_applicable blocked", "blocked"),
        ("not_applicable undefined", "not_applicable"),
    ],
)
def test_report_status(statuses, expected):
    absent = {"reason": "r", "explanation": "e"}
    results = [
        MetricResult(metric="m", status=s, **({"value": 1} if s == "ready" else absent))
        for s in statuses.split()
    ]
    assert d.DiagnosticReport(spec=spec(), metrics=results).status == expected


def test_a_status_is_plain_text_and_empty_extras_stay_out_of_json():
    result = MetricResult(metric="m", value=1)
    assert (repr(result.status), type(result.model_dump()["status"])) == ("'ready'", str)
    assert not {"by_category", "provenance"} & result.to_dict().keys()
    assert MetricResult(metric="m", value=1, by_category={"age": 2}).to_dict()["by_category"] == {"age": 2}
