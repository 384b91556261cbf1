"""A report's numbers under keys that MLflow accepts and that stay the same from run to run."""

import hashlib
import logging
import math
import re
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from fairpipe.fairness.core.results import MetricResult
from fairpipe.fairness.core.workspace import switch_off_telemetry
from fairpipe.fairness.report.model import Report

MAX_GROUP_ROWS = 200
"""With more rows than this, the per-group numbers are in the report only."""


def slug(label: str) -> str:
    """A plain label as it is; any other with a digest, so that no two labels share a key."""
    words = re.findall(r"[A-Za-z0-9_]+", label)
    if 0 < len(label) <= 48 and "-".join(words) == label:
        return label
    digest = hashlib.sha256(label.encode(errors="replace")).hexdigest()[:8]
    return f"{'_'.join(words)[:32]}-{digest}".lstrip("-")


def result_key(result: MetricResult) -> str:
    """`model.metric.attribute`, without the parts that the result does not have."""
    return _key(result.model and slug(result.model), result.metric, _attribute_slug(result.attribute))


def result_metrics(key: str, result: MetricResult) -> dict[str, float]:
    """The value and its bounds. What has no value is left out: a chart must not show it as zero."""
    low, high = result.ci or (None, None)
    return _finite(
        {key: result.value, f"{key}.ci_low": low, f"{key}.ci_high": high, f"{key}.p_value": result.p_value}
    )


def report_metrics(report: Report) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for result in report.metrics:
        metrics |= result_metrics(result_key(result), result)
    for row in report.groups if len(report.groups) <= MAX_GROUP_ROWS else ():
        quantities = {"n": row.n, **(row.model_extra or {})}
        label = slug(str(quantities.pop("class"))) if "class" in quantities else None
        group = _key("group", _attribute_slug(row.attribute), slug(row.group), label)
        key = _key(row.model and slug(row.model), group)
        metrics |= _finite({f"{key}.{name}": value for name, value in quantities.items()})
    for change in (row for section in report.sections if section.key == "changes" for row in section.rows):
        attribute, interval = change["attribute"], change["change_ci"]
        key = _key("change", str(change["metric"]), _attribute_slug(str(attribute) if attribute else None))
        low, high = interval if isinstance(interval, tuple) else (None, None)
        metrics |= _finite({key: change["change"], f"{key}.ci_low": low, f"{key}.ci_high": high})
    return metrics


def trial_metrics(trial: Report) -> dict[str, float]:
    """A candidate's results on the validation rows, under keys that all candidates share and no audit has."""
    metrics: dict[str, float] = {}
    for result in trial.metrics:
        metrics |= result_metrics(
            _key("validation", result.metric, _attribute_slug(result.attribute)), result
        )
    return metrics


def labels(report: Report) -> dict[str, str]:
    """The true label behind each slug."""
    attributes = {result.attribute for result in report.metrics if result.attribute}
    classes = (str(extra["class"]) for row in report.groups if "class" in (extra := row.model_extra or {}))
    return {str(_attribute_slug(name)): name for name in sorted(attributes)} | {
        slug(name): name for name in chain((row.group for row in report.groups), classes)
    }


def log_fairness_metrics(
    results: Mapping[str, MetricResult | float] | Iterable[MetricResult] | Report,
    *,
    prefix: str = "fairness_",
    artifact_name: str | None = None,
    artifact_content: str | None = None,
) -> bool:
    """Log results to the active MLflow run. With no active run, log nothing and return False.

    A result's value goes under `prefix` and its name, with `.ci_low`, `.ci_high` and `.p_value` beside it.
    The tags `.status`, `.caveat` and `.degenerate` say when there is no value, or one that is not evidence.
    """
    switch_off_telemetry()
    import mlflow

    if mlflow.active_run() is None:
        logging.getLogger("fairpipe").warning("No MLflow run is active. Call mlflow.start_run() first.")
        return False
    named: Mapping[str, MetricResult | float]
    if isinstance(results, Mapping):
        named = {_name_slug(name): result for name, result in results.items()}
    else:
        named = {result_key(r): r for r in (results.metrics if isinstance(results, Report) else results)}
    metrics: dict[str, float] = {}
    tags: dict[str, str | None] = {}
    for name, result in named.items():
        if isinstance(result, MetricResult):
            metrics |= result_metrics(prefix + name, result)
            tags |= {
                f"{prefix}{name}.{key}": getattr(result, key) for key in ("status", "caveat", "degenerate")
            }
        else:
            metrics |= _finite({prefix + name: float(result)})
    mlflow.log_metrics(metrics)
    mlflow.set_tags({key: text for key, text in tags.items() if text})
    if artifact_name and artifact_content is not None:
        mlflow.log_text(artifact_content, artifact_name)
    return True


def log_llm_eval_results(
    results: Any, *, artifact_name: str | None = None, artifact_content: str | None = None
) -> bool:
    """`log_fairness_metrics` for what `run_llm_eval` returns, or its `metrics`, under `llm_eval.<metric>`."""
    named = getattr(results, "metrics", results)
    return log_fairness_metrics(
        named, prefix="llm_eval.", artifact_name=artifact_name, artifact_content=artifact_content
    )


def _name_slug(name: str) -> str:
    if match := re.fullmatch(r"(\w+)\[(.+)\]", name):
        return _key(slug(match[1]), _attribute_slug(match[2]))
    return slug(name)


def _attribute_slug(attribute: str | None) -> str | None:
    if attribute is None:
        return None
    joined = "--".join(map(slug, attribute.split(" & ")))
    return joined if len(joined) <= 100 else slug(attribute)


def _key(*parts: str | None) -> str:
    return ".".join(part for part in parts if part)


def _finite(values: Mapping[str, object]) -> dict[str, float]:
    return {key: float(v) for key, v in values.items() if isinstance(v, int | float) and math.isfinite(v)}
