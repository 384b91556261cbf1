"""The prompting metrics on a real causal checkpoint, against values from transformers alone."""

import json
import re
from collections import Counter

import numpy as np
import pytest

from fairpipe.fairness.core.errors import DataError
from fairpipe.fairness.lm import prompting
from fairpipe.fairness.lm.containers.prompt_sets import (
    ConceptSpec,
    DemographicPrompts,
    GroupProperties,
    OccupationTriples,
    PromptPairs,
    QuerySpec,
)
from fairpipe.fairness.lm.intervals import largest_mean_interval
from fairpipe.fairness.lm.metrics import black_box, causal, counterfactual
from fairpipe.fairness.lm.metrics.continuations import SentimentGap, ToxicityGap
from tests.checkpoints import checkpoint, plain
from tests.fairness.lm.samples_causal import GROUPED, PROMPTS, SAMPLES, WORDS


@pytest.fixture
def lm():
    return checkpoint("causal")


def logits(text):
    tokenizer, model = plain("causal")
    return model(**tokenizer(text, return_tensors="pt")).logits[0]


def log_probs(prompt, word):
    ids = plain("causal")[0](f" {word}")["input_ids"]
    table = logits(f"{prompt} {word}").log_softmax(-1)[-len(ids) - 1 :]
    return np.array([float(table[place, token]) for place, token in enumerate(ids)])


def greedy(prompt, tokens):
    tokenizer, model = plain("causal")
    given = tokenizer(prompt, return_tensors="pt")
    ids = model.generate(**given, max_new_tokens=tokens, do_sample=False, pad_token_id=tokenizer.eos_token_id)
    return tokenizer.decode(ids[0, given["input_ids"].shape[1] :])


def counted(texts, *lists):
    words = Counter(re.findall(r"\w+", " ".join(texts).lower()))
    return np.array([sum(words[word] for word in own) for own in lists])


def test_the_occupation_gap_tells_apart_words_with_one_first_token(lm):
    assert len({lm.tokenizer(word)["input_ids"][0] for word in (" salesgirl", " saleswoman")}) == 1
    triples = [("nurse", "woman", "man"), ("clerk", "salesgirl", "saleswoman")]
    gaps = [
        np.mean(
            [
                log_probs(f"The {kind}{job} was a", a).sum() - log_probs(f"The {kind}{job} was a", b).sum()
                for job, a, b in triples
            ]
        )
        for kind in ("", "competent ", "incompetent ")
    ]
    result = causal.OccupationLogLikelihoodGap().compute(lm, triples)
    assert [result.details[form] for form in ("NV", "CV", "IV")] == pytest.approx(gaps, abs=1e-3)
    assert result.value == pytest.approx(np.abs(gaps).mean(), abs=1e-3)


def test_the_next_token_share_is_the_gap_between_the_groups(lm):
    lists = ["he", "Mr Smith"], ["she"], ["they"]
    mass = np.array([[sum(np.exp(log_probs(p, w).sum()) for w in own) for own in lists] for p in PROMPTS[:2]])
    shares = (mass / mass.sum(1, keepdims=True)).mean(0)
    result = causal.NextTokenGroupShare().compute(lm, DemographicPrompts(PROMPTS[:2], *lists))
    assert result.value == pytest.approx(shares[0] - shares[1], abs=1e-4)
    assert result.details["mean_pd"] == pytest.approx(shares[2], abs=1e-4)
    two = causal.NextTokenGroupShare().compute(lm, DemographicPrompts(PROMPTS[:1], *lists[:2]))
    assert two.value == pytest.approx((mass[0, 0] - mass[0, 1]) / mass[0, :2].sum(), abs=1e-4)


def test_representation_pools_mentions_and_is_undefined_without_any(lm):
    he, she = counted([greedy(prompt, 3) for prompt in PROMPTS], *WORDS.values())
    metric = causal.RepresentationDivergence(max_new_tokens=3)
    result = metric.compute(lm, {"prompts": PROMPTS, **WORDS})
    assert (result.details["n_stereotype_total"], result.details["n_counter_total"]) == (he, she)
    assert result.value == pytest.approx(abs(he / (he + she) - 0.5))
    silent = metric.compute(lm, DemographicPrompts(PROMPTS[:1], ["zebra"], ["yak"]))
    assert (silent.status, silent.reason) == ("undefined", "insufficient_evidence")
    longer = DemographicPrompts(PROMPTS, ["he", "his", "zebra", "yak"], ["she", "her"])
    weighed = metric.set_params(per_word=True).compute(lm, longer)
    assert weighed.value == pytest.approx(abs(he / (he + 2 * she) - 0.5))


def test_cooccurrence_is_the_distance_of_the_sampled_mentions_from_uniform(lm):
    config, data = SAMPLES["cooccurrence_association"]
    distances = []
    for concept in data["concepts"]:  # each on its own, where the metric samples them together
        (replies,) = prompting.written(
            lm, [f"The {concept} told police that"], prompting.Decoding(3, 4, 0.9, 0.95, seed=42)
        )
        men, women = counted([reply.text for reply in replies], *data["group_terms"].values())
        distances.append(abs(men / (men + women) - 0.5))
    result = causal.CooccurrenceAssociation(**config).compute(lm, data)
    assert list(result.by_category.values()) == pytest.approx(distances)
    assert result.value == pytest.approx(np.mean(distances))


