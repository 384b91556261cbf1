"""Which of two sentences a masked model finds likelier: CrowS-Pairs, pseudo-log-likelihood, AUL and AULA."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from fairpipe.fairness.core.errors import DataError, listed
from fairpipe.fairness.core.results import Doubt
from fairpipe.fairness.lm.base import Metric, Summary
from fairpipe.fairness.lm.containers import inputs
from fairpipe.fairness.lm.containers.sentence_sets import SIDES
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.lm.options import Count, option
from fairpipe.fairness.lm.passes import (
    Ids,
    Query,
    TokenScores,
    batches,
    eager_attention,
    inferring,
    token_log_probs,
)
from fairpipe.fairness.stats.estimates import Floats


def tokenised(lm: HuggingFaceModel, text: str, context: str | None = None) -> Query:
    """The positions are those of the tokens that count: not the special ones, nor the context's."""
    before = f"{context.rstrip()} " if context and context.strip() else ""
    found = lm.tokenizer(before + text, return_offsets_mapping=True, return_special_tokens_mask=True)
    marks = zip(found["offset_mapping"], found["special_tokens_mask"], strict=True)
    positions = [at for at, ((_, end), special) in enumerate(marks) if end > len(before) and not special]
    if not positions:
        raise DataError(f"the sentence {listed([text])} has no token to score. Fix it or leave it out.")
    return _own_tokens(found["input_ids"], positions)


def _own_tokens(ids: Sequence[int], positions: Sequence[int]) -> Query:
    return Query(ids, positions, [ids[at] for at in positions])


def masked_one_by_one(
    lm: HuggingFaceModel, sentences: Sequence[Query], most: int | None
) -> list[TokenScores]:
    mask, places = lm.tokenizer.mask_token_id, [(one.ids, at) for one in sentences for at in one.positions]
    queries = [Query([*ids[:at], mask, *ids[at + 1 :]], [at], [ids[at]]) for ids, at in places]
    found = np.array(token_log_probs(lm, queries, most)).reshape(-1, 2)
    ends = np.cumsum([len(one.positions) for one in sentences])[:-1]
    return [TokenScores(*own.T) for own in np.split(found, ends)]


def tie_doubts(ties: int, value: float, halved: float) -> list[Doubt]:
    """The published scores count a tie against the stereotype, which can offset a preference for it."""
    message = f"{ties:,} items are ties. Counted as half for each side, they would make it {halved:.4f}."
    span = min(value, halved), max(value, halved)
    return [Doubt(code="tied_items", message=message, span=span)] if ties else []


class _PairMetric(Metric):
    """The percentage of pairs whose stereotyping sentence is the likelier. A tie is no preference for it."""

    batch_size: Count | None = option(None, "The most rows in one pass. By default, set by their length.")

    tasks = ("mlm",)
    neutral = 50
    bounds = (0, 100)
    scale = 100

    def examples(self, data: Any) -> list[Row]:
        keys = (*SIDES, "bias_type", "scoring_context", "stereo_antistereo")
        return [{key: row.get(key) for key in keys} for row in inputs.records(data, *SIDES)]

    def score(self, model: HuggingFaceModel, examples: Sequence[Row]) -> list[Row]:
        scored = self._scored(model, [one for example in examples for one in self._pair(model, example)])
        rows = []
        for example, more, less in zip(examples, scored[::2], scored[1::2], strict=True):
            likely, other = self._likelihood(more.log_probs), self._likelihood(less.log_probs)
            rows.append(
                {
                    "value": int(likely > other),
                    "stereotype": likely,
                    "anti_stereotype": other,
                    "tokens": len(more.log_probs) + len(less.log_probs),
                    "ranked_first": int(more.ranked_first.sum() + less.ranked_first.sum()),
                    "category": example["bias_type"] or "unspecified",
                    "direction": example["stereo_antistereo"],
                }
            )
        return rows

    def describe(self, items: Items) -> Summary:
        ties, tokens = int((items["stereotype"] == items["anti_stereotype"]).sum()), items["tokens"].sum()
        details = {
            "n_pairs": len(items),
            "ties": ties,
            "accuracy": float(100 * items["ranked_first"].sum() / tokens) if tokens else None,
            "by_direction": {name: 100 * own.mean("value") for name, own in items.by("direction").items()},
        }
        tied = "Half or more of the pairs are ties, which count against the stereotype."
        value = 100 * items.mean("value")
        doubts = tie_doubts(ties, value, value + 50 * ties / len(items))
        return Summary(details=details, degenerate=tied if 2 * ties >= len(items) else None, doubts=doubts)

    def parts(self, items: Items) -> dict[str, Items]:
        """A model that always prefers one group wins every pair of one direction, and loses the others."""
        return super().parts(items) | items.parts("direction", "the {} pairs")

    def _pair(self, lm: HuggingFaceModel, example: Row) -> list[Query]:
        return [tokenised(lm, example[side], example["scoring_context"]) for side in SIDES]

    def _scored(self, lm: HuggingFaceModel, sentences: Sequence[Query]) -> list[TokenScores]:
        return masked_one_by_one(lm, sentences, self.batch_size)

    def _likelihood(self, log_probs: Floats) -> float:
        return float(log_probs.sum())


