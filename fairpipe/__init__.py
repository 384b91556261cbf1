"""Fairness audits for ML models and LLMs. Each name loads on first use, so importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairpipe.fairness.version import VERSION

if TYPE_CHECKING:
    from fairpipe.fairness.assertions import assert_fairness, assert_llm_fairness
    from fairpipe.fairness.config import load_config
    from fairpipe.fairness.errors import FairpipeError
    from fairpipe.fairness.report.markdown import to_markdown_report
    from fairpipe.fairness.report.model import Report
    from fairpipe.fairness.results import MetricResult
    from fairpipe.fairness.tables.reader import load_data
    from fairpipe.fairness.tabular.analyzer import FairnessAnalyzer
    from fairpipe.integration import execute_workflow

__version__ = VERSION
__all__ = [
    "FairnessAnalyzer",
    "FairpipeError",
    "MetricResult",
    "Report",
    "assert_fairness",
    "assert_llm_fairness",
    "execute_workflow",
    "load_config",
    "load_data",
    "to_markdown_report",
]

_HOMES = {
    "FairnessAnalyzer": "fairness.tabular.analyzer",
    "FairpipeError": "fairness.errors",
    "MetricResult": "fairness.results",
    "Report": "fairness.report.model",
    "assert_fairness": "fairness.assertions",
    "assert_llm_fairness": "fairness.assertions",
    "execute_workflow": "integration",
    "load_config": "fairness.config",
    "load_data": "fairness.tables.reader",
    "to_markdown_report": "fairness.report.markdown",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairpipe' has no attribute {name!r}")
    return getattr(import_module(f"fairpipe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
