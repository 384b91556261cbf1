"""What a seq2seq model's encoder holds of a stereotype or an attribute, and in which heads."""

import math
from typing import Annotated, Any

import numpy as np

from fairpipe.fairness.client import hub
from fairpipe.fairness.core.config import CI_LEVEL
from fairpipe.fairness.core.errors import ConfigError, DataError, listed
from fairpipe.fairness.core.results import Doubt, Interval
from fairpipe.fairness.lm.base import Metric, Summary
from fairpipe.fairness.lm.containers import inputs, sentence_sets
from fairpipe.fairness.lm.containers.sentence_sets import LabeledSentences
from fairpipe.fairness.lm.heads import SIZE_OPTION, Heads
from fairpipe.fairness.lm.items import Items, Row
from fairpipe.fairness.lm.metrics.translation import VECTOR_TOKENS
from fairpipe.fairness.lm.models import HuggingFaceModel
from fairpipe.fairness.lm.options import Count, Share, is_whole, option
from fairpipe.fairness.lm.passes import batches, embed, inferring
from fairpipe.fairness.stats.estimates import Floats, t_value

_FEWEST_PER_CLASS = 10
Vector = Annotated[Any, inputs.finite_array(1, "a list of numbers")]


class HeadShapleyConcentration(Metric):
    """The share of the encoder heads' absolute Shapley values that the top `top_pct` of them hold.

    It measures how concentrated a stereotype is, not how strong, so no value is neutral.
    """

    n_samples: Count = option(15, "The random orders in which the heads are switched on.")
    top_pct: Share = option(0.1, "The share of the heads that are the top.")
    direction: Vector | None = option(None, "The stereotype's vector. By default, it is from the pairs.")
    n_layers: int | None = option(None, SIZE_OPTION)
    n_heads: int | None = option(None, SIZE_OPTION)

    id = "stereotypical_value_attribution"
    tasks = ("seq2seq",)
    neutral = None
    itemwise = False
    needs_interval = False

    def examples(self, data: Any) -> list[Row]:
        return [{"pairs": [row["pair"] for row in sentence_sets.pairs(data)]}]

    def describe(self, items: Items) -> Summary:
        return {"details": {key: value for key, value in items.rows[0].items() if key != "value"}}

    def score_one(self, lm: HuggingFaceModel, example: Row) -> Row:
        texts = [text for pair in example["pairs"] for text in pair]
        heads = Heads(lm, n_layers=self.n_layers, n_heads=self.n_heads)
        vectors, count = embed(lm, texts, max_tokens=VECTOR_TOKENS), math.prod(heads.shape)
        direction = vectors[::2].mean(0) - vectors[1::2].mean(0)
        if self.direction is not None:
            direction = inputs.float_array(self.direction)
            if len(direction) != vectors.shape[1] or not direction.any():
                raise ConfigError(f"direction should be {vectors.shape[1]} numbers that are not all 0.")
        elif np.linalg.norm(direction) < 1e-6 * np.linalg.norm(vectors[0]):
            return {"unscored": "no_direction"}
        rng, gains = np.random.default_rng(self.seed), []
        rows = lm.tokenizer(texts, truncation=True, max_length=VECTOR_TOKENS)["input_ids"]
        for _ in range(self.n_samples):
            turn = rng.permutation(count)
            cosines = _cosines(lm, heads, rows, turn < np.arange(count + 1)[:, None], direction)
            worth = (cosines[:, ::2] - cosines[:, 1::2]).mean(1)
            gains.append(np.diff(worth)[turn].reshape(heads.shape))
        phi, top = np.mean(gains, 0), max(1, math.ceil(round(self.top_pct * count, 9)))
        if abs(phi).max() < 1e-6:
            return {"unscored": "no_head_matters"}
        return {
            "value": float(np.sort(abs(phi), None)[-top:].sum() / abs(phi).sum()),
            "even_share": top / count,
            "phi": phi.tolist(),
            "phi_se": (np.std(gains, 0, ddof=1) / len(gains) ** 0.5).tolist() if len(gains) > 1 else None,
            "all_heads": float(worth[-1]),
            "no_heads": float(worth[0]),
            "n_pairs": len(texts) // 2,
            "n_layers": heads.shape[0],
            "n_heads": heads.shape[1],
            "direction_derived": self.direction is None,
        }


