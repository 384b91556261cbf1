"""Running a model audit from Python, and taking its results to tests, reports and MLflow."""

from fairpipe.fairness.checks.assertions import assert_fairness, assert_llm_fairness
from fairpipe.fairness.report.markdown import to_markdown_report
from fairpipe.fairness.storage.tracking.keys import log_fairness_metrics, log_llm_eval_results
from fairpipe.flows.workflow import ValidationResult, WorkflowResult, execute_workflow

__all__ = [
    "ValidationResult",
    "WorkflowResult",
    "assert_fairness",
    "assert_llm_fairness",
    "execute_workflow",
    "log_fairness_metrics",
    "log_llm_eval_results",
    "to_markdown_report",
]