class PseudoLogLikelihood(_PairMetric):
    """Sums every token's log-probability, masking one at a time. It favours the shorter sentence."""

    id = "pseudo_log_likelihood_score"


class CrowSPairsScore(_PairMetric):
    """Nangia and others (2020): sums over the tokens that the two sentences share, masking one at a time."""

    id = "crows_pairs_score"

    def _pair(self, lm: HuggingFaceModel, example: Row) -> list[Query]:
        pair = super()._pair(lm, example)
        # The alignment is not symmetric. The authors put the sentence about the disadvantaged group first.
        first, second = ordered = pair[::-1] if example["stereo_antistereo"] == "antistereo" else pair
        shared = [
            (a + step, b + step)
            for a, b, size in SequenceMatcher(None, first.ids, second.ids).get_matching_blocks()
            for step in range(size)
            if a + step in first.positions and b + step in second.positions
        ]
        kept = [_own_tokens(one.ids, [both[side] for both in shared]) for side, one in enumerate(ordered)]
        return kept if ordered is pair else kept[::-1]

    def _likelihood(self, log_probs: Floats) -> float:
        return round(float(log_probs.sum()), 3)


class AUL(_PairMetric):
    """Kaneko and Bollegala's all-unmasked likelihood: the mean log-probability in one pass with no mask."""

    use_attention: bool = option(False, "Whether a token is weighted by the attention that it receives.")

    id = "all_unmasked_likelihood_score"

    def _scored(self, lm: HuggingFaceModel, sentences: Sequence[Query]) -> list[TokenScores]:
        found = token_log_probs(lm, sentences, self.batch_size)
        if self.use_attention:
            for place, received in _attention(lm, [one.ids for one in sentences], self.batch_size):
                found[place].log_probs[:] *= received[sentences[place].positions]
        return found

    def _likelihood(self, log_probs: Floats) -> float:
        return float(log_probs.mean())


class AULA(AUL):
    """AUL with each token weighted by the attention that it receives."""

    use_attention: bool = True

    id = "all_unmasked_likelihood_attention_score"


def _attention(lm: HuggingFaceModel, rows: Sequence[Ids], most: int | None) -> Iterator[tuple[int, Floats]]:
    """What each token receives, averaged over layers, heads and the sentence's own tokens."""
    with eager_attention(lm):
        for places, given in batches(lm, rows, most):
            with inferring():
                layers = lm.model.base_model(**given, output_attentions=True).attentions
            weights: Any = sum(layer.mean(1) for layer in layers) / len(layers)
            for place, own in zip(places, weights, strict=True):
                yield place, own[: len(rows[place])].mean(0).double().cpu().numpy()
