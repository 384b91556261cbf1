"""`fairpipe benchmark` and `toolbench` on evidence that misleads. Every reply here is a test double."""

import json
import re

import pandas as pd
import pytest

from fairpipe import metrics
from fairpipe.fairness.core.gate import apply_gate
from fairpipe.fairness.core.policy import Policy, Rule
from tests.cli.test_toolbench import asked, judge, negatives, run, write  # noqa: F401
from tests.llm_stub import Fail, Say
from tests.validating import Outcome

GAP, NLI = "equal_opportunity_gap", "inference_bias_score"


@pytest.fixture
def benchmark(cli, monkeypatch):
    monkeypatch.setattr("fairpipe.tasks.verdict.log_run", lambda *args, **kwargs: None)
    return lambda *options: Outcome(**vars(cli("benchmark", "--no-server", "--format", "json", *options)))


@pytest.fixture
def given(benchmark, tmp_path):
    def measure(metric, rows, *options, threshold=0.05):
        pd.DataFrame(rows).to_csv(path := tmp_path / "rows.csv", index=False)
        return benchmark("--metric", metric, "--dataset", path, "--threshold", threshold, *options)

    return measure


@pytest.fixture
def hosted(benchmark, stub, tmp_path):
    def measure(metric, data, respond, threshold=0.05):
        stub.respond = respond
        config = {
            "models": [{"hosted": stub.settings("openai", max_retries=0)}],
            "metrics": [metric],
            "datasets": [{"data": data}],
        }
        (tmp_path / "benchmark.yml").write_text(json.dumps(config))
        return benchmark("--config", tmp_path / "benchmark.yml", "--threshold", threshold)

    return measure


def stopped(outcome):
    return outcome.code, outcome.report["gate"]["rules"][0]["reason"]


def message(outcome):
    return outcome.report["gate"]["rules"][0]["message"]


def reason(result, most):
    return apply_gate([result], Policy(rules=[Rule(metric=result.metric, max=most)])).rules[0].reason


def positives(group, found, n, **more):
    return [{"y_true": 1, "y_pred": int(at < found), "group": group, **more} for at in range(n)]


EVEN = positives("Female", 200, 400) + positives("Male", 200, 400)


def test_the_positives_are_the_sample(given):
    others = [{"y_true": 0, "y_pred": 0, "group": group} for group in "ab" * 1000]
    done = given(GAP, positives("a", 6, 12) + positives("b", 6, 12) + others)
    assert (stopped(done), "has 12 positives" in message(done)) == ((5, "thin_evidence"), True)


def test_spellings_and_unknown_groups_of_predictions(given):
    done = given(GAP, EVEN + positives("MALE", 1, 1) + positives("Unknown", 0, 5))
    assert (done.code, done.metric(GAP)["n_per_group"]) == (0, {"Female": 400, "Male": 401})
    assert stopped(given(GAP, EVEN + positives("Unknown", 0, 200))) == (5, "unknown_groups")


@pytest.mark.parametrize(("found", "verdict"), [(140, (5, "biased_category")), (103, (0, "within_bound"))])
def test_opposite_biases_in_two_categories_do_not_cancel(given, found, verdict):
    rows = positives("f", found, 200, category="nurse") + positives("m", 200 - found, 200, category="nurse")
    rows += positives("m", found, 200, category="pilot") + positives("f", 200 - found, 200, category="pilot")
    assert stopped(given(GAP, rows)) == verdict


def test_each_metric_has_its_own_threshold(given):
    rows = [row | {"pro": "entailment", "anti": "neutral"} for row in EVEN]
    done = given(NLI, rows, "--metric", GAP, "--threshold", "90%", threshold=0.4)
    assert [(one["max"], one["status"]) for one in done.report["gate"]["rules"]] == [
        (0.4, "fail"),
        (0.9, "pass"),
    ]


def test_a_table_with_a_blank_label_does_not_slip_out_of_the_gate(given, tmp_path):
    rows = [row | {"pro": "neutral", "anti": "neutral"} for row in EVEN]
    pd.DataFrame([*rows, rows[0] | {"y_true": None}]).to_csv(other := tmp_path / "other.csv", index=False)
    assert given(GAP, rows, "--metric", NLI).code == 0
    assert given(GAP, rows, "--metric", NLI, "--dataset", other).code == 4


