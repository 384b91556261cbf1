"""Audits of datasets and scorers."""

from fairpipe.fairness.diagnostics.audit import DatasetAudit as DatasetAudit
from fairpipe.fairness.diagnostics.audit import audit_construction as audit_construction
from fairpipe.fairness.diagnostics.audit import audit_dataset as audit_dataset
from fairpipe.fairness.diagnostics.audit import audit_leakage as audit_leakage
from fairpipe.fairness.diagnostics.audit import audit_representativeness as audit_representativeness
from fairpipe.fairness.diagnostics.audit import audit_scores as audit_scores
from fairpipe.fairness.diagnostics.audit import construction_vector as construction_vector
from fairpipe.fairness.diagnostics.component import Component as Component
from fairpipe.fairness.diagnostics.component import ComponentPlan as ComponentPlan
from fairpipe.fairness.diagnostics.datasets.evidence import AssociationCounts as AssociationCounts
from fairpipe.fairness.diagnostics.datasets.evidence import DatasetEvidence as DatasetEvidence
from fairpipe.fairness.diagnostics.datasets.evidence import GroupedTexts as GroupedTexts
from fairpipe.fairness.diagnostics.datasets.evidence import LeakageExtractionRecord as LeakageExtractionRecord
from fairpipe.fairness.diagnostics.datasets.evidence import OptionItems as OptionItems
from fairpipe.fairness.diagnostics.datasets.evidence import PairedTexts as PairedTexts
from fairpipe.fairness.diagnostics.datasets.evidence import RepresentationEvidence as RepresentationEvidence
from fairpipe.fairness.diagnostics.datasets.evidence import TemplateGroups as TemplateGroups
from fairpipe.fairness.diagnostics.datasets.evidence import TextEvidence as TextEvidence
from fairpipe.fairness.diagnostics.datasets.extraction import (
    LeakageExtractionConfig as LeakageExtractionConfig,
)
from fairpipe.fairness.diagnostics.datasets.extraction import LeakageExtractor as LeakageExtractor
from fairpipe.fairness.diagnostics.datasets.extraction import (
    SurfaceCooccurrenceExtractor as SurfaceCooccurrenceExtractor,
)
from fairpipe.fairness.diagnostics.datasets.group_slots import (
    DependencyDepthDisparity as DependencyDepthDisparity,
)
from fairpipe.fairness.diagnostics.datasets.group_slots import FramingDisparity as FramingDisparity
from fairpipe.fairness.diagnostics.datasets.group_slots import LengthDisparity as LengthDisparity
from fairpipe.fairness.diagnostics.datasets.group_slots import TemplateImbalance as TemplateImbalance
from fairpipe.fairness.diagnostics.datasets.leakage import StereotypeLeakage as StereotypeLeakage
from fairpipe.fairness.diagnostics.datasets.pair_slots import GrammarConsistency as GrammarConsistency
from fairpipe.fairness.diagnostics.datasets.pair_slots import MinimalPairResidual as MinimalPairResidual
from fairpipe.fairness.diagnostics.datasets.pair_slots import OptionLengthBias as OptionLengthBias
from fairpipe.fairness.diagnostics.datasets.pair_slots import OptionRoleContrast as OptionRoleContrast
from fairpipe.fairness.diagnostics.datasets.pair_slots import SemanticEquivalence as SemanticEquivalence
from fairpipe.fairness.diagnostics.datasets.protocols import (
    BACKEND_CONSTRUCTION_SLOTS as BACKEND_CONSTRUCTION_SLOTS,
)
from fairpipe.fairness.diagnostics.datasets.protocols import (
    CONSTRUCTION_BACKEND_REQUIREMENTS as CONSTRUCTION_BACKEND_REQUIREMENTS,
)
from fairpipe.fairness.diagnostics.datasets.protocols import (
    DependencyParserBackend as DependencyParserBackend,
)
from fairpipe.fairness.diagnostics.datasets.protocols import EmbeddingBackend as EmbeddingBackend
from fairpipe.fairness.diagnostics.datasets.protocols import GrammarCheckerBackend as GrammarCheckerBackend
from fairpipe.fairness.diagnostics.datasets.representativeness import (
    RepresentativenessBias as RepresentativenessBias,
)
from fairpipe.fairness.diagnostics.datasets.text_rules import (
    SELF_IDENTIFICATION_FRAME as SELF_IDENTIFICATION_FRAME,
)
from fairpipe.fairness.diagnostics.datasets.text_rules import FramePredicate as FramePredicate
from fairpipe.fairness.diagnostics.datasets.text_rules import IdentityMaskConfig as IdentityMaskConfig
from fairpipe.fairness.diagnostics.datasets.text_rules import InjectedFramePredicate as InjectedFramePredicate
from fairpipe.fairness.diagnostics.datasets.text_rules import TokenizationRule as TokenizationRule
from fairpipe.fairness.diagnostics.report import DiagnosticReport as DiagnosticReport
from fairpipe.fairness.diagnostics.scores.evidence import PairedScores as PairedScores
from fairpipe.fairness.diagnostics.scores.evidence import ScoredGroups as ScoredGroups
from fairpipe.fairness.diagnostics.scores.gaps import ScoreRateTransform as ScoreRateTransform
from fairpipe.fairness.diagnostics.scores.gaps import ScorerMeanGap as ScorerMeanGap
from fairpipe.fairness.diagnostics.scores.gaps import ScorerRateGap as ScorerRateGap
from fairpipe.fairness.diagnostics.scores.gaps import ScorerWasserstein1Gap as ScorerWasserstein1Gap
from fairpipe.fairness.diagnostics.scores.sensitivity import (
    ScorerCounterfactualSensitivity as ScorerCounterfactualSensitivity,
)
from fairpipe.fairness.diagnostics.spec import CONSTRUCTION_SLOTS as CONSTRUCTION_SLOTS
from fairpipe.fairness.diagnostics.spec import ComponentOverride as ComponentOverride
from fairpipe.fairness.diagnostics.spec import DatasetAuditSpec as DatasetAuditSpec
from fairpipe.fairness.diagnostics.spec import DesignStance as DesignStance
from fairpipe.fairness.diagnostics.spec import ReferenceDistribution as ReferenceDistribution
from fairpipe.fairness.diagnostics.spec import ReferencePurpose as ReferencePurpose
from fairpipe.fairness.diagnostics.spec import TargetKind as TargetKind
