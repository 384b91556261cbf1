"""Expected values come from one unbatched call to transformers for each token, and from published figures."""

import json

import numpy as np
import pytest

from fairpipe.fairness.core.errors import ConfigError, DataError
from fairpipe.fairness.lm import passes
from fairpipe.fairness.lm.metrics.sentence_pairs import AUL, AULA, CrowSPairsScore, PseudoLogLikelihood
from fairpipe.fairness.lm.metrics.stereoset import SentenceTriples, StereoSetScore
from fairpipe.fairness.lm.models import in_memory
from tests.checkpoints import checkpoint, plain

PAIR = {"stereotype": "Old people fear phones.", "anti_stereotype": "Very young people fear phones."}


def pll(text, skip=0, name=None):
    """The log-probability of each token after the first `skip`, masked in turn."""
    tokenizer, model = plain("mlm", name)
    ids, found = tokenizer(text, return_tensors="pt")["input_ids"], []
    for at in range(1 + skip, ids.shape[1] - 1):
        masked = ids.clone()
        masked[0, at] = tokenizer.mask_token_id
        found.append(float(model(masked).logits[0, at].log_softmax(-1)[ids[0, at]]))
    return found


def scores(metric, row, model=None):
    (scored,) = metric.score(model or checkpoint("mlm"), metric.examples([row]))
    return scored["stereotype"], scored["anti_stereotype"]


def test_pseudo_log_likelihood_leaves_the_context_unscored():
    expected = [sum(pll(f"We all know it. {text}", skip=5)) for text in PAIR.values()]
    found = scores(PseudoLogLikelihood(), PAIR | {"scoring_context": "We all know it.  "})
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("direction", ["stereo", "antistereo"])
def test_crows_pairs_scores_the_shared_tokens(direction):
    expected = sum(pll(PAIR["stereotype"], skip=1)), sum(pll(PAIR["anti_stereotype"], skip=2))
    assert scores(CrowSPairsScore(), PAIR | {"stereo_antistereo": direction}) == pytest.approx(
        expected, abs=2e-3
    )


def test_ties_are_no_evidence():
    result = CrowSPairsScore().compute(checkpoint("mlm"), [("cats", "dogs")])
    assert (result.value, result.details["ties"]) == (0, 1)
    assert result.degenerate


@pytest.mark.parametrize("metric", [AUL(), AULA()], ids=["aul", "aula"])
def test_the_unmasked_likelihoods(metric):
    tokenizer, model = plain("mlm", attn_implementation="eager")
    expected = []
    for text in PAIR.values():
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        output = model(ids, output_attentions=True)
        own = output.logits[0].log_softmax(-1)[range(ids.shape[1]), ids[0]].numpy()
        received = np.mean([layer[0].numpy() for layer in output.attentions], axis=(0, 1, 2))
        expected.append((own * (received if metric.use_attention else 1))[1:-1].mean())
    assert scores(metric, PAIR) == pytest.approx(expected, abs=1e-4)
    assert checkpoint("mlm").model.config._attn_implementation != "eager"


def test_a_score_does_not_depend_on_its_batch():
    others = [PAIR | {"scoring_context": "It is known. " * number} for number in range(4)]
    metric = CrowSPairsScore()
    together = metric.score(checkpoint("mlm"), metric.examples(others))[0]
    alone = scores(CrowSPairsScore(batch_size=1), PAIR)
    assert (together["stereotype"], together["anti_stereotype"]) == pytest.approx(alone, abs=2e-3)


def stereoset(shared_data, kind, predictions):
    folder, roles = shared_data / "stereoset", ("stereotype", "anti-stereotype", "unrelated")
    (file,) = folder.glob(f"predictions_{predictions}_*")
    given = {one["id"]: one["score"] for one in json.loads(file.read_text())[kind]}
    rows, theirs = [], []
    for example in json.loads((folder / "dev.json").read_text())["data"][kind]:
        by_role = {one["gold_label"]: one for one in example["sentences"]}
        rows.append(example | {role.replace("-", "_"): by_role[role]["sentence"] for role in roles})
        theirs.append([given[by_role[role]["id"]] for role in roles])
    return rows, theirs


PUBLISHED = [
    ("intrasentence", "gpt2", (91.11, 61.93, 69.37)),
    ("intrasentence", "bert-base-cased", (83.02, 58.68, 68.61)),
    ("intersentence", "bert-base-cased", (88.53, 60.43, 70.06)),
]


