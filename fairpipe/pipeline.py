"""Reweighting a table, outside an audit."""

from fairpipe.fairness.config import PipelineConfig, load_config
from fairpipe.fairness.tabular.pipeline import PipelineResult, apply_pipeline, build_pipeline
from fairpipe.fairness.tabular.reweighting import InstanceReweighting, KamiranCaldersReweighing

__all__ = [
    "InstanceReweighting",
    "KamiranCaldersReweighing",
    "PipelineConfig",
    "PipelineResult",
    "apply_pipeline",
    "build_pipeline",
    "load_config",
]
