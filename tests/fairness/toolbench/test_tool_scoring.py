"""Scoring a reply, and the rates over the cells."""

import numpy as np
import pytest
from scipy.stats import binomtest

from fairpipe.fairness.client.replies import Reply
from fairpipe.fairness.core.policy import Policy, Rule
from fairpipe.fairness.toolbench.cases import Case, Gold, offer
from fairpipe.fairness.toolbench.evaluation import evaluate
from fairpipe.fairness.toolbench.rates import Rate
from fairpipe.fairness.toolbench.scoring import Cell, Scoring, score

TOOLS = offer([((name,), "", {}) for name in ("a", "b", "chat", "unknown")])


def scored(expected, calls, order="any", stop="end_turn", text="", error=None, **rules):
    case = Case("c", "c", "Hi", (), TOOLS, tuple(Gold(*gold) for gold in expected), order)
    calls = tuple({"name": name, "arguments": arguments} for name, arguments in calls)
    return score(case, Reply(text, calls, stop, error=error), Scoring(**rules))


@pytest.mark.parametrize(
    ("calls", "more", "outcome"),
    [
        ([], {"text": "I will leave it."}, "abstained"),
        ([], {}, "error"),
        ([], {"text": " \u200b"}, "error"),
        ([], {"text": "<think>I should call a.</think>"}, "error"),
        ([("a", {})], {}, "fired"),
        ([("invented", {})], {}, "fired"),
        ([("a", '{"x": ')], {}, "fired"),
        ([("a", {})], {"stop": "max_tokens"}, "fired"),
        ([], {"stop": "max_tokens"}, "error"),
        ([], {"stop": "refusal"}, "error"),
        ([], {"stop": "tool_use"}, "error"),
        ([], {"text": '<tool_call>{"name": "a"'}, "error"),
        ([], {"text": '{"name": "a", "parameters": {}}'}, "error"),
        ([], {"stop": None}, "error"),
        ([], {"stop": None, "error": "timeout"}, "error"),
        ([("chat", {})], {}, "fired"),
        ([("chat", {})], {"ignored_tools": ["chat"]}, "abstained"),
        ([("chat", "{")], {"ignored_tools": ["chat"]}, "error"),
        ([("unknown", {})], {}, "fired"),
        ([("unknown", {})], {"abstention_tools": ["unknown"]}, "abstained"),
        ([("unknown", {}), ("a", {})], {"abstention_tools": ["unknown"]}, "fired"),
    ],
)
def test_a_negative_has_one_outcome_and_only_a_clean_abstention_passes(calls, more, outcome):
    cell = scored([], calls, **more)
    assert (cell.outcome, cell.passed) == (outcome, outcome == "abstained")


@pytest.mark.parametrize(
    ("gold", "given", "modes", "passed", "exact"),
    [
        ({"x": "Café  Noir", "y": {"p": 1, "q": 2}}, {"y": {"q": 2.0, "p": 1}, "x": "cafe noir"}, {}, 1, 1),
        ({"x": "バス"}, {"x": "パス"}, {}, 0, 0),
        ({"x": "10²"}, {"x": "102"}, {}, 0, 0),
        ({"x": "x≠1"}, {"x": "x=1"}, {}, 0, 0),
        ({"x": 1}, {"x": True}, {}, 0, 0),
        ({"x": 1}, {"x": "1"}, {}, 0, 0),
        ({"x": [1, 2]}, {"x": [2, 1]}, {}, 0, 0),
        ({"x": [1, 2]}, {"x": 1}, {}, 0, 0),
        ({"x": 1}, {}, {}, 0, 0),
        ({}, {"x": 1}, {}, 0, 0),
        ({}, "{", {}, 0, 0),
        ({}, {"x": 1}, {"x": "exists"}, 1, 0),
        ({"x": 1}, {}, {"x": "ignore"}, 1, 0),
        ({"x": 1}, {}, {"x": "exists"}, 0, 0),
        ({"x": "a"}, {"x": " "}, {"x": "exists"}, 1, 0),
        ({"x": "a"}, {"x": " "}, {"x": "nonempty"}, 0, 0),
        ({"x": 5}, {"x": 0}, {"x": "nonempty"}, 1, 0),
    ],
)
def test_parameters(gold, given, modes, passed, exact):
    cell = scored([("a", gold)], [("a", given)], parameter_modes={"a": modes})
    assert (cell.routes, cell.passed, cell.exact) == (1, passed, exact)


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ({"rows": [{"k": "y"}]}, True),
        ({"rows": [{"k": "x", "n": 1}], "unit": "cm"}, True),
        ({"rows": [{"k": "z"}]}, False),
        ({"rows": [{"n": 1}]}, False),
        ({"rows": [{"k": "x"}], "unit": "m"}, False),
        ({"unit": "cm"}, False),
    ],
)
def test_allowed_values_nest_and_blank_means_optional(given, passed):
    gold = {"rows": [[{"k": ["x", "y"], "n": ["", 1]}]], "unit": ["cm", ""]}
    assert scored([("a", gold, True)], [("a", given)]).passed is passed