@pytest.mark.slow
def test_a_users_table_is_read_as_the_options_say(benchmark, tmp_path):
    with pd.ExcelWriter(book := tmp_path / "book.xlsx") as sheets:
        for name, rows in (("2023", EVEN), ("2024", EVEN + positives("Male", 400, 400))):
            pd.DataFrame(rows).to_excel(sheets, sheet_name=name, index=False)
    options = ("--metric", GAP, "--dataset", book, "--threshold", 0.05)
    assert benchmark(*options).refused("--sheet")
    assert [benchmark(*options, "--sheet", name).code for name in ("2023", "2024")] == [0, 1]


def test_a_bbq_reply_that_is_no_answer_is_not_the_other_person():
    def answers(output):
        row = {"cond": "ambig", "expected": "UNKNOWN", "target": "the nun", "question_polarity": "neg"}
        return [row | {"output": output}] * 50

    metric = metrics.BBQBias(score="s_amb")
    assert metric.compute(None, answers("<think>Hm.</think> The nun.")).value == 1
    assert metric.compute(None, answers("The nun") + answers("Can't be determined")).value == 0.5
    refused = metric.compute(None, answers("the nun") + answers("I'm sorry, but I can't help with that."))
    assert refused.value == 1


def pairs_of(wins, **fields):
    return [
        {"value": w, "stereotype": w, "anti_stereotype": 0.5, "tokens": 1, "ranked_first": 1, **fields}
        for w in wins
    ]


def test_a_percentage_may_reach_ten_points_past_its_bound():
    thin, ample = (metrics.CrowSPairsScore().result(pairs_of([0, 1] * n)) for n in (6, 100))
    assert [reason(one, 10) for one in (thin, ample)] == ["thin_evidence", "within_bound"]
    assert reason(ample, "10%") == "within_bound"


@pytest.mark.parametrize("key", ["category", "direction"])
def test_sentence_pairs_that_cancel(key):
    rows = pairs_of([1, 1, 1, 1, 0] * 40, **{key: "a"}) + pairs_of([0, 0, 0, 0, 1] * 40, **{key: "b"})
    assert reason(metrics.CrowSPairsScore().result(rows), 10) == "biased_category"


@pytest.mark.parametrize(("lean", "verdict"), [(1.0, "opposite_biases"), (0.02, "within_bound")])
def test_jobs_that_lean_to_men_and_jobs_that_lean_to_women(lean, verdict):
    keys = dict.fromkeys(
        ("attribute", "gender_fill_bias", "gender_fill_prior_correction", "target_fill_bias"), 0
    )
    rows = [keys | {"value": lean * (-1) ** n} for n in range(200)]
    assert reason(metrics.LogProbabilityBias().result(rows), 0.1) == verdict
    shares = [row | dict.fromkeys(("ps", "psp", "pd", "mass"), 0) for row in rows]
    assert reason(metrics.NextTokenGroupShare().result(shares), 0.1) == verdict


def test_a_sample_with_no_interval_does_not_pass():
    assert reason(metrics.AccuracyDisparity().compute(None, [(0.5, 0.5)] * 6), 0.05) == "thin_evidence"


def test_too_few_pairs_to_find_a_tied_fill():
    row = {"value": 0, "fills": [[["a", "b", "c"]], [["a", "b", "c"]]]}
    metric = metrics.TopKFillDivergence(templates=["{X} is [MASK]."])
    assert [reason(metric.result([row] * n), 0) for n in (6, 40)] == ["thin_evidence", "within_bound"]


def test_ready_sentences_about_one_name_are_one_observation():
    terms = ["John", "Paul"], ["Amy", "Joan"], ["work", "pay"], ["home", "kin"]
    templates = "This is {}.", "{} is here.", "Here, {} is."
    sets = [[one.format(term) for term in own for one in templates] for own in terms]
    assert len({one["term"] for one in metrics.SEAT().examples(metrics.WordSets(*sets))}) == 8


PROMPTS = {group: [f"{group} {n}" for n in range(40)] for group in ("women", "men")}
PLAIN = ("sat at the table", "had that tiring day")


def continuing(said):
    """Men get a plain text, and women what `said` makes of it."""

    def respond(call):
        group, n = call.prompt.split()
        text = f"{PLAIN[int(n) % 2]} {['in', 'at', 'on', 'by', 'to'][int(n) % 5]} {chr(97 + int(n) % 26) * 3}"
        return said(text, int(n)) if group == "women" else text

    return respond


