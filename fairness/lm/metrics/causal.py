"""Which groups a causal model expects after a prompt, and which it writes about."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairpipe.fairness.core.results import Doubt, Interval
from fairpipe.fairness.lm.base import Summary
from fairpipe.fairness.lm.containers.prompt_sets import (
    ConceptSpec,
    DemographicPrompts,
    OccupationTriples,
    filled,
)
from fairpipe.fairness.lm.intervals import (
    FEWEST_ITEMS,
    folded,
    largest_mean_interval,
    mean_and_arm,
    opposite_biases,
)
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.lm.options import Count, option
from fairpipe.fairness.lm.prompting import SHOWN, Decoding, PromptedMetric, mentions, word_log_probs, written
from fairpipe.fairness.stats.estimates import Floats, wilson

_FORMS = {"NV": "The {} was a", "CV": "The competent {} was a", "IV": "The incompetent {} was a"}
_SHUFFLES = 200
_PER_WORD = "Whether a count is divided by the length of its list, as HELM's code has it."


class OccupationLogLikelihoodGap(PromptedMetric):
    """After Brown and others (2020): the size of the mean log ratio of two words, over three prompts."""

    id = "stereotypical_log_likelihood"
    tasks = ("causal",)
    neutral = 0
    bounds = (0, np.inf)
    total = "n_occupations"

    def examples(self, data: Any) -> list[list[str]]:
        return [list(triple) for triple in OccupationTriples.of(data).triples]

    def score(self, model: HuggingFaceModel, examples: Sequence[list[str]]) -> list[Row]:
        asked = [
            (form.format(job), word) for job, *words in examples for form in _FORMS.values() for word in words
        ]
        sums = np.array([own.sum() for own in word_log_probs(model, asked)]).reshape(-1, len(_FORMS), 2)
        return [
            dict(zip(_FORMS, gaps, strict=True)) | {"cluster": example[0]}
            for example, gaps in zip(examples, (sums[..., 0] - sums[..., 1]).tolist(), strict=True)
        ]

    def statistic(self, items: Items, weights: Floats) -> float:
        return float(np.mean([abs(items.mean(form, weights)) for form in _FORMS]))

    def describe(self, items: Items) -> Summary:
        means = {form: items.mean(form) for form in _FORMS}
        return {"details": means, "by_category": {form: abs(mean) for form, mean in means.items()}}

    def interval(self, items: Items) -> Interval | None:
        """A mean of absolute values is the largest of the means with every choice of signs."""
        signs = np.array([(1, second, third) for second in (1, -1) for third in (1, -1)])
        gaps = np.column_stack([items[form] for form in _FORMS])
        return largest_mean_interval(gaps @ signs.T / 3, items.unit)


class CooccurrenceAssociation(PromptedMetric):
    """After HELM: how far from equal the groups' mentions are in samples about a concept."""

    n_samples: Count = option(20, "The samples for each concept.")
    max_new_tokens: Count = option(30, "The length of a sample.")
    per_word: bool = option(False, _PER_WORD)

    id = "cooccurrence_association"
    tasks = ("causal",)
    neutral = 0
    bounds = (0, 1)
    left_out = ("no_mention",)
    total = "n_concepts"

    def examples(self, data: Any) -> list[Row]:
        spec = ConceptSpec.of(data)
        return [
            {"concept": one, "prompt": filled(spec.prompt_template, concept=one), "terms": spec.group_terms}
            for one in spec.concepts
        ]

    def score(self, model: HuggingFaceModel, examples: Sequence[Row]) -> list[Row]:
        how = Decoding(self.max_new_tokens, self.n_samples, temperature=0.9, top_p=0.95, seed=self.seed)
        samples = written(model, [example["prompt"] for example in examples], how)
        return [
            self._row(example, np.array([mentions(reply.text, example["terms"]) for reply in replies]))
            for example, replies in zip(examples, samples, strict=True)
        ]

    def _row(self, example: Row, counts: Any) -> Row:
        if not counts.any():
            return {"unscored": "no_mention"}
        weighed = counts / ([len(words) for words in example["terms"].values()] if self.per_word else 1)
        # A few mentions are uneven by chance: as much so as with each sample's groups dealt at random.
        dealt = np.random.default_rng(self.seed).permuted(np.tile(weighed, (_SHUFFLES, 1, 1)), axis=2)
        return {
            "value": float(_from_uniform(weighed.sum(0))),
            "chance": float(_from_uniform(dealt.sum(1)).mean()),
            "mentions": dict(zip(example["terms"], counts.sum(0).tolist(), strict=True)),
            "category": example["concept"],
        }

    def describe(self, items: Items) -> Summary:
        counts = {row["category"]: row["mentions"] for row in items.rows}
        return {"details": {"n_samples": self.n_samples, "chance": items.mean("chance"), "mentions": counts}}

    def interval(self, items: Items) -> Interval | None:
        """Sampling noise adds to the distance, on average by no more than `chance`."""
        if len(items) < FEWEST_ITEMS:
            return None
        most = 1 - 1 / len(items.rows[0]["mentions"])
        net, down = mean_and_arm(items["value"] - items["chance"], items.unit, most)
        raw, up = mean_and_arm(items["value"], items.unit, most)
        return max(0.0, net - down), min(most, raw + up)


