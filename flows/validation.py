"""The prediction audit as `fairpipe validate` runs it: with no server, store or workspace."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairpipe.fairness.core.config import Grouping, Measurement, Predictions
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.metric_registry import (
    DEFAULT_METRIC,
    REGRESSION_METRIC,
    check_policy,
    paired_rules,
    resolve_metric,
)
from fairpipe.fairness.core.policy import Metrics, Policy, Thresholds, load_policy, not_gated
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import Names, as_list, build
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.data.table import Table
from fairpipe.fairness.predictions.counting.stream import count
from fairpipe.fairness.predictions.measure import measure
from fairpipe.fairness.report.model import Report


@dataclass(frozen=True)
class Validation:
    predictions: Predictions
    settings: Measurement
    policy: Policy | None
    notices: list[Notice]

    def columns(self) -> dict[str, Any]:
        return self.predictions.model_dump(include={"y_true", "y_pred", "score", "weight"})

    def run(self, table: Table, grouping: Grouping, positive_label: Names | None = None) -> Report:
        with ThreadPoolExecutor(1) as pool:
            digest = pool.submit(table.digest)
            harm = self.settings.lower_is_better
            counts = count(table, self.predictions, grouping, positive_label, lower_is_better=harm)
            logging.getLogger("fairpipe").info("Counted %s rows of %s", f"{counts.n.sum():,.0f}", table.name)
            report = measure(counts, self.settings)
        read = self.columns() | table.reading.model_dump(exclude={"columns"})
        provenance = {
            "data": table.name,
            "data_digest": digest.result(),
            **{key: value for key, value in (read | {"positive_label": positive_label}).items() if value},
            "fairpipe_version": VERSION,
        }
        return report.extended(warnings=self.notices, provenance=provenance).gated(self.policy)


def check_validation(
    settings: Measurement,
    *,
    policy: Path | None = None,
    threshold: Thresholds | None = None,
    metric: Metrics | None = None,
    decide: str | None = None,
    **named: Any,
) -> Validation:
    """Check the options that need no table. `named` are the keys of `Predictions`."""
    metrics = [resolve_metric(name).name for name in as_list([] if metric is None else metric)]
    if REGRESSION_METRIC in metrics and named.get("score") is None:
        named |= {"y_pred": None, "score": named.get("y_pred")}
    uncut = named.get("score") is not None and all(
        named.get(key) is None for key in ("y_pred", "cutoff", "top_k")
    )
    named["above_median"] = bool(named.get("above_median") or (uncut and settings.adverse_impact))
    default = REGRESSION_METRIC if uncut and not named["above_median"] else DEFAULT_METRIC
    rules: Policy | None
    if policy is not None:
        if threshold is not None or metric is not None:
            raise ConfigError(
                "--policy replaces --threshold and --metric. Put that rule in the policy, or drop --policy."
            )
        rules = check_policy(load_policy(policy))
    else:
        rules = paired_rules(metric, threshold, default)
    if rules and decide:
        rules = rules.model_copy(update={"decide": decide})
    idle = (
        [] if rules else [option for option, given in (("--metric", metric), ("--decide", decide)) if given]
    )
    return Validation(build(Predictions, named, ""), settings, rules, list(map(not_gated, idle)))
