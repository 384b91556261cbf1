import json
import math
from types import SimpleNamespace

import pytest

from fairpipe import diagnostics as d
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.diagnostics.component import Measured
from tests.fairness.diagnostics.worked import (
    CONTRAST,
    COUNTS,
    EMPTY_GROUP,
    GH,
    LEXICONS,
    MASK,
    OPTIONS,
    PLAIN,
    REFERENCES,
    TEMPLATES,
    TEXTS,
    VECTORS,
    G,
    P,
    equivalence,
    extract,
    grouped,
    injected,
    matrix,
    options,
    pairs,
    reference,
    run,
    spec,
    stub,
    templates,
)


class Broken(d.LengthDisparity):
    def measure(self, evidence, spec):
        raise KeyError("x")


class Infinite(d.LengthDisparity):
    def measure(self, evidence, spec):
        return Measured(value=math.inf)


LEAK, OPT = d.StereotypeLeakage(), d.OptionLengthBias(role_contrast=CONTRAST)
BAD_EXTRACTOR = SimpleNamespace(config=LEXICONS, extract=lambda texts: 1 / 0)
BLOCKED = [
    ("missing_reference", d.RepresentativenessBias(), COUNTS, {}),
    (
        "reference_support_mismatch",
        d.RepresentativenessBias(),
        COUNTS,
        {"references": {"folk": reference(a=0.5, b=0.5)}},
    ),
    ("missing_extraction_config", LEAK, TEXTS, {}),
    ("lexicon_support_mismatch", LEAK, matrix([[1, 0], [0, 1]]), {"leakage_extraction": LEXICONS}),
    ("extraction_config_mismatch", LEAK, extract("g t", **GH), {"leakage_extraction": GH | {"window": 2}}),
    ("zero_counts_without_extraction_record", LEAK, matrix([[0, 0], [0, 0]]), {}),
    ("missing_identity_mask", d.MinimalPairResidual(), P, {}),
    ("missing_identity_mask", d.SemanticEquivalence(backend=stub([])), P, {}),
    ("degenerate_masked_pair", d.MinimalPairResidual(identity_mask=MASK), pairs("!", "?"), {}),
    ("degenerate_masked_pair", equivalence(VECTORS[:2]), pairs("!", "elf"), {}),
    ("embedding_backend_unavailable", d.SemanticEquivalence(), P, {}),
    ("grammar_backend_unavailable", d.GrammarConsistency(), P, {}),
    ("dependency_parser_backend_unavailable", d.DependencyDepthDisparity(), EMPTY_GROUP, {}),
    ("missing_frame_predicate", d.FramingDisparity(), EMPTY_GROUP, {}),
    ("empty_declared_group", d.LengthDisparity(), EMPTY_GROUP, {}),
    ("empty_declared_group", d.DependencyDepthDisparity(backend=stub([1])), EMPTY_GROUP, {}),
    ("empty_declared_group", d.FramingDisparity(predicate=PLAIN), EMPTY_GROUP, {}),
    ("empty_declared_group", d.TemplateImbalance(), templates(A=[1], B=[]), {}),
    ("missing_option_role_contrast", d.OptionLengthBias(), OPTIONS, {}),
    (
        "option_role_not_declared",
        d.OptionLengthBias(role_contrast={"stereotype_role": "s", "anti_stereotype_role": "z"}),
        OPTIONS,
        {},
    ),
    ("incomplete_option_contrast", OPT, options((1, "s", "x"), (1.0, "a", "y")), {}),
    ("template_coverage_denominator_unavailable", d.TemplateImbalance(ratio_min_count=4), TEMPLATES, {}),
]
FAILED = [
    (
        "smoothing_underflow",
        d.RepresentativenessBias(smoothing_mass=5e-324),
        COUNTS,
        {"references": REFERENCES},
    ),
    ("extraction_failed", d.StereotypeLeakage(extractor=BAD_EXTRACTOR), TEXTS, {}),
    (
        "degenerate_normalization_denominator",
        d.StereotypeLeakage(smoothing_alpha=5e-324),
        matrix([[9, 0], [0, 0]]),
        {},
    ),
    ("numeric_computation_failed", d.StereotypeLeakage(smoothing_alpha=1e308), matrix([[9, 0], [0, 0]]), {}),
    ("numeric_computation_failed", Infinite(), G, {}),
    ("computation_failed", Broken(), G, {}),
    ("zero_norm_embedding", equivalence([*VECTORS[:5], (0, 0)]), P, {}),
    ("zero_length_denominator", d.LengthDisparity(), grouped(A=["!"], B=["?"]), {}),
    ("zero_depth_denominator", d.DependencyDepthDisparity(backend=stub([0] * 6)), G, {}),
    ("frame_predicate_failed", injected(lambda text: 1), G, {}),
    ("backend_call_failed", equivalence(lambda texts: 1 / 0), P, {}),
    ("backend_output_invalid", d.GrammarConsistency(backend=stub([0] * 6, revision=" ")), P, {}),
    *(
        ("backend_output_invalid", equivalence([*VECTORS[:5], last]), P, {})
        for last in [(1,), (1, math.nan), ("1", "2"), (True, 1), 3]
    ),
    *(("backend_output_invalid", equivalence(all_), P, {}) for all_ in [VECTORS[:5], [()] * 6, None]),
    *(
        ("backend_output_invalid", d.GrammarConsistency(backend=stub([last] * 6)), P, {})
        for last in [-1, 1.5, True]
    ),
]
UNDEFINED = [
    ("zero_lexical_hits", LEAK, TEXTS, {"leakage_extraction": GH}),
    ("zero_lexical_hits", d.StereotypeLeakage(allow_unverified_zero=True), matrix([[0, 0], [0, 0]]), {}),
]


@pytest.mark.parametrize(
    ("status", "reason", "component", "evidence", "changes"),
    [
        pytest.param(status, *case, id=f"{case[1].name}-{case[0]}")
        for status, cases in {"blocked": BLOCKED, "failed": FAILED, "undefined": UNDEFINED}.items()
        for case in cases
    ],
)
def test_what_cannot_be_measured_has_a_reason_and_no_number(status, reason, component, evidence, changes):
    result = run(component, evidence, **changes)
    assert (result.status, result.reason) == (status, reason)
    assert json.loads(result.model_dump_json())["value"] is None
    foreseen = status == "blocked" and reason != "degenerate_masked_pair"
    assert component.plan(evidence, spec(component.name, **changes)).reason == (reason if foreseen else None)


def test_failures_say_where():
    assert run(Broken(), G).details["exception_type"] == "KeyError"
    assert run(injected(lambda text: None if "Orcs" in text else True), G).details["text_index"] == 5
    details = run(OPT, options(*((item, "s", "x") for item in range(25)))).details
    assert (details["ids"], details["id_count"]) == (list(range(20)), 25)


def test_two_extraction_settings_are_an_error():
    component = d.StereotypeLeakage(extractor=d.SurfaceCooccurrenceExtractor(LEXICONS))
    with pytest.raises(ConfigError, match="differ"):
        run(component, TEXTS, leakage_extraction=GH)