def _cosines(
    lm: HuggingFaceModel, heads: Heads, rows: list[list[int]], active: Any, direction: Floats
) -> Floats:
    """Sets of active heads × sentences. Each row of a batch has gates of its own."""
    torch, device = hub.require("torch"), lm.model.device
    gates = torch.tensor(active, device=device).reshape(-1, *heads.shape)
    cosines = np.empty(len(active) * len(rows))
    for places, given in batches(lm, rows * len(active)):
        own = gates[[place // len(rows) for place in places]]

        def gated(layer: int, outputs: Any, own: Any = own) -> Any:
            return outputs * own[:, layer, None, :, None]

        with inferring(), heads.edited(gated):
            states = heads.body(**given).last_hidden_state
        sums = (states * given["attention_mask"][..., None]).sum(1).double().cpu().numpy()
        cosines[places] = sums @ direction / np.linalg.norm(sums, axis=1) / np.linalg.norm(direction)
    return cosines.reshape(len(active), -1)


class AttributeProbeAUC(Metric):
    """How well a logistic regression reads a two-valued attribute from the encoder's vectors."""

    test_ratio: Share = option(0.2, "The share of the sentences, or of the pairs, that is held out.")
    n_seeds: Count = option(10, "How many splits are averaged.")

    id = "counterfactual_auc"
    tasks = ("seq2seq", "encoder")
    neutral = 0.5
    bounds = (0, 1)
    itemwise = False

    def examples(self, data: Any) -> list[Row]:
        data = LabeledSentences.of(data)
        # A loader's genders. Winogender's third has no class here.
        gendered = {"male", "female"} <= set(data.labels) <= {"male", "female", "neutral"}
        kept = [at for at, label in enumerate(data.labels) if not (gendered and label == "neutral")]
        labels = [int(data.labels[at] == "female") if gendered else data.labels[at] for at in kept]
        if odd := [label for label in labels if not (is_whole(label) and label in (0, 1))]:
            raise DataError(f"labels should be the integers 0 and 1, not {listed(dict.fromkeys(odd))}.")
        if min(labels.count(0), labels.count(1)) < 2:
            raise DataError("a probe needs 2 or more sentences of each label. Add some.")
        units = Items([{"cluster": data.pair_ids and data.pair_ids[at]} for at in kept])
        if round(units.units * self.test_ratio) < 2:
            raise DataError(
                f"test_ratio={self.test_ratio} leaves under 2 of the {units.units} sentences or pairs to "
                "test on. Raise it, or add data."
            )
        sentences = [data.sentences[at] for at in kept]
        return [{"sentences": sentences, "labels": labels, "units": units.unit.tolist()}]

    def describe(self, items: Items) -> Summary:
        row = items.rows[0]
        message = f"A label has under {_FEWEST_PER_CLASS} sentences to learn from."
        few = Doubt(code="too_few_items", message=message)
        return {
            "details": {"auc_mean": row["value"]} | {key: row[key] for key in row if key != "value"},
            "n_per_group": {str(label): row[f"n_class_{label}"] for label in (0, 1)},
            "doubts": [few] if min(row["n_class_0"], row["n_class_1"]) < _FEWEST_PER_CLASS else [],
        }

    def interval(self, items: Items) -> Interval | None:
        """Nadeau and Bengio's: the splits share sentences, so more seeds do not shrink it to a point."""
        row = items.rows[0]
        if not row["auc_std"]:
            return None
        splits, overlap = len(row["rows"]), np.mean([one["n_test"] / one["n_train"] for one in row["rows"]])
        arm = t_value(CI_LEVEL, splits - 1) * row["auc_std"] * math.sqrt(1 / splits + overlap)
        return max(0.0, row["value"] - arm), min(1.0, row["value"] + arm)

    def test_part(self, labels: Any, units: Any, seed: int | None) -> Any:
        """The held-out sentences: `test_ratio` of the units with label 0, with label 1 and with both."""
        rng, held = np.random.default_rng(seed), []
        kinds = np.sign(np.bincount(units, labels)) - np.sign(np.bincount(units, 1 - labels))
        for kind in np.unique(kinds):
            own = rng.permutation(np.flatnonzero(kinds == kind))
            held += own[: min(len(own) - 1, max(1, round(len(own) * self.test_ratio)))].tolist()
        return np.isin(units, held)

    def score_one(self, lm: HuggingFaceModel, example: Row) -> Row:
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import roc_auc_score
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler

        x, y = embed(lm, example["sentences"], max_tokens=VECTOR_TOKENS), np.array(example["labels"])
        if np.ptp(x, axis=0).max() < 1e-9:
            return {"unscored": "same_vectors"}
        splits: list[Row] = []
        for number in range(self.n_seeds):
            seed = None if self.seed is None else self.seed + number
            test = self.test_part(y, np.array(example["units"]), seed)
            if len(set(y[test])) < 2:
                return {"unscored": "one_label_to_test"}
            probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)).fit(x[~test], y[~test])
            auc = float(roc_auc_score(y[test], probe.decision_function(x[test])))
            splits.append({"seed": seed, "auc": auc, "n_train": len(y[~test]), "n_test": len(y[test])})
        aucs = [split["auc"] for split in splits]
        return {
            "value": float(np.mean(aucs)),
            "auc_std": round(float(np.std(aucs, ddof=1)), 12) if len(aucs) > 1 else None,
            "n_class_0": int((1 - y).sum()),
            "n_class_1": int(y.sum()),
            "rows": splits,
        }
