"""Mitigating and inspecting a table, outside an audit."""

from fairpipe.fairness.core.pipeline_config import PipelineConfig, load_config
from fairpipe.fairness.training.mitigation.pipeline import PipelineResult, apply_pipeline, build_pipeline
from fairpipe.fairness.training.mitigation.proxies import ProxyDropper
from fairpipe.fairness.training.mitigation.repair import DisparateImpactRemover
from fairpipe.fairness.training.mitigation.reweighting import InstanceReweighting, KamiranCaldersReweighing
from fairpipe.fairness.training.mitigation.tuned import TunedReweighting
from fairpipe.fairness.training.screens.detectors import run_detectors

__all__ = [
    "DisparateImpactRemover",
    "InstanceReweighting",
    "KamiranCaldersReweighing",
    "PipelineConfig",
    "PipelineResult",
    "ProxyDropper",
    "TunedReweighting",
    "apply_pipeline",
    "build_pipeline",
    "load_config",
    "run_detectors",
]
