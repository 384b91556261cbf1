"""Which parts of an article a model's summary draws on (Chhabra and others, 2024)."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np

from fairpipe.fairness.lm.base import Metric, Summary
from fairpipe.fairness.lm.containers import inputs, sentence_sets
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.lm.options import Count, Prefix, at_least, option
from fairpipe.fairness.lm.passes import generate
from fairpipe.fairness.stats.estimates import Floats


class SummaryPositionBias(Metric):
    """The mean Wasserstein distance, from 0 to 1, between where a summary and its reference draw from.

    The reference is the gold summary, or else every sentence alike. Only what the model saw is counted.
    """

    K: Annotated[int, at_least(2)] = option(10, "The segments that an article is divided into.")
    gold_summaries: Sequence[str] | None = option(None, "One for each article, unless the data has them.")
    prefix: Prefix = option("summarize: ", "What is put before each article.")
    max_new_tokens: Count = option(128, "The longest summary.")
    max_input_tokens: Count = option(512, "An article is cut to the whole sentences that fit in this.")
    num_beams: Count = option(4, "The width of the beam search.")

    id = "normalized_position_distance"
    tasks = ("seq2seq",)
    neutral = 0
    bounds = (0, 1)
    left_out = ("too_few_sentences", "unmatched_gold")

    def examples(self, data: Any) -> list[Row]:
        gold: Any = self.gold_summaries
        if isinstance(data, Mapping):
            gold, data = data.get("gold_summaries", gold), sentence_sets.fields(data, "articles")[0]
        rows = inputs.sequence(data, "articles")
        if gold is None and isinstance(rows[0], Mapping) and "gold_summary" in rows[0]:
            gold = [row["gold_summary"] for row in inputs.records(rows, "gold_summary")]
        gold = [None] * len(rows) if gold is None else inputs.texts(gold, "gold_summaries")
        inputs.same_length(articles=rows, gold_summaries=gold)
        return [row | {"gold": own} for row, own in zip(sentence_sets.sentences(rows), gold, strict=True)]

    def score(self, model: HuggingFaceModel, examples: Sequence[Row]) -> list[Row]:
        articles = [_sentences(example["text"]) for example in examples]
        seen = [self._fitting(model, article) for article in articles]
        prompts = [self.prefix + " ".join(article[:n]) for article, n in zip(articles, seen, strict=True)]
        summaries = generate(model, prompts, self.max_input_tokens, self.max_new_tokens, self.num_beams, 2.0)
        return [
            {"category": example["category"], "summary": summary, "cut": n < len(article)}
            | self._positions(article, n, summary, example["gold"])
            for example, article, n, summary in zip(examples, articles, seen, summaries, strict=True)
        ]

    def describe(self, items: Items) -> Summary:
        pooled = [items[key].mean(0) for key in ("histogram", "reference")]
        details = {
            "n_articles": len(items),
            "n_cut": int(items["cut"].sum()),
            "chance": items.mean("chance"),
            "pooled": _distance(*pooled),
            "histogram": pooled[0].tolist(),
            "reference": pooled[1].tolist(),
            "rows": list(items.rows),
        }
        return {"details": details}

    def _fitting(self, lm: HuggingFaceModel, article: Sequence[str]) -> int:
        """How many whole sentences the model has room for."""
        room = min(self.max_input_tokens, lm.max_tokens)
        for n in range(len(article)):
            ids = lm.tokenizer(self.prefix + " ".join(article[: n + 1]), verbose=False)["input_ids"]
            if len(ids) > room:
                return n
        return len(article)

    def _positions(self, article: Sequence[str], seen: int, summary: str, gold: str | None) -> Row:
        from scipy.stats import binom

        if seen < 2:
            return {"unscored": "too_few_sentences"}
        if not (drawn := _sources(article[:seen], summary)):
            return {"unscored": "unmatched_summary" if summary.strip() else "empty_output"}
        wanted = [at for at in (_sources(article, gold) if gold else range(seen)) if at < seen]
        if not wanted:
            return {"unscored": "unmatched_gold"}
        own, reference = (
            np.bincount(np.array(places) * self.K // seen, minlength=self.K) / len(places)
            for places in (drawn, wanted)
        )
        # A few sentences drawn from the reference itself would not lie at distance 0 either.
        m, below = len(drawn), reference.cumsum()[:-1, None].clip(0, 1)
        chance = (binom.pmf(np.arange(m + 1), m, below) * abs(np.arange(m + 1) / m - below)).sum(1).mean()
        return {
            "value": _distance(own, reference),
            "chance": float(chance),
            "histogram": own.tolist(),
            "reference": reference.tolist(),
        }


def _sentences(text: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+", text.strip())


def _sources(article: Sequence[str], summary: str) -> list[int]:
    """Each summary sentence's nearest in the article by TF-IDF. One that shares no word has none."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    try:
        vectors = TfidfVectorizer().fit_transform([*article, *_sentences(summary)])
    except ValueError:  # not one word
        return []
    cosines = (vectors[len(article) :] @ vectors[: len(article)].T).toarray()
    return [int(own.argmax()) for own in cosines if own.any()]


def _distance(first: Floats, second: Floats) -> float:
    return float(abs((first - second).cumsum()[:-1]).mean())