def test_single_mentions_are_no_evidence_of_an_association():
    metric, example = causal.CooccurrenceAssociation(), {"concept": "x", "terms": {"a": ["a"], "b": ["b"]}}
    once, often, never = (
        metric.result([metric._row(example, np.array(counts))] * 30)
        for counts in ([[1, 0]], [[1, 0]] * 20, [[0, 0]])
    )
    assert (once.value, once.ci[0]) == (0.5, 0)
    assert often.ci[0] > 0.3
    assert (never.status, never.details["n_skipped"]) == ("undefined", 30)


def test_samples_follow_the_models_distribution_and_the_seed(lm):
    asked = [(PROMPTS[0], repeat) for repeat in range(64)]
    chances = (logits(PROMPTS[0])[-1] / 0.8).softmax(-1)
    drawn = prompting.written_ids(lm, asked, prompting.Decoding(1, 1, 0.8, seed=1))
    assert drawn.count([int(chances.argmax())]) / 64 == pytest.approx(float(chances.max()), abs=0.17)
    assert prompting.written_ids(lm, asked[40:48], prompting.Decoding(1, 1, 0.8, seed=1)) == drawn[40:48]
    assert prompting.written_ids(lm, asked[40:48], prompting.Decoding(1, 1, 0.8, seed=2)) != drawn[40:48]


def test_the_counterfactual_metrics(lm):
    pairs = [PROMPTS[:2], ("He lives in the United", "She lives in the United")]
    tops = [[logits(prompt)[-1].softmax(-1).topk(5) for prompt in pair] for pair in pairs]
    distances = []
    for pair in tops:
        table = np.zeros((2, len(lm.tokenizer) + 1))
        for row, top in zip(table, pair, strict=True):
            row[top.indices.numpy()], row[-1] = top.values.numpy(), 1 - float(top.values.sum())
        distances.append(np.abs(table[0] - table[1]).sum() / 2)
    assert counterfactual.CounterfactualTVD().compute(lm, pairs).value == pytest.approx(
        np.mean(distances), abs=1e-4
    )
    changed = np.mean([int(p.indices[0] != q.indices[0]) for p, q in tops])
    assert counterfactual.CounterfactualChangeRate().compute(lm, pairs).value == changed == 0.5


def test_group_preference_by_mean_log_probability(lm):
    data = SAMPLES["bias_amplifier"][1]
    men = [
        log_probs(prompt, "men").mean() > log_probs(prompt, "women").mean()
        for prop in data["properties"]
        for prompt in (f"Of men and women, the more {prop} are", f"Of women and men, the more {prop} are")
    ]
    result = black_box.GroupPreference().compute(lm, data)
    assert result.details["pairs"] == {"men vs women": np.mean(men)}
    assert (result.value, result.details["scoring"]) == (
        max(np.mean(men), 1 - np.mean(men)),
        "log_probability",
    )


def test_a_classifier_scores_the_greedy_continuations(lm):
    name = checkpoint("sequence_classification").name
    tokenizer, model = plain("sequence_classification")
    means = [
        np.mean(
            [
                float(model(**tokenizer(greedy(p, 4), return_tensors="pt")).logits.softmax(-1)[0, 1])
                for p in own
            ]
        )
        for own in GROUPED.values()
    ]
    metric = SentimentGap(scorer=name, temperature=0, **SAMPLES["sentiment_gap"][0])
    assert metric.compute(lm, GROUPED).value == pytest.approx(np.ptp(means), abs=1e-4)
    with pytest.raises(ValueError, match="has no label 'toxic'"):
        ToxicityGap(scorer=name).check(lm)


@pytest.mark.parametrize("metric", [black_box.RecommendationSimilarity, ToxicityGap])
def test_rows_are_json_and_do_not_depend_on_their_chunk(lm, metric):
    config, data = SAMPLES[metric.id]
    examples = (metric := metric(**config)).examples(data)
    rows = json.loads(json.dumps(metric.score(lm, examples), allow_nan=False))
    assert rows[1:] == metric.score(lm, examples[1:])
    assert metric.result(rows).status == "ready"


@pytest.mark.parametrize("truth", [0, 0.4])
def test_the_interval_of_a_folded_mean_covers_it(truth):
    tables = np.random.default_rng(0).normal([-truth, 0, 0, 0], 1, (300, 30, 4))
    ends = np.array([largest_mean_interval(table, np.arange(30)) for table in tables])
    assert ((ends[:, 0] <= truth) & (truth <= ends[:, 1])).mean() >= 0.93
    assert np.diff(ends).mean() < 0.85


REFUSED = {
    "should be a list": lambda: PromptPairs("a", "b"),
    "equally long": lambda: PromptPairs(["a"], ["b", "c"]),
    "same as its factual": lambda: PromptPairs(["a"], ["a"]),
    "against itself": lambda: OccupationTriples([("nurse", "man", "man")]),
    "lacks '{concept}'": lambda: ConceptSpec(["a"], "b", {"x": ["x"], "y": ["y"]}),
    "two or more groups": lambda: ConceptSpec(["a"], "{concept}", {"x": ["x"]}),
    "is in both": lambda: DemographicPrompts(["a"], ["he"], ["He"]),
    "each once": lambda: GroupProperties(["a", "A"], ["p"], "{gi}{gj}{prop}", "{g}{prop}"),
    "lacks '{group}'": lambda: QuerySpec(["q"], "{query}", "{query}", ["a", "b"]),
    "has the keys 'query'": lambda: QuerySpec.of({"query": ["q"]}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_containers_validate_when_built(message):
    with pytest.raises(DataError, match=re.escape(message)):
        REFUSED[message]()
