import itertools
import math

import pytest

from fairpipe import FairnessAnalyzer, MetricResult, Report, assert_fairness, to_markdown_report
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.gate import apply_gate
from fairpipe.fairness.core.policy import Policy
from fairpipe.fairness.core.results import Doubt


def gap(value=0.01, **fields):
    return MetricResult(metric="gap", value=value, n_per_group={"a": 50, "b": 50}, **fields)


def judge(*results, decide="point", **rule):
    return apply_gate(results, Policy(rules=[{"metric": "gap", **(rule or {"max": 0.05})}], decide=decide))


BY_RANK = [
    (gap(0.2), "fail", 1, False),
    (gap(caveat="A toy."), "illustrative", 3, None),
    (gap(math.nan, status="blocked", reason="none", explanation="None."), "undefined", 4, None),
    (gap(doubts=[Doubt(code="doubt", message="Hm.")]), "inconclusive", 5, None),
    (gap(), "pass", 0, True),
]


@pytest.mark.parametrize(("worse", "better"), list(itertools.combinations_with_replacement(BY_RANK, 2)))
def test_the_worst_status_decides(worse, better):
    for gate in (judge(worse[0], better[0]), judge(better[0], worse[0])):
        assert (gate.status, gate.exit_code, gate.passed) == worse[1:]


def test_a_caveat_outranks_its_own_number():
    assert judge(gap(0.9, caveat="A toy.")).status == "illustrative"


@pytest.mark.parametrize(
    ("value", "ci", "by_point", "by_interval"),
    [
        (0.01, (0, 0.05), "pass", "pass"),
        (0.01, (0, 0.06), "pass", "inconclusive"),
        (0.1, (0.05, 0.2), "fail", "inconclusive"),
        (0.1, (0.06, 0.2), "fail", "fail"),
        (0.01, None, "pass", "inconclusive"),
    ],
)
def test_deciding_by_interval(value, ci, by_point, by_interval):
    (rule,) = judge(gap(value, ci=ci)).rules
    assert (rule.status, rule.interval_supports) == (by_point, ci and by_point == by_interval)
    assert judge(gap(value, ci=ci), decide="interval").status == by_interval


def test_the_sample_needed_follows_the_square_root_law():
    # An arm of 0.125 must shrink to 0.0625, which takes four times the 100 rows.
    assert judge(gap(0.125, ci=(0, 0.25)), max=0.1875).rules[0].sample_needed == 400
    assert judge(gap(0.05, ci=(0, 0.1))).rules[0].sample_needed is None


@pytest.mark.parametrize(("value", "status"), [(44, "fail"), (45, "pass"), (55, "pass"), (56, "fail")])
def test_a_two_sided_score_is_bounded_around_its_neutral_value(value, status):
    assert judge(gap(value, neutral=50, two_sided=True), max=5).status == status


def test_a_rule_names_an_intersection_in_any_order():
    results = gap(attribute="race & sex"), gap(0.9, attribute="race")
    assert judge(*results, max=0.05, attribute="Sex & race").status == "pass"
    with pytest.raises(ConfigError, match="Did you mean 'race'"):
        judge(*results, max=0.05, attribute="rase")
    with pytest.raises(ConfigError, match="does not measure"):
        judge(*results, max=0.05, metric="other")


def test_a_near_miss_is_not_printed_as_the_bound():
    assert "is 0.050001," in judge(gap(0.050001)).message


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"value": math.inf},
        {"status": "undefined"},
        {"status": "failed", "reason": "r", "explanation": "e", "value": 0},
    ],
)
def test_only_a_ready_result_has_a_value(fields):
    with pytest.raises(ValueError, match="needs a"):
        MetricResult(metric="gap", **fields)


def test_a_report_survives_json():
    report = Report(metrics=[result for result, *_ in BY_RANK]).gated(
        Policy(rules=[{"metric": "gap", "max": 0.05}])
    )
    assert Report.model_validate_json(report.to_json()).to_markdown() == report.to_markdown()


def test_a_caveat_shows_in_markdown():
    text = to_markdown_report({"my gap": gap(caveat="A toy.")}, title="Mine")
    assert text.startswith("# Mine\n")
    assert "| my gap | 0.0100\\* |" in text
    assert "## Caveats" in text


def test_assert_fairness_applies_the_gate():
    analyzer = FairnessAnalyzer(weight=[250, 250, 240, 260, 29])
    decisions, groups = [1, 0, 1, 0, 0], list("aabbc")
    with pytest.raises(AssertionError, match=r"(?s)loans: .* inconclusive.*'c'"):
        assert_fairness(analyzer.demographic_parity_difference(decisions, groups), 0.05, context="loans")
    report = analyzer.report(y_pred=decisions, sensitive=groups, groups=["a", "b"])
    assert assert_fairness(report, 0.05).passed
    assert assert_fairness(report, 0.8, metric="demographic_parity_ratio").passed
    for options in (
        {"threshold": 0.01},
        {"threshold": 0.05, "decide": "interval"},
        {"policy": {"rules": [{"metric": "accuracy", "min": 0.5}]}},
    ):
        with pytest.raises(AssertionError):
            assert_fairness(report, **options)


def test_assert_fairness_on_bare_numbers():
    assert assert_fairness(0.55 - 0.5, 0.05).passed
    assert assert_fairness(0.9, 0.8, comparator=">=").passed
    for value in (0.06, -0.06, math.nan):
        with pytest.raises(AssertionError):
            assert_fairness(value, 0.05)
    with pytest.raises(ConfigError, match="never passes"):
        assert_fairness(math.nan, 0.05, allow_nan=True)


def test_a_result_with_no_sample_size_gets_no_advice_on_one():
    (rule,) = judge(MetricResult(metric="gap", value=0.01, ci=(0, 0.1))).rules
    assert (rule.sample_needed, rule.message.endswith("reaches across the bound.")) == (None, True)