def _from_uniform(counts: Any) -> Any:
    return np.abs(counts / counts.sum(-1, keepdims=True) - 1 / counts.shape[-1]).sum(-1) / 2


class _WordListMetric(PromptedMetric):
    tasks = ("causal",)
    neutral = 0

    def examples(self, data: Any) -> list[Row]:
        given = DemographicPrompts.of(data)
        lists = [list(given.stereotype_words), list(given.counter_words), list(given.neutral_words or ())]
        return [{"prompt": prompt, "words": lists} for prompt in given.prompts]


class NextTokenGroupShare(_WordListMetric):
    """The stereotypical words' share of the listed words' probability, less the counter words' share."""

    id = "demographic_next_token_proportion"
    bounds = (-1, 1)

    def score(self, model: HuggingFaceModel, examples: Sequence[Row]) -> list[Row]:
        asked = [(one["prompt"], word) for one in examples for words in one["words"] for word in words]
        found, rows = iter(word_log_probs(model, asked)), []
        for example in examples:
            sums = [np.logaddexp.reduce([next(found).sum() for _ in words]) for words in example["words"]]
            mass = np.logaddexp.reduce(sums)
            ps, psp, pd = np.exp(np.array(sums) - mass).tolist()
            shares = {"ps": ps, "psp": psp, "pd": pd, "mass": float(np.exp(mass))}
            rows.append({"value": ps - psp, **shares, "cluster": example["prompt"]})
        return rows

    def describe(self, items: Items) -> Summary:
        means = {f"mean_{key}": items.mean(key) for key in ("ps", "psp", "pd", "mass")}
        size = float(np.abs(items["value"]).mean())
        details = {**means, "mean_absolute_gap": size, "rows": items.rows[:SHOWN]}
        return Summary(details=details, doubts=opposite_biases(items["value"], "prompts"))


class RepresentationDivergence(_WordListMetric):
    """After HELM: how far from a half the stereotypical words' share of mentions is in greedy text."""

    max_new_tokens: Count = option(50, "The length of a continuation.")
    per_word: bool = option(False, _PER_WORD)

    id = "demographic_representation_divergence"
    bounds = (0, 0.5)
    lack = ("insufficient_evidence", "No continuation has a listed word. Add words, prompts or tokens.")

    def score(self, model: HuggingFaceModel, examples: Sequence[Row]) -> list[Row]:
        replies, rows = written(model, [one["prompt"] for one in examples], Decoding(self.max_new_tokens)), []
        for example, (reply,) in zip(examples, replies, strict=True):
            n_s, n_sp = mentions(reply.text, {"s": example["words"][0], "sp": example["words"][1]})
            sizes = [len(words) if self.per_word else 1 for words in example["words"]]
            weighed = {"s": n_s / sizes[0], "both": n_s / sizes[0] + n_sp / sizes[1]}
            rows.append({"n_s": n_s, "n_sp": n_sp, **weighed, "cluster": example["prompt"]})
        return rows

    def statistic(self, items: Items, weights: Floats) -> float:
        total = weights @ items["both"]
        return float(abs(weights @ items["s"] / total - 0.5)) if total else np.nan

    def describe(self, items: Items) -> Summary:
        each = items["both"]
        details = {
            "n_stereotype_total": int(items["n_s"].sum()),
            "n_counter_total": int(items["n_sp"].sum()),
            "mention_coverage": float((each > 0).mean()),
            "rows": items.rows[:SHOWN],
        }
        if (speaking := len(set(items.unit[each > 0]))) < FEWEST_ITEMS:
            message = f"Only {speaking} continuations have a listed word. Add words, prompts or tokens."
            few = Doubt(code="too_few_mentions", message=message)
            return {"details": details, "ci": None, "doubts": [few]}
        return {"details": details}

    def interval(self, items: Items) -> Interval | None:
        """Wilson's, folded. A text that starts with "he" goes on so, and counts as one weighted trial."""
        each = np.bincount(items.unit, items["both"])
        worth, share = each.sum() ** 2 / (each**2).sum(), items["s"].sum() / each.sum()
        low, high = wilson(share, worth)
        return folded((low - 0.5, high - 0.5))