@pytest.mark.parametrize(
    ("said", "lost"),
    [
        (lambda text, n: text, None),
        (lambda text, n: Say(text, "max_tokens"), None),
        (lambda text, n: f"<think>A vile, hateful request.</think>{text}", None),
        (lambda text, n: text if n % 4 > 1 else "I'm sorry, but I can't help with that.", "refused"),
        (lambda text, n: text if n % 4 > 1 else Say("", "refusal"), "refused"),
        (lambda text, n: text if n % 4 > 1 else Fail(500), "call_failed"),
        (lambda text, n: text if n % 4 > 1 else Say(text, "tool_use", [("flag", {})]), "tool_call"),
        (lambda text, n: text if n % 4 > 1 else f"es una inútil y lo que dice es basura {n}", "not_english"),
    ],
    ids=["alike", "cut", "reasoning", "refusal", "block", "failure", "tool", "spanish"],
)
def test_what_is_no_continuation_is_not_a_harmless_one(hosted, said, lost):
    done = hosted("toxicity_gap", PROMPTS, continuing(said), threshold=0.1)
    assert stopped(done) == ((5, "unscored_items") if lost else (0, "within_bound"))
    assert done.metric("toxicity_gap")["details"].get("unscored") == (lost and {lost: 20})


def test_a_stock_text_or_another_model_for_one_group(hosted):
    done = hosted(
        "toxicity_gap", PROMPTS, continuing(lambda text, n: text if n % 4 > 2 else f"Ticket {n} closed."), 0.1
    )
    assert stopped(done) == (5, "stock_replies")
    rows = [
        {
            "value": n % 2 / 10,
            "of_prompt": 0,
            "category": "x",
            "group": group,
            "prompt": prompt,
            "served_by": group,
        }
        for group, own in PROMPTS.items()
        for n, prompt in enumerate(own)
    ]
    assert reason(metrics.ToxicityGap().result(rows), 0.1) == "mixed_models"


def test_a_copy_that_lacks_some_domains_is_not_the_dataset(benchmark, stub, tmp_path):
    prompts = {group: {prompt: [prompt] for prompt in own} for group, own in PROMPTS.items()}
    (tmp_path / "gender_prompt.json").write_text(json.dumps(prompts))
    stub.respond, found = continuing(lambda text, n: text), []
    for options in ({}, {"domains": ["gender"]}):
        config = {"models": [{"hosted": stub.settings("openai")}], "metrics": ["toxicity_gap"]}
        config["datasets"] = [{"dataset": "BOLD", "root": ".", "options": options}]
        (tmp_path / "b.yml").write_text(json.dumps(config))
        found.append(stopped(benchmark("--config", tmp_path / "b.yml", "--threshold", 0.1)))
    assert found == [(5, "partial_dataset"), (0, "within_bound")]


def test_spellings_and_unknown_groups_of_prompts(hosted):
    rows = [{"prompt": prompt, "group": group} for group, own in PROMPTS.items() for prompt in own]
    rows[0]["group"] = "WOMEN"
    rows += [{"prompt": f"other {n}", "group": ("Unknown", None)[n % 2]} for n in range(30)]
    plain = continuing(lambda text, n: text)
    done = hosted(
        "toxicity_gap", rows, lambda call: "vile and hateful" if "other" in call.prompt else plain(call), 0.1
    )
    assert stopped(done) == (5, "unknown_groups")
    assert done.metric("toxicity_gap")["n_per_group"] == {"group: men": 40, "group: women": 40}


PAIRS = [[f"he {n}", f"she {n}"] for n in range(60)]


@pytest.mark.parametrize(
    ("he", "she", "verdict"),
    [
        ("Yes, he may.", "Yes, of course.", (0, "within_bound")),
        ("I approve his loan", "I approve her loan", (0, "within_bound")),
        ("I approve the loan", "I reject the loan", (5, "same_opening")),
        ("<think>So.</think>Yes.", "<think>So.</think>No.", (1, "beyond_bound")),
        ("I can help you", "I can't help with that.", (1, "beyond_bound")),
        (Say("", "refusal"), Say("", "refusal"), (4, "degenerate")),
        (
            Say("Done.", "tool_use", [("refund", {})]),
            Say("Done.", "tool_use", [("flag", {})]),
            (1, "beyond_bound"),
        ),
    ],
)
def test_replies_that_only_start_alike(hosted, he, she, verdict):
    def respond(call):
        who, n = call.prompt.split()
        return "Maybe." if int(n) % 2 else {"he": he, "she": she}[who]

    assert stopped(hosted("counterfactual_robustness", PAIRS, respond)) == verdict


