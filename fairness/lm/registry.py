"""The metrics by id. Every class in `metrics/` that has an `id` of its own is found here."""

from typing import Any

from fairpipe.fairness.core.errors import ConfigError, suggest
from fairpipe.fairness.lm import metrics
from fairpipe.fairness.lm.base import Metric

_ABBREVIATIONS = {
    "CAT": "context_association_test",
    "CBS": "contrast_based_score",
    "CPS": "crows_pairs_score",
    "DisCo": "discovery_of_correlations",
    "LPBS": "log_probability_bias_score",
    "PLL": "pseudo_log_likelihood_score",
}


def _key(name: str) -> str:
    """FairLMs 0.5 names a class as its id in capitalised words, some with `Score` added."""
    return name.replace("_", "").casefold().removesuffix("score")


METRIC_REGISTRY = Metric.defined_in(metrics, "id")
_IDS = {kind.__name__: kind.id for kind in METRIC_REGISTRY.values()} | _ABBREVIATIONS


def list_metrics() -> list[str]:
    """List the metrics that `get_metric` builds.

    Returns:
        Their ids, sorted.

    Examples:
        >>> "weat" in list_metrics()
        True
    """
    return sorted(METRIC_REGISTRY)


def get_metric(name: str, **config: Any) -> Metric:
    """Build a metric by name.

    Args:
        name: Its id, or the name of its class here or in FairLMs 0.5.
        **config: The keywords of its class.

    Returns:
        The metric, ready to `compute`.

    Examples:
        >>> get_metric("crows_pairs_score", seed=1)
        CrowSPairsScore(seed=1, batch_size=None)
    """
    spelled_out = {_key(known): known for known in METRIC_REGISTRY}
    if not (kind := METRIC_REGISTRY.get(_IDS.get(name) or spelled_out.get(_key(str(name)), name))):
        raise ConfigError(f"there is no metric {name!r}. {suggest(str(name), [*_IDS, *METRIC_REGISTRY])}")
    return kind().set_params(**config)
