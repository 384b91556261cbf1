"""Audits of language models."""

from fairpipe.fairness.checks.assertions import assert_llm_fairness
from fairpipe.fairness.client.live import CacheMissError, LiveLLMCallForbidden, assert_no_live_llm_calls
from fairpipe.fairness.client.recordings.manifest import caveat_for_cache_dir
from fairpipe.fairness.client.recordings.text_cache import ResponseCache
from fairpipe.fairness.llm.bbq import score_bbq
from fairpipe.fairness.llm.config import LLMEvalConfig, load_llm_eval_config
from fairpipe.fairness.scorers.bbq.items import load_bbq
from fairpipe.fairness.scorers.refusal import classify_refusal, refusal_score
from fairpipe.fixtures.recorded import (
    default_recorded_bbq_config,
    default_recorded_counterfactual_config,
    default_recorded_refusal_config,
    default_recorded_toxicity_config,
)
from fairpipe.flows.llm_workflow import LLMEvalResult, run_llm_eval, run_llm_fairness_check

__all__ = [
    "CacheMissError",
    "LLMEvalConfig",
    "LLMEvalResult",
    "LiveLLMCallForbidden",
    "ResponseCache",
    "assert_llm_fairness",
    "assert_no_live_llm_calls",
    "caveat_for_cache_dir",
    "classify_refusal",
    "default_recorded_bbq_config",
    "default_recorded_counterfactual_config",
    "default_recorded_refusal_config",
    "default_recorded_toxicity_config",
    "load_bbq",
    "load_llm_eval_config",
    "refusal_score",
    "run_llm_eval",
    "run_llm_fairness_check",
    "score_bbq",
]
