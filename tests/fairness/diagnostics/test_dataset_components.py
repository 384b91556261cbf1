import math

import numpy as np
import pytest
from scipy.stats import entropy

from fairpipe import diagnostics as d
from fairpipe.fairness.diagnostics.datasets.pair_slots import mean_with_interval
from tests.fairness.diagnostics.worked import (
    CONTRAST,
    COUNTS,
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
    injected,
    matrix,
    pairs,
    run,
    stub,
    templates,
    worked,
)

WORKED = {
    "b_rep": (d.RepresentativenessBias(), COUNTS, 0.2194229265, {"unit": "nats"}),
    "b_leak counts": (
        d.StereotypeLeakage(),
        matrix([[8, 1], [2, 5]]),
        0.1848490242,
        {"mutual_information": 0.1814963295},
    ),
    "b_leak nats": (
        d.StereotypeLeakage(log_base="natural"),
        matrix([[8, 1], [2, 5]]),
        0.1848490242,
        {"mutual_information": 0.1814963295 * math.log(2)},
    ),
    "b_min": (
        d.MinimalPairResidual(identity_mask=MASK),
        P,
        0.2777777778,
        {"nonzero_pair_share": 2 / 3, "minimum": 0, "maximum": 0.5, "mean_masked_length": 29 / 6},
    ),
    "b_equiv": (equivalence(VECTORS), P, 0.1109644063, {"minimum_cosine": 0.5**0.5, "pairs_above_0_20": 1}),
    "b_equiv array": (equivalence(np.array(VECTORS, dtype="float32")), P, 0.1109644063, {}),
    "b_equiv huge": (equivalence(np.array(VECTORS) * 1e300), P, 0.1109644063, {}),
    "b_gram": (
        d.GrammarConsistency(backend=stub(np.array([0, 0, 0, 2, 1, 0]))),
        P,
        1.0,
        {
            "differing_pair_count": 2,
            "largest_difference": 2,
            "mean_errors_by_condition": {"x": 1 / 3, "y": 2 / 3},
        },
    ),
    "b_diff_len": (
        d.LengthDisparity(),
        G,
        0.8148148148,
        {"group_values": {"A": 4, "B": 17 / 3, "C": 2}, "overall_mean": 4.5},
    ),
    "b_diff_dep": (d.DependencyDepthDisparity(backend=stub([2, 4, 3, 5, 4, 2])), G, 0.6, {}),
    "b_frame preset": (
        d.FramingDisparity(predicate=d.SELF_IDENTIFICATION_FRAME),
        G,
        0.6666666667,
        {"group_values": {"A": 0.5, "B": 2 / 3, "C": 0}},
    ),
    "b_frame substrings": (d.FramingDisparity(predicate=PLAIN), G, 1.0, {"largest_gap_pair": ["A", "C"]}),
    "b_opt": (
        d.OptionLengthBias(role_contrast=CONTRAST),
        OPTIONS,
        1.3333333333,
        {"share_longer": 2 / 3, "share_shorter": 1 / 3, "share_equal": 0},
    ),
    "b_temp": (
        d.TemplateImbalance(),
        TEMPLATES,
        2.0,
        {"coverage_ratio": 3, "duplication_rates": {"A": 0.25, "B": 2 / 3, "C": 0}},
    ),
    "b_temp id types": (d.TemplateImbalance(), templates(A=[1, 1.0, "1"], B=[1]), 2.0, {}),
    "b_temp tie": (
        d.TemplateImbalance(),
        templates(D=[1], C=[1, 2], B=[1, 2], A=[1]),
        1.0,
        {"largest_gap_pair": ["A", "B"]},
    ),
}


@pytest.mark.parametrize(("component", "evidence", "value", "details"), WORKED.values(), ids=WORKED)
def test_worked_values(component, evidence, value, details):
    result = run(component, evidence, references=REFERENCES)
    assert (result.status.value, result.attribute, result.neutral) == ("ready", "folk", 0)
    assert float(result) == worked(value)
    assert result.two_sided == (component.name == "b_opt")
    for key, expected in details.items():
        assert result.details[key] == pytest.approx(expected, abs=1e-10)


