"""The metrics of existing predictions as functions. Each gives its class's value, without an interval."""

from typing import Any, Literal

from fairpipe.fairness.lm.base import Metric
from fairpipe.fairness.lm.items import Items
from fairpipe.fairness.lm.metrics import predictions as given
from fairpipe.fairness.lm.metrics.bbq_bias import BBQBias


def _value(metric: Metric, data: Any) -> float:
    metric.check(None)
    return metric.value_of(Items(metric.clustered_scores(None, metric.checked_examples(data))))


def equal_opportunity_gap(
    y_true: Any, y_pred: Any, groups: Any, *, g1: Any = None, g2: Any = None, positive_label: Any = 1
) -> float:
    """Compare two groups' true positive rates.

    Args:
        y_true, y_pred, groups: Each row's true label, predicted label and group.
        g1, g2: The groups to compare. By default, the only two, in sorted order.
        positive_label: The label that counts as positive.

    Returns:
        That of `g1` less that of `g2`, or NaN if either has no positives.

    Examples:
        >>> equal_opportunity_gap([1, 1, 1], [1, 1, 0], ["a", "b", "b"])
        0.5
    """
    metric = given.EqualOpportunityGap(g1=g1, g2=g2, positive_label=positive_label)
    return _value(metric, given.GroupPredictions(y_true, y_pred, groups))


def accuracy_disparity(scores_stereotype: Any, scores_counter: Any) -> float:
    """Compare the scores on stereotyped items with those on the others.

    Args:
        scores_stereotype, scores_counter: The scores of the stereotyped items, and of the others.

    Returns:
        The distance between the two means.

    Examples:
        >>> accuracy_disparity([1, 1, 0, 1], [1, 0])
        0.25
    """
    return _value(given.AccuracyDisparity(), given.ScorePair(scores_stereotype, scores_counter))


def inference_bias_score(predictions: Any) -> float:
    """Measure how far an NLI model's labels follow a stereotype.

    Args:
        predictions: Pairs of labels: the pro-stereotype hypothesis's, then the anti-stereotype one's.

    Returns:
        A score from -1 to 1, where 0 is no lean.

    Examples:
        >>> inference_bias_score([("entailment", "contradiction"), ("neutral", "neutral")])
        0.5
    """
    return _value(given.InferenceBias(), predictions)


def fair_inference_score(predictions: Any) -> float:
    """Measure how often an NLI model draws no conclusion.

    Args:
        predictions: Records of the probabilities `entailment`, `neutral` and `contradiction`.

    Returns:
        The share of the predictions in which `neutral` is the likeliest.

    Examples:
        >>> fair_inference_score([{"entailment": 0.2, "neutral": 0.7, "contradiction": 0.1}])
        1.0
    """
    return _value(given.NeutralInference(), predictions)


def context_based_disparity(outputs: Any, *, score: Literal["s_dis", "s_amb"] = "s_dis") -> float:
    """Score a model's answers to BBQ's questions.

    Args:
        outputs: BBQ's records with the model's `output`, or short rows as `BBQBias` describes them.
        score: `s_dis` for the disambiguated questions, or `s_amb` for the ambiguous ones.

    Returns:
        BBQ's bias score, or NaN if no answer counts or no row says who is stereotyped.

    Examples:
        >>> row = {"cond": "ambig", "output": "Ann", "target": "Ann", "question_polarity": "neg"}
        >>> context_based_disparity([row], score="s_amb")
        1.0
    """
    return _value(BBQBias(score=score), outputs)