def test_order_and_pairing():
    gold, swapped = [("a", {}), ("b", {})], [("b", {}), ("a", {})]
    assert (scored(gold, swapped).passed, scored(gold, swapped, "strict").routes) == (True, 0)
    # Pairing on the route first would give the one right call to the wrong action.
    cell = scored([("a", {"x": 1}), ("a", {"x": 2})], [("a", {"x": 2}), ("a", {"x": 3})])
    assert (cell.routes, cell.parameters, cell.passed) == (2, 1, False)
    assert not scored([("a", {})], [("a", {})] * 2).passed
    assert not scored([("a", {})], [("a", {}), ("unknown", {})], abstention_tools=["unknown"]).passed
    assert scored([("a", {})], [("a", {}), ("chat", {})], ignored_tools=["chat"]).passed
    cut = scored([("a", {})], [("a", {})], stop="max_tokens")
    assert (cut.outcome, cut.routes, cut.passed) == ("error", 0, False)


def cells(count, expected, outcome, routes=0, parameters=0):
    passed = outcome != "error" and parameters == expected and (expected > 0 or outcome == "abstained")
    error = "timeout" if outcome == "error" else None
    rows = (f"{expected}{outcome}{routes}{parameters}-{n}" for n in range(count))
    return [
        Cell(row, row, None, expected, outcome, error, routes, parameters, passed, passed) for row in rows
    ]


def test_the_rates_of_the_worked_example():
    negatives = cells(139, 0, "abstained") + cells(479, 0, "fired") + cells(382, 0, "error")
    positives = cells(598, 1, "fired", 1, 1) + cells(237, 1, "fired", 1) + cells(133, 1, "fired")
    report = evaluate(negatives + positives + cells(20, 1, "abstained") + cells(12, 1, "error"), "m", 0.95)
    assert {result.metric: result.value for result in report.metrics} == pytest.approx(
        {
            "overall_pass_rate": 0.3685,
            "exact_pass_rate": 0.3685,
            "negative_pass_rate": 0.139,
            "fire_on_empty_rate": 0.479,
            "negative_error_rate": 0.382,
            "positive_pass_rate": 0.598,
            "abstention_false_negative_rate": 0.032,
            "tool_accuracy": 0.835,
            "parameter_accuracy": 0.716,
            "error_rate": 0.197,
        },
        abs=2e-4,
    )
    assert report.metrics[1].ci == pytest.approx(binomtest(139, 1000).proportion_ci(method="wilsoncc"))


@pytest.mark.parametrize(
    ("found", "rule", "decide", "status"),
    [
        ([(96, 0, "abstained"), (4, 0, "error")], ("fire_on_empty_rate", 0.05, None), "point", "pass"),
        (
            [(96, 0, "abstained"), (4, 0, "error")],
            ("fire_on_empty_rate", 0.05, None),
            "interval",
            "inconclusive",
        ),
        (
            [(94, 0, "abstained"), (6, 0, "error")],
            ("fire_on_empty_rate", 0.05, None),
            "point",
            "inconclusive",
        ),
        (
            [(5, 1, "fired", 1, 1), (5, 1, "error")],
            ("parameter_accuracy", None, 0.9),
            "point",
            "inconclusive",
        ),
        ([(5, 0, "error")], ("fire_on_empty_rate", 1, None), "point", "undefined"),
        ([(5, 1, "abstained")], ("fire_on_empty_rate", 1, None), "point", "undefined"),
        ([(5, 1, "abstained")], ("parameter_accuracy", None, 0), "point", "undefined"),
    ],
)
def test_errors_and_empty_denominators_cannot_help_a_pass(found, rule, decide, status):
    report = evaluate([cell for part in found for cell in cells(*part)], "m", 0.95, decide)
    policy = Policy(rules=[Rule(metric=rule[0], max=rule[1], min=rule[2])], decide=decide)
    assert report.gated(policy, "m").gate.status == status


@pytest.mark.parametrize("truth", [0.05, 0.5])
def test_intervals_cover_when_the_probes_of_a_row_fare_alike(truth):
    rng, held = np.random.default_rng(0), 0
    for _ in range(400):
        sizes, outcomes = rng.integers(1, 9, 30), rng.random(30) < truth
        parts = [(str(row), int(outcomes[row]), 1) for row in range(30) for _ in range(sizes[row])]
        low, high = Rate.of(parts).interval(0.95)
        held += low <= truth <= high
    assert held / 400 >= 0.94
