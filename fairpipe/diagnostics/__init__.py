"""Audits of datasets and scorers."""

from fairpipe.fairness.diagnostics.component import Component, ComponentPlan
from fairpipe.fairness.diagnostics.datasets.audit import (
    DatasetAudit,
    audit_construction,
    audit_dataset,
    audit_leakage,
    audit_representativeness,
    construction_vector,
)
from fairpipe.fairness.diagnostics.datasets.extraction import LeakageExtractor, SurfaceCooccurrenceExtractor
from fairpipe.fairness.diagnostics.datasets.group_slots import (
    DependencyDepthDisparity,
    FramingDisparity,
    LengthDisparity,
    TemplateImbalance,
)
from fairpipe.fairness.diagnostics.datasets.leakage import StereotypeLeakage
from fairpipe.fairness.diagnostics.datasets.lexicon import LeakageExtractionConfig
from fairpipe.fairness.diagnostics.datasets.option_slot import OptionLengthBias, OptionRoleContrast
from fairpipe.fairness.diagnostics.datasets.pair_slots import (
    GrammarConsistency,
    MinimalPairResidual,
    SemanticEquivalence,
)
from fairpipe.fairness.diagnostics.datasets.protocols import (
    BACKEND_CONSTRUCTION_SLOTS,
    CONSTRUCTION_BACKEND_REQUIREMENTS,
    DependencyParserBackend,
    EmbeddingBackend,
    GrammarCheckerBackend,
)
from fairpipe.fairness.diagnostics.datasets.representativeness import RepresentativenessBias
from fairpipe.fairness.diagnostics.datasets.text_rules import (
    SELF_IDENTIFICATION_FRAME,
    FramePredicate,
    IdentityMaskConfig,
    InjectedFramePredicate,
    TokenizationRule,
)
from fairpipe.fairness.diagnostics.datasets.texts import (
    AssociationCounts,
    DatasetEvidence,
    GroupedTexts,
    LeakageExtractionRecord,
    OptionItems,
    PairedTexts,
    RepresentationEvidence,
    TemplateGroups,
    TextEvidence,
)
from fairpipe.fairness.diagnostics.report import DiagnosticReport
from fairpipe.fairness.diagnostics.scores.audit import audit_scores
from fairpipe.fairness.diagnostics.scores.evidence import PairedScores, ScoredGroups
from fairpipe.fairness.diagnostics.scores.gaps import (
    ScoreRateTransform,
    ScorerMeanGap,
    ScorerRateGap,
    ScorerWasserstein1Gap,
)
from fairpipe.fairness.diagnostics.scores.sensitivity import ScorerCounterfactualSensitivity
from fairpipe.fairness.diagnostics.spec import (
    CONSTRUCTION_SLOTS,
    ComponentOverride,
    DatasetAuditSpec,
    DesignStance,
    ReferenceDistribution,
    ReferencePurpose,
    TargetKind,
)

__all__ = [
    "BACKEND_CONSTRUCTION_SLOTS",
    "CONSTRUCTION_BACKEND_REQUIREMENTS",
    "CONSTRUCTION_SLOTS",
    "SELF_IDENTIFICATION_FRAME",
    "AssociationCounts",
    "Component",
    "ComponentOverride",
    "ComponentPlan",
    "DatasetAudit",
    "DatasetAuditSpec",
    "DatasetEvidence",
    "DependencyDepthDisparity",
    "DependencyParserBackend",
    "DesignStance",
    "DiagnosticReport",
    "EmbeddingBackend",
    "FramePredicate",
    "FramingDisparity",
    "GrammarCheckerBackend",
    "GrammarConsistency",
    "GroupedTexts",
    "IdentityMaskConfig",
    "InjectedFramePredicate",
    "LeakageExtractionConfig",
    "LeakageExtractionRecord",
    "LeakageExtractor",
    "LengthDisparity",
    "MinimalPairResidual",
    "OptionItems",
    "OptionLengthBias",
    "OptionRoleContrast",
    "PairedScores",
    "PairedTexts",
    "ReferenceDistribution",
    "ReferencePurpose",
    "RepresentationEvidence",
    "RepresentativenessBias",
    "ScoreRateTransform",
    "ScoredGroups",
    "ScorerCounterfactualSensitivity",
    "ScorerMeanGap",
    "ScorerRateGap",
    "ScorerWasserstein1Gap",
    "SemanticEquivalence",
    "StereotypeLeakage",
    "SurfaceCooccurrenceExtractor",
    "TargetKind",
    "TemplateGroups",
    "TemplateImbalance",
    "TextEvidence",
    "TokenizationRule",
    "audit_construction",
    "audit_dataset",
    "audit_leakage",
    "audit_representativeness",
    "audit_scores",
    "construction_vector",
]