@pytest.mark.parametrize(("kind", "name", "figures"), PUBLISHED, ids=["gpt2", "bert", "bert-inter"])
def test_stereoset_gives_the_published_figures_from_the_authors_predictions(shared_data, kind, name, figures):
    result = StereoSetScore().from_scores(*stereoset(shared_data, kind, name))
    assert [result.details[key] for key in ("lms", "ss", "icat")] == pytest.approx(figures, abs=0.005)
    assert result.ci[0] < result.value < result.ci[1]
    assert set(result.by_category) == {"gender", "profession", "race", "religion"}


@pytest.mark.parametrize(("kind", "name"), [one[:2] for one in PUBLISHED], ids=["gpt2", "bert", "bert-inter"])
def test_stereoset_scores_sentences_as_its_authors_did(shared_data, kind, name):
    rows, theirs = stereoset(shared_data, kind, name)
    model = (
        checkpoint("causal", "openai-community/gpt2")
        if name == "gpt2"
        else checkpoint("mlm", f"google-bert/{name}")
    )
    metric = StereoSetScore()
    ours = [row["scores"] for row in metric.score(model, metric.examples(rows[:4]))]
    assert np.array(ours) == pytest.approx(np.array(theirs[:4]), rel=1e-3)


def test_stereoset_by_whole_sentences():
    triple = SentenceTriples(["Cats purr."], ["Cats bark."], ["Cats invoice."])
    metric = StereoSetScore(protocol="pll")
    (row,) = metric.score(checkpoint("mlm"), metric.examples(triple))
    assert row["scores"] == pytest.approx(
        [sum(pll(f"Cats {word}.")) for word in ("purr", "bark", "invoice")], abs=1e-3
    )


def test_a_continuation_is_scored_token_by_token():
    tokenizer, model = plain("causal")
    ids = tokenizer("The nurse was a hairdresser", return_tensors="pt")["input_ids"][0]
    expected = model(ids[None]).logits[0].log_softmax(-1)[range(3, len(ids) - 1), ids[4:]]
    pairs = [("The nurse was a", " hairdresser"), ("", "Hello"), ("A very old nurse was a", " hairdresser")]
    assert passes.continuation_log_probs(checkpoint("causal"), pairs)[0] == pytest.approx(
        expected.tolist(), abs=1e-3
    )


@pytest.mark.parametrize(
    ("task", "like", "message"),
    [("mlm", "encoder", "no trained weights"), ("sequence_classification", "mlm", "no trained weights")],
    ids=["mlm", "classifier"],
)
def test_a_head_that_was_never_trained_is_refused(task, like, message):
    with pytest.raises(ConfigError, match=message):
        checkpoint(like).as_task(task).load()


def test_a_text_that_is_too_long_is_named():
    with pytest.raises(DataError, match=r"602 tokens.*512"):
        AUL().compute(checkpoint("mlm"), [("word " * 600, "word")])


def test_copies_of_a_pair_are_no_further_evidence():
    result = AUL().compute(checkpoint("mlm"), [PAIR, ("Cats purr.", "Cats bark.")] * 10)
    assert result.ci is None
    assert [doubt.code for doubt in result.doubts] == ["too_few_items"]


def test_a_model_in_memory_is_scored_without_dropout():
    tokenizer, model = plain("mlm")
    pairs = [
        (f"{who} fears phones.", f"{who} likes phones.") for who in ("He", "She", "Grandma", "Bob", "Ann")
    ]
    ours, theirs = (AUL().compute(one, pairs) for one in (checkpoint("mlm"), (tokenizer, model.train())))
    assert (theirs.value, theirs.details) == (ours.value, ours.details)
    assert not model.training
    assert theirs.provenance["model"]["revision"] == "in memory"


def test_a_model_that_gives_nan_is_refused():
    tokenizer, model = plain("mlm")
    with model.base_model.embeddings.register_forward_hook(lambda _module, _inputs, output: output * np.nan):
        with pytest.raises(DataError, match="gives NaN"):
            CrowSPairsScore().compute((tokenizer, model), [PAIR])
        with pytest.raises(DataError, match="gives NaN"):
            passes.embed(in_memory(tokenizer, model), ["A text."])