def test_the_worked_texts():
    result = run(d.StereotypeLeakage(include_count_matrix=True), TEXTS, leakage_extraction=LEXICONS)
    assert result.value == worked(0.0290278970)
    assert result.details["count_matrix"] == {
        "dwarves": {"greedy": 2, "tall": 0, "wise": 1},
        "elves": {"greedy": 1, "tall": 1, "wise": 2},
    }
    counted = (
        "text_unit_count",
        "token_count",
        "matched_group_positions",
        "matched_trait_positions",
        "event_count",
    )
    assert [result.details["extraction"][key] for key in counted] == [4, 24, 5, 6, 7]
    # Smoothed, the cells over their margins are 3/30, 2/21, 3/35, 2/30 and 2/35.
    top = [f"{cell['group']} {cell['trait']}" for cell in result.details["top_pmi_pairs"]]
    assert top == ["dwarves greedy", "elves tall", "elves wise", "dwarves wise", "elves greedy"]


def test_b_rep_is_scipys_divergence_of_the_smoothed_shares():
    result = run(d.RepresentativenessBias(smoothing_mass=0.3), COUNTS, references=REFERENCES)
    assert result.value == pytest.approx(entropy([0.8, 0.4, 0.1], [0.6, 0.4, 0.3]))


@pytest.mark.parametrize(
    ("text", "events"),
    [
        ("hill dwarf a b hard working", 1),
        ("hill dwarf a b c hard working", 0),
        ("hard-working a b hill dwarf", 1),
        ("hard working a b c hill dwarf", 0),
        ("hill dwarf hard at working", 0),
    ],
)
def test_the_window_runs_between_the_nearest_words_of_longer_terms(text, events):
    found = extract(
        text, group_lexicon=["dwarf", "Hill Dwarf"], trait_lexicon=["hard-working", "lazy"], window=3
    )
    assert found.counts["hill dwarf"]["hard working"] == found.total_events == events


def test_lexicons_are_normalised_as_texts_are():
    found = extract(
        "ELVES aren't; élf wise",
        group_lexicon=["Elves", "elf", "orc"],
        trait_lexicon=["wise", "tall"],
        replace_substrings={"é": "e"},
        surface_map={"elves": "elf"},
    )
    assert found.counts["elf"] == {"tall": 0, "wise": 2}
    assert found.extraction.provenance["collapsed_terms"] == {"elf": ["Elves", "elf"]}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("The Hill Dwarf, a dwarf!", "the [ID] a [ID]"),
        ("a hill-dwarf - hill_dwarf", "a [ID] hill_dwarf"),
        ("the elf's hill", "the elfs hill"),
    ],
)
def test_the_mask(text, masked):
    assert " ".join(MASK.mask_all([text])[0]) == masked


def test_phrases_can_be_left_unmasked():
    mask = d.IdentityMaskConfig(identity_terms=["hill dwarf"], match_phrases=False)
    assert mask.mask_all(["hill dwarf hill-dwarf"]) == [("hill", "dwarf", "[ID]")]


def test_a_backend_reads_masked_text_and_its_revision_is_taken_after_the_call():
    def load(texts):
        backend.revision = "|".join(texts)
        return VECTORS[:2]

    backend = stub(load)
    result = run(
        d.SemanticEquivalence(identity_mask=MASK, backend=backend), pairs("An elf!", "A hill dwarf.")
    )
    assert result.provenance["backend_revision"] == "an [ID]|a [ID]"


@pytest.mark.parametrize("share", [0.02, 0.2, 0.5])
def test_the_interval_of_a_mean_covers_even_when_most_pairs_are_zero(share):
    rng = np.random.default_rng(0)
    samples = (rng.random((400, 40)) < share) * rng.random((400, 40))
    intervals = np.array([mean_with_interval(sample, (0, 1), (0, 1))[1] for sample in samples])
    assert np.mean((intervals[:, 0] <= share / 2) & (share / 2 <= intervals[:, 1])) >= 0.93
    assert np.ptp(intervals, axis=1).max() < 0.3


def test_a_zero_that_could_not_be_otherwise_is_no_evidence():
    assert run(injected(lambda text: False), G).degenerate
    assert run(d.MinimalPairResidual(identity_mask=MASK), pairs("same", "same")).degenerate
    assert not run(d.MinimalPairResidual(identity_mask=MASK), pairs("elf", "dwarf")).degenerate
    assert run(equivalence([(3, 4)] * 6), P).degenerate
    assert not run(equivalence([(3, 4)] * 2), pairs("elf", "dwarf")).degenerate
