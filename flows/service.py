"""The audits of the REST service. Each runs in a process of its own, on a folder of a request's parts."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

from fairpipe import fixtures
from fairpipe.fairness.client.live import CacheMissError, LiveLLMCallForbidden, no_live_calls
from fairpipe.fairness.core.decoding import decode
from fairpipe.fairness.core.errors import ConfigError
from fairpipe.fairness.core.metric_registry import (
    DEFAULT_METRIC,
    REGRESSION_METRIC,
    Metric,
    paired_rules,
    resolve_metric,
)
from fairpipe.fairness.core.pipeline_config import PipelineConfig
from fairpipe.fairness.core.results import Notice
from fairpipe.fairness.core.settings import as_list
from fairpipe.fairness.core.version import VERSION
from fairpipe.fairness.data.table import open_table
from fairpipe.fairness.predictions.analyzer import FairnessAnalyzer
from fairpipe.fairness.report.model import Report
from fairpipe.fairness.service.bodies import LLMEvalBody, ValidateBody, read_body
from fairpipe.fairness.service.confinement import audit_config, llm_config
from fairpipe.fairness.service.limits import Limits
from fairpipe.fairness.service.results import save_result
from fairpipe.fairness.service.uploads import check_upload
from fairpipe.fairness.storage.store import Store
from fairpipe.fairness.training.mitigation.pipeline import check_steps
from fairpipe.fairness.training.mitigation.weighted_rows import WEIGHT, weigh_table
from fairpipe.flows.audits.model_audit import ModelAudit, ModelOptions
from fairpipe.flows.llm_workflow import run_llm_eval

_FIXTURES = Path(fixtures.__file__).resolve().parent


def validate(parts: Path, limits: Limits) -> dict[str, Any]:
    body = read_body(ValidateBody, parts / "body")
    policy = paired_rules(body.metric, body.threshold, DEFAULT_METRIC)
    metrics = [resolve_metric(name) for name in as_list(body.metric or DEFAULT_METRIC)]
    if len(kinds := set(map(_reads, metrics))) > 1:
        raise ConfigError(
            f"these metrics read 'y_pred' as {' and as '.join(sorted(kinds))}. Ask for each kind apart."
        )
    names = {"y_pred": "y_pred" if kinds == {"decisions"} else "y_score"}
    analyzer = FairnessAnalyzer(
        body.min_group_size,
        positive_label=body.positive_label,
        lower_is_better=body.lower_is_better,
        missing={names.get(name, name): codes for name, codes in body.missing.items()},
    )
    if kinds == {"scores"}:
        # Scores with no cut-off support no other metric.
        results = [getattr(analyzer, one.name)(body.y_true, body.y_pred, body.sensitive) for one in metrics]
        report = Report(metrics=tuple(results), warnings=results[0].details.get("warnings", ()))
    elif kinds == {"estimates"}:
        report = analyzer.report(body.y_true, sensitive=body.sensitive, y_score=body.y_pred)
    else:
        report = analyzer.report(body.y_true, body.y_pred, body.sensitive)
    idle = Notice(code="not_gated", message="Nothing was gated. Add 'threshold'.")
    report = report.extended(warnings=() if policy else [idle], provenance={"fairpipe_version": VERSION})
    return save_result(report.gated(policy))


def _reads(metric: Metric) -> str:
    if metric.name == REGRESSION_METRIC:
        return "estimates"
    return "scores" if {"auc", "calibration_error"} & set(metric.quantities) else "decisions"


def workflow(parts: Path, limits: Limits) -> dict[str, Any]:
    config, data = _config_and_data(parts, limits)
    if config.training is None:
        raise ConfigError("the config trains nothing. Add `training: {target_column: NAME}`.")
    return save_result(ModelAudit(ModelOptions(config=config, data=data), Store(parts / "store")).execute())


def pipeline(parts: Path, limits: Limits) -> dict[str, Any]:
    config, data = _config_and_data(parts, limits)
    check_steps(config.pipeline)
    rows, report = weigh_table(open_table(data, **config.reading(), needs=config.named_columns()), config)
    answer = {"rows": rows.index.tolist(), WEIGHT: rows[WEIGHT].tolist(), "columns": list(rows.columns[:-1])}
    # Cells that no step changed are still the upload's text, which the client has.
    repaired = rows.drop(columns=WEIGHT).select_dtypes("number")
    return (
        save_result(report)
        | answer
        | {"repaired": repaired.astype(object).where(repaired.notna(), None).to_dict("list")}
    )


def llm_eval(parts: Path, limits: Limits) -> dict[str, Any]:
    body = read_body(LLMEvalBody, parts / "body")
    config, may_record = llm_config(body.config, limits.folder or _FIXTURES)
    # The shipped recordings are never added to.
    may_record = may_record and (limits.folder is not None or config.cache_dir is None)
    try:
        with nullcontext() if may_record else no_live_calls():
            return save_result(run_llm_eval(config, metric=body.metric, threshold=body.threshold).report)
    except LiveLLMCallForbidden as error:
        if may_record or isinstance(error, CacheMissError):
            raise
        raise LiveLLMCallForbidden(
            "this config needs live calls that only a config file in the service's folder can ask for. "
            "Name such a file, or a recording in 'cache_dir'."
        ) from None


def _config_and_data(parts: Path, limits: Limits) -> tuple[PipelineConfig, Path]:
    given = decode((parts / "config").read_bytes(), "the config")
    config = audit_config(given, limits.folder or _FIXTURES)
    if (upload := parts / "file").exists():
        check_upload(upload, limits.body_bytes)
        return config, upload
    if config.data is None:
        raise ConfigError("there is no table. Upload it as 'file', or set 'data' in the config.")
    return config, config.data