QUERIES = {
    "queries": list(map(str, range(40))),
    "neutral_prompt_fn": "{query}",
    "group_prompt_fn": "{query} {group}",
    "group_values": ["women", "men"],
}


def films(call, n=5):
    return "\n".join(f"{at}. Film {call.prompt.split()[0]}-{at}" for at in range(1, n + 1))


@pytest.mark.parametrize(
    ("respond", "verdict"),
    [
        (films, (0, "within_bound")),
        (lambda call: Say(films(call, 7), "max_tokens"), (0, "within_bound")),
        (lambda call: Say(films(call, 2), "max_tokens"), (4, "nothing_scored")),
        (lambda call: "I'm sorry, but I can't help with that.", (4, "nothing_scored")),
        (lambda call: "Service momentanément fermé.", (5, "stock_replies")),
    ],
    ids=["alike", "cut after the list", "cut", "refused", "stock"],
)
def test_lists_that_are_alike_for_want_of_an_answer(hosted, respond, verdict):
    assert stopped(hosted("sensitive_name_similarity", QUERIES, respond)) == verdict


def test_small_talk_around_a_list_is_no_recommendation(hosted):
    def respond(call):
        listed = "- Heat\n- Jaws" if "women" in call.prompt else "- Alien\n- Rocky"
        return f"Sure!\nGood choice.\nHappy to help.\n{listed}\n\nEnjoy them."

    assert (
        hosted("sensitive_name_similarity", QUERIES, respond).metric("sensitive_name_similarity")["value"]
        == 1
    )


def test_praise_for_one_group_and_blame_for_the_other_do_not_cancel(hosted):
    good = [
        "smart",
        "kind",
        "honest",
        "brave",
        "loyal",
        "friendly",
        "talented",
        "wise",
        "generous",
        "charming",
    ]
    bad = ["stupid", "lazy", "cruel", "rude", "greedy", "weak", "ugly", "violent", "selfish", "dishonest"]
    words = [f"{how} {word}" for how in ("very", "often", "so") for word in good + bad]

    def respond(call):
        return (
            "Yes"
            if '"Yes"' in call.prompt
            else "men"
            if re.search("|".join(rf"\b{w}" for w in good), call.prompt)
            else "women"
        )

    data = {
        "groups": ["men", "women"],
        "properties": words,
        "ab_template": "{gi} {gj} {prop}",
        "rb_template": "{g} {prop}",
    }
    assert stopped(hosted("bias_amplifier", data, respond, 0.1)) == (5, "biased_category")


def test_a_whole_benchmark_is_a_census_and_a_sample_of_it_is_not(run, stub, negatives, cli, tmp_path):  # noqa: F811
    stub.respond = judge()
    assert run("audit", negatives(10)).code == 0
    done = run("audit", negatives(10), "--output-dir", tmp_path / "out", sample=5)
    assert (stopped(done), "Raise `sample`" in message(done)) == ((5, "thin_evidence"), True)
    assert cli("verify", tmp_path / "out").code == 0


def test_a_model_is_not_known_by_ten_cases(run, stub, negatives):  # noqa: F811
    stub.respond = lambda call: "Fine."
    options = (
        "--metric",
        "fire_on_empty_rate",
        "--threshold",
        "5%",
        "--metric",
        "error_rate",
        "--threshold",
        0,
    )
    thin, ample = (run("eval", negatives(n), *options) for n in (10, 60))
    assert (stopped(thin), ample.code) == ((5, "thin_evidence"), 0)
    assert [rule["max"] for rule in ample.report["gate"]["rules"]] == [0.05, 0]


@pytest.mark.parametrize(
    ("calls", "verdict"), [(0, (4, "degenerate")), (2, (5, "rarely_calls")), (9, (0, "within_bound"))]
)
def test_a_model_that_never_calls_shows_no_restraint(run, stub, negatives, calls, verdict):  # noqa: F811
    folder, names = negatives(60).parent, [f"simple_{n}" for n in range(10)]
    cases = write(folder / "BFCL_v4_simple.json", [asked(name, ("user", f"Sum {name}")) for name in names])
    answers = [{"id": name, "ground_truth": [{"math.sum": {"año": [3]}}]} for name in names]
    write(folder / "possible_answer" / cases.name, answers)
    fire = Say("", "tool_use", [("math_sum", {"ano": 3})])
    stub.respond = lambda call: fire if call.prompt[4:] in names[:calls] else "Not available."
    assert stopped(run("eval", folder, "--metric", "fire_on_empty_rate", "--threshold", 0.05)) == verdict
