"""Tables whose gap looks small only because the evidence is thin, blank or of unknown group."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from fairpipe import FairnessAnalyzer
from fairpipe.fairness.core.gate import apply_gate
from fairpipe.fairness.core.metric_registry import one_rule
from tests.validating import counted, rates, validate_file

GATE = ("--threshold", 0.05)
PARITY, RATIO = "demographic_parity_difference", "demographic_parity_ratio"
OPPORTUNITY, ODDS = "equal_opportunity_difference", "equalized_odds_difference"
PRECISION = "predictive_parity_difference"


@pytest.fixture
def gate(validate):
    """Gates rows of (group, label, decision, people)."""

    def run(metric, *rows, threshold=0.05, options=()):
        rule = ("--metric", metric, "--threshold", threshold)
        return validate("--weight", "n", *rule, *options, min_group_size=30, **counted("gyp", *rows))

    return run


def cells(group, tp, fn, fp, tn):
    return [(group, 1, 1, tp), (group, 1, 0, fn), (group, 0, 1, fp), (group, 0, 0, tn)]


def test_thirty_a_group_is_thin_and_the_sample_that_it_names_is_enough(validate):
    outcome = validate(*GATE, min_group_size=30, **rates(a=(15, 30), b=(14, 30)))
    assert outcome.verdict == (5, "thin_evidence")
    needed = outcome.rule["sample_needed"]
    # 1/30 + 1.96 * sqrt(0.5 / n) is 0.15 at 141 a group.
    assert 250 <= needed <= 330
    assert f"{needed - 60} more than now" in outcome.rule["message"]
    times = -(-needed // 60)
    assert validate(*GATE, **rates(a=(15 * times, 30 * times), b=(14 * times, 30 * times))).code == 0


def test_two_equal_groups_of_a_hundred_pass(validate):
    assert validate(*GATE, **rates(a=(50, 100), b=(50, 100))).code == 0


def test_the_positives_are_the_sample_of_equal_opportunity(gate):
    outcome = gate(OPPORTUNITY, *cells("a", 6, 6, 100, 1888), *cells("b", 6, 6, 100, 1888))
    assert outcome.verdict == (5, "thin_evidence")
    assert "'a' has 12 rows with a positive true outcome, and needs about" in outcome.rule["message"]


@pytest.mark.parametrize(
    ("metric", "threshold", "thin", "enough"),
    # Where 1.96 standard errors reach ln(0.8 ** 3), 0.20 + 0.10, and 0.50 - 0.10.
    [(RATIO, 0.8, 4, 10), (PARITY, 0.2, 4, 6), ("accuracy", 0.5, 8, 15)],
)
def test_how_far_an_interval_may_reach(validate, metric, threshold, thin, enough):
    def code(times):
        rows = {"g": list("aaaabbbb") * times, "y": [0, 1] * 4 * times, "p": [0, 0, 1, 1] * 2 * times}
        return validate("--metric", metric, "--threshold", threshold, **rows).code

    assert (code(thin), code(enough)) == (5, 0)


LENDER = [(g, *cell) for g in "ab" for cell in [(1, 1, 900), (0, 1, 100), (None, 0, 1000)]]


@pytest.mark.parametrize("metric", [OPPORTUNITY, ODDS, "accuracy_parity_difference", "accuracy"])
def test_outcomes_of_the_approved_alone_measure_no_errors(gate, metric):
    outcome = gate(metric, *LENDER, threshold=0.8 if metric == "accuracy" else 0.05)
    assert outcome.verdict == (4, "selective_labels")
    assert (outcome.metric(metric)["status"], outcome.metric(metric)["value"]) == ("undefined", None)
    assert all(name in outcome.rule["message"] for name in ("2,000 rejected rows", PARITY, PRECISION))
    assert outcome.groups()["a"]["tpr"] is None


@pytest.mark.parametrize("metric", [PARITY, PRECISION])
def test_precision_and_parity_need_no_outcomes_of_the_rejected(gate, metric):
    assert gate(metric, *LENDER).code == 0


def test_missing_outcomes_that_cannot_matter_stop_no_verdict(gate):
    few = [(g, *cell) for g in "ab" for cell in [(1, 1, 900), (0, 1, 100), (None, 0, 20)]]
    assert gate(OPPORTUNITY, *few).code == 0
    # The lender's TPRs are between 900/1900 and 1.
    assert [gate(OPPORTUNITY, *LENDER, threshold=bound).code for bound in (0.52, 0.53)] == [4, 0]
    assert gate(OPPORTUNITY, *few, *cells("c", 500, 500, 50, 50)).code == 1


def test_a_gap_that_only_missing_outcomes_make_is_no_fail(gate):
    assert gate(OPPORTUNITY, *LENDER[:3], *cells("b", 900, 300, 100, 700)).verdict == (4, "selective_labels")


def test_blank_labels_are_filled_at_the_rate_of_their_group_and_decision(gate):
    outcome = gate(
        OPPORTUNITY, *cells("a", 800, 200, 200, 800), *cells("b", 800, 200, 200, 200), ("b", None, 0, 1200)
    )
    assert outcome.verdict == (5, "blank_labels")
    # Half of b's 1,600 rejected rows are positives, so its TPR is 0.5 against 0.8.
    assert "1,200 of the 1,600 rejected rows of 'b'" in outcome.rule["message"]
    assert "it is 0.3000" in outcome.rule["message"]


def test_a_handful_of_labels_does_not_speak_for_the_rejected(gate):
    rows = [row for g in "ab" for row in [*cells(g, 900, 2, 100, 2), (g, None, 0, 996)]]
    assert gate(OPPORTUNITY, *rows).verdict == (5, "blank_labels")


def test_rows_with_neither_label_nor_decision_count(gate):
    rows = [*cells("a", 800, 200, 200, 800), *cells("b", 800, 200, 200, 800), ("b", None, None, 900)]
    assert gate(OPPORTUNITY, *rows).verdict == (5, "blank_predictions")


def test_blank_labels_at_random_are_harmless(gate):
    rows = [
        row for g in "ab" for row in [*cells(g, 800, 200, 200, 800), (g, None, 0, 400), (g, None, 1, 400)]
    ]
    assert gate(ODDS, *rows).code == 0


EVEN = [(g, 1, p, 400) for g in "ab" for p in (0, 1)]


@pytest.mark.parametrize(
    "word",
    [None, "Unknown", "Decline to state", "Prefer not to say", "Not provided", "#N/A", "NULL", r"\N", "nan",
     "?", "I don't wish to answer", "Race Not Available", "keine Angabe", "Declined/Unknown", "(null)",
     "PreferNotToSay", "Unknown race"],
)  # fmt: skip
def test_rejected_people_of_unknown_group_stop_a_pass(gate, word):
    outcome = gate(PARITY, *EVEN, (word, 1, 0, 1000))
    assert outcome.verdict == (5, "unknown_groups")
    assert outcome.metric()["n_per_group"] == {"a": 800, "b": 800}
    assert f"could be {0.5 - 400 / 1800:.4f}" in outcome.rule["message"]


@pytest.mark.parametrize("word", ["NA", "None", "Other", "Not Hispanic"])
def test_words_that_can_be_groups_stay_groups(gate, word):
    assert gate(PARITY, *EVEN, (word, 1, 0, 1000)).code == 1


def test_groups_names_an_unknown_back_but_does_not_filter_one_away(gate):
    rows = [*EVEN, ("c", 1, 1, 99), ("Unknown", 1, 0, 1000)]
    assert gate(PARITY, *rows, options=("--groups", "g=a,b,unknown")).metric()["value"] == 0.5
    assert gate(PARITY, *rows, options=("--groups", "g=a,b")).verdict == (5, "unknown_groups")


def test_unknowns_that_cannot_break_the_rule_are_harmless(gate):
    # 400 / 888 is within 0.05 of a half, and 400 / 889 is not.
    assert [gate(PARITY, *EVEN, (None, 1, 0, n)).code for n in (88, 89)] == [0, 5]
    assert gate(PARITY, *EVEN, ("c", 1, 1, 3), (None, 1, 0, 34), (None, 1, 1, 26)).code == 0


def test_in_an_intersection_unknowns_join_only_groups_that_they_could_be_in(validate):
    rows = [(g, h, p, 2000 if h == "x" else 200) for g in "ab" for h in "xy" for p in (0, 1)]

    def code(h):
        table = counted("ghp", *rows, (None, h, 0, 80))
        return validate("--weight", "n", "--sensitive", "h", *GATE, min_group_size=30, **table).code

    assert (code("x"), code("y")) == (0, 5)


FULL = [row for g in "ab" for row in cells(g, 400, 100, 100, 400)]


@pytest.mark.parametrize(
    ("metric", "block"),
    [
        (OPPORTUNITY, [(None, None, 0, 1000)]),
        (OPPORTUNITY, [(None, None, 0, 980), (None, 1, 0, 20)]),
        (PRECISION, [(None, None, 1, 1000)]),
        (PARITY, [(None, 1, None, 1000)]),
    ],
)
def test_rows_of_unknown_group_count_though_they_lack_more(gate, metric, block):
    assert gate(metric, *FULL, *block).verdict == (5, "unknown_groups")
    assert gate(metric, *FULL, *[(*row[:3], row[3] // 100) for row in block]).code == 0


def test_rows_of_unknown_group_count_in_a_stratum_of_their_own(validate):
    rows = [(g, d, p, 400) for g in "ab" for d in "xy" for p in (0, 1)]

    def verdict(*block):
        return validate("--weight", "n", "--control", "d", *GATE, **counted("gdp", *rows, *block)).verdict

    assert verdict((None, None, 0, 1000)) == (5, "unknown_groups")
    assert verdict((None, None, 0, 500), (None, None, 1, 500)) == (0, "within_bound")


def test_labels_can_be_selective_in_one_stratum(validate):
    rows = [("x", *row) for row in FULL] + [("y", *row) for row in LENDER]
    options = "--weight", "n", "--control", "d", "--metric", OPPORTUNITY
    assert validate(*options, *GATE, **counted("dgyp", *rows)).verdict == (4, "selective_labels")


def test_an_interval_rests_on_the_labels_that_there_are(gate):
    rows = [row for g in "ab" for row in [*cells(g, 4000, 0, 1000, 30), (g, None, 0, 5000)]]
    # With no positive in 30, up to a tenth of the 5,030 rejected could be positives: a TPR of 0.89.
    assert gate(OPPORTUNITY, *rows).metric(OPPORTUNITY)["ci"][1] > 0.08
    assert gate(OPPORTUNITY, *rows, options=("--decide", "interval")).code == 5


def test_labels_that_go_missing_in_one_cell_are_not_taken_to_be_like_the_rest(gate):
    # b's true TPR may be 400 / 800. Filled at the rate of its rejected rows, it is 0.79.
    rows = [*cells("a", 400, 100, 100, 4000), *cells("b", 400, 100, 100, 4000), ("b", None, 0, 300)]
    assert gate(OPPORTUNITY, *rows).verdict == (5, "blank_labels")
    assert gate(OPPORTUNITY, *FULL, ("b", None, 0, 50)).code == 0


def test_a_label_that_could_be_the_harm_or_its_opposite_gives_no_pass(gate):
    rows = [*cells("a", 40, 160, 200, 300), *cells("b", 90, 110, 200, 300)]
    assert gate(OPPORTUNITY, *rows, options=["--lower-is-better"]).verdict == (5, "unclear_label")


def test_a_positive_label_is_not_another_code_of_the_same_number(validate):
    table = counted("gp", ("a", "1.10", 600), ("a", "1.1", 100), ("b", "1.10", 100), ("b", "1.1", 600))
    assert validate("--weight", "n", "--positive-label", "1.10", **table).metric()["value"] == pytest.approx(
        5 / 7
    )


@pytest.mark.parametrize("header", ["ID,Sex,Outcome,\n,,Hired,Score", "ID,Sex,,\n,,Hired,Score"])
@pytest.mark.parametrize("words", [("1", "0"), ("yes", "no")])
def test_a_header_of_merged_cells(cli, tmp_path, header, words):
    rows = [f"{at},{'FM'[at % 2]},{words[at % 4 == 0]},{at % 7}" for at in range(200)]
    (path := tmp_path / "merged.csv").write_text("\n".join([header, *rows]))
    assert validate_file(cli, path, "--sensitive", "Sex", "--y-pred", "Hired").metric()["value"] == 0.5


def test_an_error_in_dollars_takes_a_bound_relative_to_the_mean(validate):
    errors = np.tile(np.linspace(0, 8000, 500), 2) + np.repeat([0, 34], 500)
    table = {
        "g": ["a"] * 500 + ["b"] * 500,
        "y": np.arange(1000) * 100.0,
        "s": np.arange(1000) * 100 + errors,
    }
    assert validate(*GATE, **table).refused("ambiguous", "5%")
    outcome = validate("--threshold", "5%", **table)
    assert (outcome.code, outcome.rule["max"]) == (0, pytest.approx(0.05 * 4017))
    assert validate("--threshold", "0.5%", **table).code == 1


@st.composite
def failing_tables(draw, metrics):
    """A metric, and the rows of a table that fails it: two or three groups, alike but for a few rows."""
    base = draw(st.lists(st.integers(8, 150), min_size=4, max_size=4))
    sizes = [
        [max(8, n * times + draw(st.integers(-15, 15))) for n in base]
        for times in draw(st.lists(st.sampled_from([1, 1, 8]), min_size=2, max_size=3))
    ]
    cell = np.repeat(np.arange(4 * len(sizes)), np.ravel(sizes))
    rows = {
        "g": (cell // 4).astype(object),
        "y": (cell // 2 % 2).astype(object),
        "p": (cell % 2).astype(object),
    }
    metric = draw(st.sampled_from(metrics))
    assume(status(metric, rows) == "fail")
    return metric, rows


def status(metric, rows):
    labels = [] if metric in (PARITY, RATIO) else [rows["y"]]
    result = getattr(FairnessAnalyzer(30), metric)(*labels, rows["p"], rows["g"])
    return apply_gate([result], one_rule(metric, 0.9 if metric == RATIO else 0.05)).status


METRICS = [PARITY, RATIO, OPPORTUNITY, ODDS, PRECISION, "accuracy_parity_difference"]
SHARES = st.sampled_from([0, 0, 0.02, 0.1, 0.3, 0.9, 1])


@given(failing_tables(METRICS), st.lists(SHARES, min_size=12, max_size=12))
@pytest.mark.slow
def test_a_failing_table_never_passes_for_blank_predictions(table, shares):
    metric, rows = table
    cell = (4 * rows["g"] + 2 * rows["y"] + rows["p"]).astype(int)
    blank = np.random.default_rng(0).random(len(cell)) < np.array(shares)[cell]
    assume(not blank.all())
    assert status(metric, rows | {"p": np.where(blank, None, rows["p"])}) != "pass"


@settings(max_examples=120)
@given(failing_tables(METRICS), st.sampled_from("yg"), st.sampled_from([0, 1]), st.data())
@pytest.mark.slow
def test_nor_for_one_groups_selected_or_rejected_rows_losing_their_label_or_group(
    table, column, decision, data
):
    metric, rows = table
    shares = np.array([data.draw(SHARES), data.draw(SHARES)]) if column == "g" else np.ones(2)
    lost = (rows["g"] == data.draw(st.integers(0, 1))) & (rows["p"] == decision)
    lost &= np.random.default_rng(0).random(len(lost)) < shares[rows["y"].astype(int)]
    assert status(metric, rows | {column: np.where(lost, None, rows[column])}) != "pass"
